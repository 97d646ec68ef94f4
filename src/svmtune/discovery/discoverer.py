"""A whole formula search: explore, tune the finalists, and compare them on fresh folds."""

import warnings
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from svmtune.discovery.controller import GuidedController, RandomController, ReinforceController
from svmtune.discovery.early_stop import has_like_neighbours, is_gaining
from svmtune.discovery.exploration import Candidate, Explorer, with_step_limit
from svmtune.discovery.finals import ANY_FORMULA, Finalist, Finals
from svmtune.discovery.grammars import (
    ExtendedGrammar,
    Grammar,
    PaperGrammar,
    Steps,
    image_steps,
    series_steps,
)
from svmtune.discovery.methods import METHODS, FormulaSettings, Method
from svmtune.discovery.verdict import Comparison, sentence_without_finals, with_rows_unseen
from svmtune.features.encoding import TablePreprocessor
from svmtune.features.scaling import indicators
from svmtune.kernels.learned import LEARNED
from svmtune.runtime.threads import StoppedError
from svmtune.search.space import Params, Range, Space, fixed_at, value_at
from svmtune.svm.engine import DeviceError
from svmtune.tuning.auto import auto_space, suited_loss
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import shown
from svmtune.tuning.progress import Listener
from svmtune.tuning.request import Request
from svmtune.tuning.result import SearchResult
from svmtune.tuning.ridge import suits_ridge
from svmtune.tuning.running import open_log
from svmtune.tuning.search import require_winner, result_of, tune
from svmtune.tuning.spaces import checked_space
from svmtune.tuning.stage import Stage
from svmtune.tuning.stopping import TIME_LIMIT, raise_if_aborted, reason_for

_CONTROLLERS = {
    "rnn": GuidedController,
    "reinforce": ReinforceController,
    "random": RandomController,
}
_INCUMBENT_SHARE = 0.3  # Of a time limit.
_N_FINALISTS = 6
# The finals use this many times the rows of the exploration, if there are so many.
_FINALS_GROWTH = 2
_FEW_ROWS, _FEW_ROWS_A_CLASS, _WORTH_RACING = 150, 15, 2.5
_MOST_RIDGE_ROWS = 450
_SHORTEST_SERIES = 16
_LEAST_PATIENCE = 400
# After so many proposals, or this share of them if that is more, one of so many leading formulas
# must be gaining on the incumbent.
_TRIAL_PROPOSALS, _TRIAL_SHARE, _TRIAL_FORMULAS = 60, 1 / 20, 2
# What each operation costs a formula, in standard errors of the first classic kernel's reward.
_LENGTH_COST = 0.08
# How far the swarm may move a constant, as a share of its range.
_REACH = 0.25


def discover(
    request: Request, data: CVData, listener: Listener, settings: FormulaSettings
) -> SearchResult:
    """Search for a kernel's formula."""
    return _Discoverer(request, data, listener, settings).run()


