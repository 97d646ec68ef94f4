"""The finals: tunes classic kernels and leading formulas, and compares them on the same folds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtune.discovery.exploration import rounded, with_step_limit
from svmtune.kernels.catalogue import WRITTEN_OUT, make_kernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.learned import LEARNED
from svmtune.kernels.points import Matrix
from svmtune.model.predictions import Predictions
from svmtune.runtime.threads import ONE_BLAS_THREAD, StoppedError
from svmtune.search.job import Trial, best_trial
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Level, Params, Space, level_of, split_at
from svmtune.search.strategy import COMPLETED
from svmtune.tuning.data import CVData
from svmtune.tuning.fresh_fits import by_fresh_fits
from svmtune.tuning.metrics import accuracy
from svmtune.tuning.progress import Listener, Progress
from svmtune.tuning.request import Request
from svmtune.tuning.result import Standing
from svmtune.tuning.running import open_log, run_strategies
from svmtune.tuning.stage import Stage
from svmtune.tuning.stopping import STOPS, TIME_LIMIT, is_aborted, is_cut_short, reason_for

_SOFTNESS = 0.1  # As a share of the typical lead.
_INSPECTED_ROWS = 600

# Any formula will do for a search in which every job brings its own.
ANY_FORMULA = "dot(x, y)"
# Finalists are compared by small differences, so none is spared a candidate.
_FORMULA_SWARM = NestedSwarm(
    thrifty=False, outer_particles=6, outer_generations=3, inner_generations=2
)


def smooth_accuracy(predicted: Predictions) -> float:
    """Accuracy in which a row near the boundary counts in part, so that it is less noisy."""
    leads = predicted.leads()
    width = _SOFTNESS * np.abs(leads).mean() or 1.0
    return float(np.average((1 + np.tanh(leads / (2 * width))) / 2, weights=predicted.weights))


@dataclass(frozen=True, eq=False)
class Finalist:
    """A classic kernel's name or a formula without constants, and its cross-validation."""

    kernel: str
    trial: Trial  # By the user's metrics.
    rewards: np.ndarray  # For each fold.
    tuning_reward: float  # The mean on the folds that it was tuned on.
    is_semidefinite: bool = True
    cost: float = 0.0  # Seconds of one thread for a million pairs of rows.

    @property
    def is_classic(self) -> bool:
        return self.kernel in (*WRITTEN_OUT, LEARNED)

    @property
    def features(self) -> Params:
        """Its choices of features, where they are not the search's own."""
        return split_at(Level.DISTANCES, self.trial.params)[0]

    @property
    def formula(self) -> str:
        return formula_of(self.kernel, self.trial.params)

    @property
    def standing(self) -> Standing:
        return Standing(
            formula=self.formula,
            classic=self.kernel if self.is_classic else None,
            score=self.trial.score,
            spread=float(self.trial.fold_scores.std()),
            cost=self.cost,
            semidefinite=self.is_semidefinite,
        )

    def inspected(self, X: Matrix) -> "Finalist":
        """The finalist with its cost and its definiteness measured on some of the rows."""
        rows = X[:: -(-X.shape[0] // _INSPECTED_ROWS)]
        began = time.perf_counter()
        matrix = make_kernel(self.formula, {}).between(rows, rows)
        cost = (time.perf_counter() - began) * 1e6 / matrix.size
        values = np.linalg.eigvalsh(np.nan_to_num(matrix))
        return replace(self, is_semidefinite=bool(values[0] >= -1e-10 * values[-1]), cost=cost)


def formula_of(kernel: str, params: Params) -> str:
    if kernel == LEARNED:  # Its formula would mean nothing without its map.
        return kernel
    tree = parse_kernel(WRITTEN_OUT.get(kernel, kernel))
    return str(tree.bind({name: params[name] for name in tree.constants}))


class Finals:
    """The steps of the finals. One that is cut short gives what it has, and sets `stop_reason`."""

    def __init__(self, request: Request, smooths_accuracy: bool, listener: Listener) -> None:
        self._request, self._listener, self.stop_reason = request, listener, COMPLETED
        is_smoothed = smooths_accuracy and next(iter(request.metrics.values())) is accuracy
        self._reward = {"smoothed accuracy": smooth_accuracy} if is_smoothed else {}

    def request_for(self, kernel: str) -> Request:
        """The request that tunes this kernel for the reward, and also gives the user's metrics."""
        metrics = {**self._reward, **self._request.metrics}
        return replace(self._request, metrics=metrics).with_recipe(kernel=kernel)

    def finalist(self, kernel: str, trial: Trial) -> Finalist:
        """Make a finalist of a trial: write in the constants, and split off the reward."""
        rewards = trial.fold_scores
        if self._reward:
            trial = replace(trial, scores=trial.scores[1:], train_scores=trial.train_scores[1:])
        params = rounded(trial.params)
        if kernel not in (*WRITTEN_OUT, LEARNED):
            kernel = formula_of(kernel, params)
            params = {n: v for n, v in params.items() if level_of(n, v) != Level.KERNEL}
        return Finalist(kernel, replace(trial, params=params), rewards, float(rewards.mean()))

    def tuned(
        self, entries: Sequence[tuple[str, Space]], data: CVData, time_share: float
    ) -> list[Finalist]:
        """Each kernel at its best parameters. All get the same swarm, folds and reward."""
        tuned = []
        for number, (kernel, space) in enumerate(entries):
            self._listener(f"tuning {kernel}", number, len(entries))
            request, is_classic = self.request_for(kernel), kernel in WRITTEN_OUT
            stage, search = with_step_limit(Stage(data, request.tol)), (_FORMULA_SWARM, space)
            (trials,), reason = run_strategies(request, stage, [search], Progress(), time_share)
            trials = [trial for trial in trials if is_classic or trial.converged]
            if trials and not (best := best_trial(trials)).failure:
                tuned.append(self.finalist(kernel, best))
            if is_cut_short(reason):
                self.stop_reason = reason
                break
        return tuned

    def compared(self, tuned: Sequence[Finalist], common: CVData) -> list[Finalist]:
        """Each distinct formula, scored on the common folds."""
        distinct = {each if each.is_classic else each.formula: each for each in tuned}
        stage = Stage(common, self._request.tol)
        finalists: list[Finalist] = []
        try:
            for each in distinct.values():
                self._listener(f"comparing {each.formula}", len(finalists), len(tuned))
                with open_log(self.request_for(each.kernel), stage, "finals") as evaluate:
                    (trial,) = evaluate([each.trial.params])
                finalists += [] if trial.failure else [self._rescored(each, trial)]
        except StoppedError:
            self.stop_reason = TIME_LIMIT
        return finalists

    def inspected(self, finalists: list[Finalist], common: CVData) -> list[Finalist]:
        """The finalists with their cost and definiteness."""
        with ONE_BLAS_THREAD:
            return [
                each.inspected(
                    common.shared_features(
                        self._request.recipe.at(each.features | {"kernel": each.kernel})
                    )
                )
                for each in finalists
            ]

    def decided(
        self,
        finalists: list[Finalist],
        common: CVData,
        winner: Callable[[list[Finalist]], Finalist],
    ) -> tuple[Finalist, list[Finalist]]:
        """The winner, and all the finalists with their cost and definiteness."""
        finalists = self.inspected(finalists, common)
        best, confirmed = winner(finalists), set()
        # An indefinite kernel's score depends on where the solver starts, so it must win again.
        try:
            while not (
                best.is_semidefinite or best.kernel in confirmed or is_aborted(self.stop_reason)
            ):
                finalists = self._with_fresh_fits(best, finalists, common)
                confirmed.add(best.kernel)
                best = winner(finalists)
        except STOPS as error:
            self.stop_reason = reason_for(error)
        return best, finalists

    def _with_fresh_fits(
        self, best: Finalist, finalists: list[Finalist], common: CVData
    ) -> list[Finalist]:
        trial = by_fresh_fits(self.request_for(best.kernel), common, best.trial)
        if trial.failure and len(finalists) == 1:
            raise ValueError(f"No candidate could be scored. {trial.failure}")
        if trial.failure:
            return [each for each in finalists if each is not best]
        return [self._rescored(best, trial) if each is best else each for each in finalists]

    def _rescored(self, finalist: Finalist, trial: Trial) -> Finalist:
        fresh = self.finalist(finalist.kernel, trial)
        trial = replace(fresh.trial, params=finalist.trial.params)
        return replace(finalist, trial=trial, rewards=fresh.rewards)
