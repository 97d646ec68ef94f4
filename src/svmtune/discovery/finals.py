"""Compares tuned kernels, and decides whether a formula has earned its place."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtune.evaluation.job import Params, Trial
from svmtune.kernels.catalogue import WRITTEN_OUT
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.points import Matrix
from svmtune.tuning.history import Standing

# The lead that a challenger needs, in standard errors of the difference between the two.
_CLEAR_LEAD = 1.5
_INSPECTED_ROWS = 600


@dataclass(frozen=True)
class Finalist:
    """A classic kernel's name or a formula without constants, and its cross-validation."""

    kernel: str
    trial: Trial  # By the user's metrics.
    rewards: np.ndarray  # For each fold.
    is_semidefinite: bool = True
    cost: float = 0.0  # Seconds of one thread for a million pairs of rows.

    @property
    def is_classic(self) -> bool:
        return self.kernel in WRITTEN_OUT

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
        """With its cost and its definiteness measured on some of the rows."""
        rows = X[:: -(-X.shape[0] // _INSPECTED_ROWS)]
        began = time.perf_counter()
        matrix = FormulaKernel(parse_kernel(self.formula)).between(rows, rows)
        cost = (time.perf_counter() - began) * 1e6 / matrix.size
        values = np.linalg.eigvalsh(np.nan_to_num(matrix))
        return replace(self, is_semidefinite=bool(values[0] >= -1e-10 * values[-1]), cost=cost)


def formula_of(kernel: str, params: Params) -> str:
    return str(parse_kernel(WRITTEN_OUT.get(kernel, kernel)).bind(params))


def winner(finalists: Sequence[Finalist], n_repeats: int) -> Finalist:
    """The first holds the title. The best classic may take it, and then the best formula."""
    formulas = [finalist for finalist in finalists if not finalist.is_classic]
    classics = [finalist for finalist in finalists if finalist.is_classic]
    champion = classics[0] if classics else None
    for group in filter(None, (classics, formulas)):
        challenger = max(group, key=lambda finalist: finalist.rewards.mean())
        if champion is None or _beats(challenger, champion, n_repeats):
            champion = challenger
    assert champion is not None
    return champion


def _beats(challenger: Finalist, champion: Finalist, n_repeats: int) -> bool:
    leads = challenger.rewards - champion.rewards
    # Repeats reuse the same rows, so they do not make the error any smaller.
    error = leads.std() / np.sqrt(len(leads) / n_repeats)
    return leads.mean() > _CLEAR_LEAD * error and challenger.trial.score > champion.trial.score
