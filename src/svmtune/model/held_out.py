"""What one fold's models say about its held-out rows, read off their solutions."""

import numpy as np

from svmtune.model.layout import ClassLayout, Layout, opponents, pair_number
from svmtune.model.machine import duel_sums
from svmtune.model.solutions import Solutions
from svmtune.model.voting import class_scores, held_out_winners


class HeldOut:
    """`rows` are in the engine's numbering. Results follow their order, for one setting's slot."""

    def __init__(
        self,
        gram: np.ndarray,
        layout: Layout,
        weights: np.ndarray,
        solutions: Solutions,
        fold: int,
        rows: np.ndarray,
    ) -> None:
        self._gram, self._layout, self._weights = gram, layout, weights
        self._solutions, self._fold, self._rows = solutions, fold, rows
        self._is_trained_on = weights[fold, rows] > 0
        self._winners: np.ndarray | None = None

    def predictions(self, slot: int) -> np.ndarray:
        layout = self._layout
        if not isinstance(layout, ClassLayout):
            targets = layout.targets[self._rows] * self._is_trained_on
            return (targets + self._offsets(slot, 0)[0]) * layout.unit + layout.centre
        if self._winners is None:
            rows, places = np.unique(self._rows, return_inverse=True)
            numbers = held_out_winners(
                self._gram, layout.starts, self._weights, self._solutions, self._fold, rows
            )
            self._winners = layout.labels[np.argsort(layout.numbers)[numbers[:, places]]]
        return self._winners[slot]

    def decisions(self, slot: int) -> np.ndarray:
        """As `Machine.decisions`."""
        layout, fold = self._classes, self._fold
        if layout.n_classes == 2:
            is_second = layout.row_classes[self._rows] == layout.numbers[1]
            return np.where(is_second, 1, -1) * self.leads(slot)
        sums = duel_sums(self._gram[self._rows], layout.starts, self._solutions.b[slot, fold])
        margins = sums + self._solutions.intercept[slot, fold]
        return class_scores(margins, layout.n_classes)[:, layout.numbers]

    def leads(self, slot: int) -> np.ndarray:
        """The margin of each row's own class in its closest duel."""
        n_classes, own = self._classes.n_classes, self._classes.row_classes[self._rows]
        others = opponents(own, n_classes)
        offsets = self._offsets(slot, pair_number(own, others, n_classes))
        return (np.sign(others - own) * offsets).min(axis=0) + self._is_trained_on

    def _offsets(self, slot: int, duels: np.ndarray | int) -> np.ndarray:
        """The margins in a row's own duels, less its target if it was trained on."""
        residual = self._solutions.residual[slot, self._fold][:, self._rows]
        return self._solutions.intercept[slot, self._fold][duels] - residual

    @property
    def _classes(self) -> ClassLayout:
        assert isinstance(self._layout, ClassLayout)
        return self._layout
