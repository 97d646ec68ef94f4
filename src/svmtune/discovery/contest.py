"""Tunes the classic kernels and the leading formulas, and scores them all on the same folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmtune.discovery.exploration import rounded, step_limit
from svmtune.discovery.finals import Finalist, formula_of, winner
from svmtune.discovery.reward import smooth_accuracy
from svmtune.evaluation.folds import Split
from svmtune.evaluation.job import Trial, best_trial
from svmtune.evaluation.metrics import accuracy
from svmtune.kernels.catalogue import WRITTEN_OUT
from svmtune.runtime.threads import ONE_BLAS_THREAD, StoppedError
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Space, split_by_level
from svmtune.search.strategy import COMPLETED, score_settings
from svmtune.tuning.finalists import by_fresh_fits
from svmtune.tuning.progress import Listener, Progress
from svmtune.tuning.running import INTERRUPTED, TIME_LIMIT, reason_for, run_strategy
from svmtune.tuning.study import Plan, Study

# Any formula will do for a study in which every job brings its own.
ANY_FORMULA = "dot(x, y)"
# Finalists are compared by small differences, so none is spared a candidate.
_CLASSIC_SWARM = NestedSwarm(thrifty=False)
_FORMULA_SWARM = replace(
    _CLASSIC_SWARM, outer_particles=6, outer_generations=3, inner_generations=2
)


class Contest:
    """Each stage gives what it had time for, and `stop_reason` says if that was not all."""

    def __init__(self, plan: Plan, smooths_accuracy: bool, listener: Listener) -> None:
        self._plan, self._listener, self.stop_reason = plan, listener, COMPLETED
        is_smoothed = smooths_accuracy and next(iter(plan.metrics.values())) is accuracy
        self._reward = {"smoothed accuracy": smooth_accuracy} if is_smoothed else {}

    def raise_if_interrupted(self) -> None:
        if self.stop_reason == INTERRUPTED:
            raise KeyboardInterrupt

    def study(self, kernel: str, rows: np.ndarray, splits: list[Split] | None = None) -> Study:
        """Formulas follow the reward. Classic kernels follow the metric, as when tuned alone."""
        own, reward = {**self._plan.metrics}, self._reward
        metrics = own | reward if kernel in WRITTEN_OUT else reward | own
        recipe = replace(self._plan.recipe, kernel=kernel)
        return Study(replace(self._plan, recipe=recipe, metrics=metrics), rows, splits)

    def finalist(self, kernel: str, trial: Trial) -> Finalist:
        """With a formula's constants written in, and the reward set apart from the metrics."""
        rewards = trial.fold_scores
        if self._reward:
            place = -1 if kernel in WRITTEN_OUT else 0
            rewards = trial.scores[place]
            trial = replace(trial, scores=np.delete(trial.scores, place, axis=0))
        params = rounded(trial.params)
        if kernel not in WRITTEN_OUT:
            kernel, (_, params) = formula_of(kernel, params), split_by_level(params)
        return Finalist(kernel, replace(trial, params=params), rewards)

    def tuned(
        self, entries: Sequence[tuple[str, Space]], rows: np.ndarray, time_share: float
    ) -> list[Finalist]:
        tuned = []
        for number, (kernel, space) in enumerate(entries):
            self._listener(f"tuning {kernel}", number, len(entries))
            study, is_classic = self.study(kernel, rows), kernel in WRITTEN_OUT
            swarm = _CLASSIC_SWARM if is_classic else _FORMULA_SWARM
            max_steps = None if is_classic else step_limit(study)
            outcome = run_strategy(study, swarm, space, Progress(), time_share, max_steps)
            trials = [trial for trial in outcome.trials if is_classic or trial.converged]
            if trials and not (best := best_trial(trials)).failure:
                tuned.append(self.finalist(kernel, best))
            if outcome.stop_reason in (INTERRUPTED, TIME_LIMIT):
                self.stop_reason = outcome.stop_reason
                break
        return tuned

    def compared(self, tuned: Sequence[Finalist], common: Study) -> list[Finalist]:
        """Each distinct formula, scored on the common folds."""
        finalists: list[Finalist] = []
        try:
            for each in {each.formula: each for each in tuned}.values():
                self._listener(f"comparing {each.formula}", len(finalists), len(tuned))
                with self.study(each.kernel, common.rows, common.splits).open("finals") as ledger:
                    (trial,) = score_settings([each.trial.params], ledger)
                finalists += [] if trial.failure else [self.finalist(each.kernel, trial)]
        except StoppedError:
            self.stop_reason = TIME_LIMIT
        return finalists

    def ranked(self, finalists: list[Finalist], common: Study, n_repeats: int) -> list[Finalist]:
        """The winner, and then the rest by their scores."""
        with ONE_BLAS_THREAD:
            finalists = [each.inspected(common.features) for each in finalists]
        best, confirmed = winner(finalists, n_repeats), set()
        # An indefinite kernel's score depends on where the solver starts, so it must win again.
        try:
            while not (
                best.is_semidefinite or best.kernel in confirmed or self.stop_reason == INTERRUPTED
            ):
                finalists = self._with_fresh_fits(best, finalists, common)
                confirmed.add(best.kernel)
                best = winner(finalists, n_repeats)
        except (StoppedError, KeyboardInterrupt) as error:
            self.stop_reason = reason_for(error)
        return sorted(finalists, key=lambda each: (each is not best, -each.trial.score))

    def _with_fresh_fits(
        self, best: Finalist, finalists: list[Finalist], common: Study
    ) -> list[Finalist]:
        trial = by_fresh_fits(best.trial, self.study(best.kernel, common.rows, common.splits))
        if trial.failure and len(finalists) == 1:
            raise ValueError(f"No candidate could be scored. {trial.failure}")
        if trial.failure:
            return [each for each in finalists if each is not best]
        fresh = replace(self.finalist(best.kernel, trial), is_semidefinite=False, cost=best.cost)
        return [fresh if each is best else each for each in finalists]
