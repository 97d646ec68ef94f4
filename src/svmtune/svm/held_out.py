"""What one fold's models say about its held-out rows, read off their solutions."""

import numpy as np

from svmtune.kernels.operators import KernelOperator, MatrixOperator
from svmtune.svm.formulation import Classification, Formulation, opponents, pair_number
from svmtune.svm.model import pair_sums
from svmtune.svm.ovo import Solutions
from svmtune.svm.voting import TIE, class_scores, held_out_winners


class HeldOut:
    """`rows` are in the engine's numbering. Results follow their order, for one setting's slot."""

    def __init__(
        self,
        gram: KernelOperator,
        formulation: Formulation,
        weights: np.ndarray,
        solutions: Solutions,
        fold: int,
        rows: np.ndarray,
    ) -> None:
        self._gram, self._formulation, self._weights = gram, formulation, weights
        self._solutions, self._fold, self._rows = solutions, fold, rows
        self._is_trained_on = weights[fold, rows] > 0
        self._winners: np.ndarray | None = None

    def predictions(self, slot: int) -> np.ndarray:
        formulation = self._formulation
        if not isinstance(formulation, Classification):
            targets = formulation.targets[self._rows] * self._is_trained_on
            return (targets + self._offsets(slot, 0)[0]) * formulation.unit + formulation.centre
        if not isinstance(self._gram, MatrixOperator) and formulation.n_classes > 2:
            # A row that wins all its own duels needs no kernel values.
            numbers, is_disputed = formulation.row_classes[self._rows], self.leads(slot) <= TIE
            if is_disputed.any():
                numbers[is_disputed] = self._scores(slot, self._rows[is_disputed]).argmax(axis=1)
            return formulation.labels[np.argsort(formulation.numbers)[numbers]]
        if self._winners is None:
            # Two classes need no kernel values at all.
            values = (
                self._gram.values
                if isinstance(self._gram, MatrixOperator)
                else np.empty((0, 0), "f")
            )
            rows, places = np.unique(self._rows, return_inverse=True)
            numbers = held_out_winners(
                values, formulation.starts, self._weights, self._solutions, self._fold, rows
            )
            self._winners = formulation.labels[np.argsort(formulation.numbers)[numbers[:, places]]]
        return self._winners[slot]

    def decisions(self, slot: int) -> np.ndarray:
        """As `SVMModel.decisions`."""
        formulation = self._classes
        if formulation.n_classes == 2:
            is_second = formulation.row_classes[self._rows] == formulation.numbers[1]
            return np.where(is_second, 1, -1) * self.leads(slot)
        return self._scores(slot, self._rows)[:, formulation.numbers]

    def leads(self, slot: int) -> np.ndarray:
        """The margin of each row's own class in its closest duel."""
        n_classes, own = self._classes.n_classes, self._classes.row_classes[self._rows]
        others = opponents(own, n_classes)
        offsets = self._offsets(slot, pair_number(own, others, n_classes))
        return (np.sign(others - own) * offsets).min(axis=0) + self._is_trained_on

    def _scores(self, slot: int, rows: np.ndarray) -> np.ndarray:
        """For each class, by the engine's numbers."""
        formulation, b = self._classes, self._solutions.b[slot, self._fold]
        sums = self._gram.read(rows, lambda values: pair_sums(values, formulation.starts, b))
        return class_scores(
            sums + self._solutions.intercept[slot, self._fold], formulation.n_classes
        )

    def _offsets(self, slot: int, duels: np.ndarray | int) -> np.ndarray:
        """The margins in a row's own duels, less its target if it was trained on."""
        residual = self._solutions.residual[slot, self._fold][:, self._rows]
        return self._solutions.intercept[slot, self._fold][duels] - residual

    @property
    def _classes(self) -> Classification:
        assert isinstance(self._formulation, Classification)
        return self._formulation
