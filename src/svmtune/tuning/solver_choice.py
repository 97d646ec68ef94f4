"""Chooses among the exact, the low-rank and the local solver, by their errors on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.data.folded import in_stratified_order
from svmtune.kernels.operators import UnusableKernelError
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.search.job import is_clearly_better
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.local import division_of
from svmtune.svm.solvers import CELL_ROWS, EXACT, Solver, highest_rank, local, low_rank
from svmtune.svm.variants import OneClass
from svmtune.tuning.smooth_loss import JudgingRows
from svmtune.tuning.solving import solve

RACE_ROWS, JUDGING_ROWS = 6000, 4000
RACE_TOL = 0.03
_CLEAR_LEAD = 1  # In standard errors.
# The exact solver takes as long as the local one at so many rows, for one fit and for a search that
# shares its matrices. For each doubling beyond that, it must remove this share of the loss.
EVEN_ROWS, EVEN_ROWS_OF_A_SEARCH, _PRICE_OF_DOUBLING = 4000, 16_000, 0.025
# With more rows, data that wants one exact SVM gets cells that are as large as is practical.
_MOST_EXACT_ROWS, _LARGE_CELL_ROWS = 100_000, 16_384
# With more rows a factor has nothing left to learn, and wider cells beat it in less memory.
_MOST_FACTOR_ROWS, WIDER_CELL_ROWS = 250_000, 4096
FIRST_RANK, _RACING_RANK, _RANK_ROWS = 256, 512, 32_000
_DOUBT = 0.1  # Unless cells surely cost less of the loss than this, a tie goes to the factor.
_MOST_RACE_ROWS = 90_000
_FACTOR_GAIN = 0.02  # The least share of the loss that would make a factor worth trying.
_RANK_GAIN = 0.01  # The share of the loss that twice the rank must remove.


@dataclass(frozen=True)
class Race:
    """One candidate, which any solver can fit to any number of its training rows."""

    problem_on: Callable[[int], SVMProblem]
    n_train: int
    judges: JudgingRows
    resources: Resources
    deadline: Deadline | None = None
    _scores: dict[tuple[Solver, int], np.ndarray] = field(default_factory=dict)

    def scores(self, solver: Solver, count: int = RACE_ROWS) -> np.ndarray:
        """Minus the loss in each part of the held-out rows. A solver that fails loses."""
        if (key := (solver, min(count, self.n_train))) not in self._scores:
            problem = self.problem_on(key[1])
            problem = replace(problem, tol=max(problem.tol, RACE_TOL))
            here = replace(self.resources, cluster=None)
            try:
                svm = solve(problem, solver, here, self.deadline)
                self._scores[key] = self.judges.scores(svm, here.n_jobs)
            except (MemoryError, UnusableKernelError):
                self._scores[key] = np.full(1, -1e150)
        return self._scores[key]

    def winner(self, n_rows: int, rank: int | None, even_rows: int = EVEN_ROWS) -> Solver:
        """The solver for `n_rows` rows. The local one is the fastest, so another must beat it."""
        if self.problem_on(min(RACE_ROWS, self.n_train)).formulation is OneClass:
            return self._without_cells(n_rows, rank)
        one_svm = EXACT if n_rows <= _MOST_EXACT_ROWS else local(_LARGE_CELL_ROWS)
        price = _PRICE_OF_DOUBLING * math.log2(n_rows / even_rows)
        if not self._has_small_cells():
            return one_svm
        exact, by_cells = self.scores(EXACT), self.scores(local())
        # As with a rare class, the rows may be too few to show what the cells cost.
        is_in_doubt = not _beats((1 - max(price, _DOUBT)) * by_cells, exact)
        # A factor approximates the exact kernel, so it can gain no more than that does.
        if not (is_in_doubt or price <= 0 or _beats(exact, (1 - _FACTOR_GAIN) * by_cells, 0)):
            return local()
        factor = low_rank(rank or min(_RACING_RANK, highest_rank(n_rows, self.resources.budget)))
        # A factor that is behind already falls further behind with more rows.
        is_factor_enough = not _beats(
            exact, (1 - min(price, _FACTOR_GAIN)) * self.scores(factor), 0
        )
        if (
            _beats(exact, (1 - price) * by_cells, _CLEAR_LEAD * (price > 0))
            and not is_factor_enough
        ):
            return one_svm
        if n_rows > _MOST_FACTOR_ROWS and not (rank or is_in_doubt):
            return local(WIDER_CELL_ROWS)
        # Cells gain more from further rows than a factor does, so it must stay ahead as they grow.
        count, lead = RACE_ROWS, -_CLEAR_LEAD if is_in_doubt else _CLEAR_LEAD
        while _beats(self.scores(factor, count), self.scores(local(), count), lead):
            if count >= min(self.n_train, _MOST_RACE_ROWS):
                return factor
            count *= 4
        return local()

    def _without_cells(self, n_rows: int, rank: int | None) -> Solver:
        """A factor, unless the exact solver is clearly better and the rows are not too many."""
        factor = low_rank(rank or min(_RACING_RANK, highest_rank(n_rows, self.resources.budget)))
        if n_rows > _MOST_EXACT_ROWS:
            return factor
        is_better = _beats(self.scores(EXACT), (1 - _FACTOR_GAIN) * self.scores(factor))
        return EXACT if is_better else factor

    def _has_small_cells(self) -> bool:
        """Where no cut divides the rows, one large cell would look as good as the exact solver."""
        cells = division_of(self.problem_on(min(RACE_ROWS, self.n_train)), CELL_ROWS).cells
        return max(map(len, cells)) <= 2 * CELL_ROWS

    def best_factor(self, n_rows: int) -> Solver:
        """The low-rank solver, with its rank doubled for as long as that pays."""
        highest = min(highest_rank(n_rows, self.resources.budget), n_rows)
        rank = min(FIRST_RANK, highest)
        while 2 * rank <= highest:
            lower, higher = (self.scores(low_rank(k * rank), _RANK_ROWS).mean() for k in (1, 2))
            if not higher - lower > _RANK_GAIN * abs(lower):
                break
            rank *= 2
        return low_rank(rank)


def _beats(scores: np.ndarray, rival: np.ndarray, n_errors: float = _CLEAR_LEAD) -> bool:
    return is_clearly_better(scores, rival, n_errors)


def solver_for_one_fit(problem: SVMProblem, resources: Resources, rank: int | None) -> Solver:
    """What `solver="auto"` comes to outside a search. It holds out some rows to judge by."""
    rows, strata = np.flatnonzero(problem.weights), problem.formulation.strata(problem.y)
    if problem.formulation is OneClass and len(rows) <= _MOST_EXACT_ROWS:
        return EXACT  # There are no outliers to judge by.
    shuffled = in_stratified_order(rows, strata, 0)
    train, held_out = np.split(shuffled, [len(rows) - min(JUDGING_ROWS, len(rows) // 5)])
    judges = JudgingRows(problem.X[held_out], problem.y[held_out], problem.weights[held_out])
    race = Race(lambda count: problem.on(np.sort(train[:count])), len(train), judges, resources)
    return race.winner(len(rows), rank)