class _Discoverer:
    def __init__(
        self, request: Request, data: CVData, listener: Listener, settings: FormulaSettings
    ) -> None:
        self._settings, self._listener = settings, listener
        self._method, self._given = METHODS[settings.grammar], request.subspaces[0].axes
        self._as_given = request
        explored = data.subsample(settings.search_rows, request.seed)
        explored.check(request)
        self._request = request = explored.with_scale_chosen(request)  # For every later step too.
        some = data.subsample(_FINALS_GROWTH * settings.search_rows, request.seed)
        # If those are all the rows, the refit can use what has been learned on them.
        self._has_all_rows = len(some) == len(data)
        self._data = data = data if self._has_all_rows else some
        # Without a classic kernel to beat, there is no verdict to keep rows for.
        self._has_verdict = bool(self._method.classics)
        halves = with_rows_unseen(request, data) if self._has_verdict else None
        self._explored, self._comparison = halves or (explored, Comparison.on_fresh_folds(data))
        self._comparison.data.check(request)
        self._first_steps = self._steps_for_order()
        self._grammar: Grammar = (
            PaperGrammar() if settings.grammar == "paper" else ExtendedGrammar(self._first_steps)
        )
        self._finals = Finals(request, self._method.smooths_accuracy, listener)
        self._incumbent_result: SearchResult | None = None
        self._incumbent: list[Finalist] = []  # The winner of that, if there is one.
        self._was_tried = self._has_given_up = False
        self._features: Params = {}  # Those of the formulas, where they are not the search's own.
        self._explorer = Explorer(request, self._explored, self._grammar, ())

    def run(self) -> SearchResult:
        finals, comparison = self._finals, self._comparison
        baseline: list[Finalist] = []
        finalists: list[Finalist] = []
        try:
            if self._request.deadline:  # It is the quickest way to some result.
                baseline = self._baseline({})
                raise_if_aborted(finals.stop_reason)
            if self._has_verdict:
                self._find_incumbent()
            if not (baseline or self._may_end_early):
                baseline = self._baseline({})
                raise_if_aborted(finals.stop_reason)
            self._choose_features(baseline)
            folds = [each.rewards for each in baseline or self._incumbent]
            self._explore(_LENGTH_COST * sum(each.std() / np.sqrt(len(each)) for each in folds))
            if not self._has_given_up:
                finalists = finals.compared(self._tuned(baseline), comparison.data)
        except (KeyboardInterrupt, DeviceError) as stop:
            finals.stop_reason = reason_for(stop)
        if self._has_given_up or (self._incumbent and not (finalists or baseline)):
            return self._incumbents_result()
        if not finalists:  # What the exploration's own folds say will have to do.
            comparison = Comparison(self._explored)
            finalists = baseline + self._untuned(_N_FINALISTS)
        if not finalists:
            trials = [draw.candidate.trial for draw in self._explorer.history]
            require_winner(trials, finals.stop_reason, self._request)
        return self._result(finalists, comparison)

    def _baseline(self, features: Params) -> list[Finalist]:
        """The first classic kernel, if there is one, tuned on the exploration's rows."""
        entries = [(name, self._given | fixed_at(features)) for name in self._method.classics[:1]]
        return self._finals.tuned(entries, self._explored, 1)

    def _find_incumbent(self) -> None:
        """Run `kernel="auto"`, which may find nothing in its share of the time."""
        formulation = self._request.formulation
        loss = self._request.recipe.loss or suited_loss(formulation, self._request.metric)
        space = auto_space(self._given, loss)
        subspaces, choices = checked_space(space, "rbf", formulation, ())
        if deadline := copy(self._request.deadline):
            deadline.seconds *= _INCUMBENT_SHARE
            deadline.reserved *= _INCUMBENT_SHARE
        request = replace(self._as_given, is_auto=True, subspaces=subspaces, deadline=deadline)
        # Its errors come up again where they matter, and its warnings may be about a loser.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            self._data.check(request)
            result = tune(request.with_recipe(choices=choices), self._data, self._listener)
            self._incumbent_result = result
            params = {name: v for name, v in result.best.params.items() if v is not None}
            params |= self._scaled(result.scale_of_best)
            kernel = params.pop("kernel")
            # Its margins are for other folds than the refit will ask about.
            trial = replace(result.best, params=params, margins=None)
            self._incumbent = [Finalist(kernel, trial, trial.fold_scores, tuning_reward=-np.inf)]
            raise_if_aborted(result.stop_reason)

    def _choose_features(self, baseline: list[Finalist]) -> None:
        """Reuse the incumbent's scaling and weights, unless the rows may be series or images.

        Scaling each feature on its own distorts those, so it has to be clearly better.
        """
        features = self._incumbents_features()
        may_choose = (
            self._has_verdict and self._as_given.recipe.scale == "auto" and self._first_steps
        )
        if may_choose and features != (plain := self._scaled(None)):
            scaled, unscaled = (
                self._baseline(each) if each or not baseline else baseline
                for each in (features, plain)
            )
            raise_if_aborted(self._finals.stop_reason)
            leads = Comparison(self._explored).leads
            if scaled and unscaled and not leads(scaled[0].rewards, unscaled[0].rewards, 3):
                features = plain
        self._features = features

    def _incumbents_features(self) -> Params:
        """The nearest features to the incumbent's that other kernels can take.

        A learned map would replace the scaling, so a scaling that the user chose rules it out.
        """
        for each in self._incumbent:
            has_map = each.kernel == LEARNED and self._as_given.recipe.scale == "auto"
            return each.features | ({"feature_weights": LEARNED} if has_map else {})
        return {}

    def _scaled(self, scale: str | None) -> Params:
        return {} if scale == self._request.recipe.scale else {"scale": scale}

    def _steps_for_order(self) -> list[Steps]:
        X, shape = self._explored.preprocessed(self._request.recipe, 0), self._settings.image_shape
        if shape and shape[0] * shape[1] != X.shape[1]:
            raise ValueError(f"image_shape is {shape}, but there are {X.shape[1]:,} features.")
        if shape:
            return image_steps(*shape)
        may_be_series = X.shape[1] >= _SHORTEST_SERIES and not (issparse(X) or indicators(X).any())
        return series_steps(X.shape[1]) if may_be_series else []

    def _explore(self, length_cost: float) -> None:
        settings, method = self._settings, self._method
        request = replace(self._request, recipe=self._request.recipe.at(self._features))
        request, data = _scaled_once(request, self._explored)
        rounds = [(method.smooths_accuracy, Stage(data, request.tol))]
        # A policy gradient compares the rewards of a batch, so all must come from the same rows.
        if settings.controller != "reinforce" and (screen := _screen(request, data, method)):
            rounds.insert(0, (True, screen))  # On few rows, plain accuracy would be mostly noise.
        random = np.random.default_rng([request.seed, 1])
        controller = _CONTROLLERS[settings.controller](self._grammar, random)
        patience = count = settings.n_candidates
        if self._has_verdict and settings.controller != "random":
            patience = max(count // 3, _LEAST_PATIENCE)
        self._explorer = Explorer(request, data, self._grammar, method.classics)
        purpose, share, logs = (settings, self._given), method.time_shares[0], []
        try:
            with ExitStack() as stack:
                for is_smoothed, stage in rounds:
                    own = Finals(request, is_smoothed, self._listener).request_for(ANY_FORMULA)
                    log = open_log(own, with_step_limit(stage), purpose, time_share=share)
                    logs.append(stack.enter_context(log))
                self._explorer.run(controller, logs, count, length_cost, patience, self._goes_on)
        except StoppedError:
            self._finals.stop_reason = TIME_LIMIT

    @cached_property
    def _may_end_early(self) -> bool:
        """On series and images, formulas gain often, and some only after many proposals."""
        settings = self._settings
        is_long = settings.n_candidates > _TRIAL_PROPOSALS
        if settings.image_shape or not (is_long and self._incumbent and self._comparison.n_unseen):
            return False
        X = self._explored.preprocessed(self._request.recipe, 0)
        return X.shape[1] < _SHORTEST_SERIES or not has_like_neighbours(X)

    def _goes_on(self) -> bool:
        """Report the progress. Once, compare the leading formulas with the incumbent."""
        self._report()
        due = max(_TRIAL_PROPOSALS, _TRIAL_SHARE * self._settings.n_candidates)
        if self._may_end_early and not self._was_tried and len(self._explorer.history) >= due:
            self._was_tried = True
            formulas, (incumbent,) = self._untuned(_TRIAL_FORMULAS), self._incumbent
            self._has_given_up = not is_gaining(
                formulas, incumbent, self._request, self._data, self._explored
            )
        return not self._has_given_up

    def _incumbents_result(self) -> SearchResult:
        """The result of a search that has had no finals, with the incumbent's own folds."""
        (best,), result = (
            self._finals.inspected(self._incumbent, self._data),
            self._incumbent_result,
        )
        assert result
        if self._has_all_rows:
            best = replace(best, trial=replace(best.trial, margins=result.best.margins))
        count = len(self._explorer.history) if self._has_given_up else 0
        verdict = sentence_without_finals(best, self._request.metric, count)
        return replace(
            self._with_leaderboard(best, [best], self._data, verdict),
            n_rows=result.n_rows,
            n_folds=result.n_folds,
            baseline_scores=result.baseline_scores,
        )

    def _report(self) -> None:
        done, metric = len(self._explorer.history), self._request.metric
        words = f"{done} formulas"
        for best in self._untuned(1):
            words = f"best {shown(metric, best.trial.score)} of {words}: {best.formula}"
        self._listener(words, done, self._settings.n_candidates)

    def _tuned(self, baseline: list[Finalist]) -> list[Finalist]:
        data, given, incumbent = self._data, self._given, self._incumbent
        leaders, own = self._explorer.leaders(_N_FINALISTS), given | fixed_at(self._features)
        formulas = [(str(each.proposal.shape), _around(each) | own) for each in leaders]
        given = given | fixed_at(self._incumbents_features())
        classics = [(name, given) for name in self._method.classics]
        # In the order that makes the most of a time limit.
        entries = classics[:1] + formulas[:2] + classics[1:] + formulas[2:]
        tuned = self._finals.tuned(entries, data, self._method.time_shares[1])
        raise_if_aborted(self._finals.stop_reason)
        if len(tuned) < len(entries):
            return (incumbent + tuned or baseline) + self._untuned(2)
        return incumbent + tuned

    def _untuned(self, count: int) -> list[Finalist]:
        return [
            self._finals.finalist(
                c.formula, replace(c.trial, params=c.trial.params | self._features)
            )
            for c in self._explorer.leaders(count)
            if c.is_on_all_rows
        ]

    def _result(self, finalists: list[Finalist], comparison: Comparison) -> SearchResult:
        best, finalists = self._finals.decided(finalists, comparison.data, comparison.winner)
        verdict = comparison.sentence(best, finalists, self._request.metric)
        return self._with_leaderboard(best, finalists, comparison.data, verdict)

    def _with_leaderboard(
        self, best: Finalist, finalists: list[Finalist], data: CVData, verdict: str
    ) -> SearchResult:
        self._listener(verdict, 1, 1)
        board: dict[str, Finalist] = {}  # The incumbent's kernel was tuned twice.
        for each in sorted(finalists, key=lambda each: (each is not best, -each.trial.score)):
            board.setdefault(each.kernel, each)
        standings = [each.standing for each in board.values()]
        standings[0] = {**standings[0], "verdict": verdict}
        # The winner's scaling becomes the search's, so only other rows name one.
        request = self._request.with_recipe(scale=self._request.recipe.at(best.features).scale)
        trials = []
        for each in board.values():
            params = {"scale": self._request.recipe.scale} | each.trial.params
            if params["scale"] == request.recipe.scale:
                del params["scale"]
            trials.append(replace(each.trial, params=params))
        return replace(
            result_of(request, Stage(data, request.tol), trials, 0, self._finals.stop_reason),
            earlier_trials=self._incumbent_result.trials if self._incumbent_result else [],
            leaderboard=standings,
            proposals=[draw.proposed for draw in self._explorer.history],
            n_search_rows=len(self._explored),
        )


def _scaled_once(request: Request, data: CVData) -> tuple[Request, CVData]:
    """The data with the same features in all folds, so that a formula needs one kernel matrix.

    Any other preprocessor than a table's encoding may learn much from the targets.
    """
    samples, recipe = data.samples, request.recipe
    if not isinstance(recipe.preprocessor, TablePreprocessor | None):
        return request, data
    X, _ = recipe.fit_preprocessor(samples)
    if scaling := data.fit_scaling(recipe, X, np.arange(len(data))):
        X = scaling(X)
    if X is not samples.X:
        raw = samples.X if samples.frame is None else samples.frame  # For scorers.
        samples = replace(samples, X=X, frame=raw)
    scaled = CVData(samples, data.splitter, request.formulation, data.rows, False)
    return request.with_recipe(scale=None, feature_weights=None, preprocessor=None), scaled


def _screen(request: Request, data: CVData, method: Method) -> Stage | None:
    """The quick stage on which formulas are raced first, if there is one."""
    count = max(_FEW_ROWS, _FEW_ROWS_A_CLASS * data.formulation.n_classes)
    by_ridge = min(count, len(data)) <= _MOST_RIDGE_ROWS and suits_ridge(request, data)
    count = count if by_ridge else max(count, len(data) // 4)
    if len(data) > _WORTH_RACING * count or (by_ridge and method.always_screens):
        with suppress(ValueError):  # Too few rows for these folds, groups or metrics.
            (few := data.subsample(count, request.seed)).check(request)
            return Stage(few, request.tol, by_ridge=by_ridge)
    return None


def _around(candidate: Candidate) -> Space:
    axes = candidate.space
    return {
        name: Range(value_at(axes[name], at - _REACH), value_at(axes[name], at + _REACH))
        for name, at in candidate.proposal.positions.items()
    }
