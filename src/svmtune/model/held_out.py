"""What one fold's models say about its held-out rows, read off their solutions."""

import numpy as np

from svmtune.kernels.gram import AnyGram, Gram
from svmtune.model.layout import ClassLayout, Layout, opponents, pair_number
from svmtune.model.machine import duel_sums
from svmtune.model.solutions import Solutions
from svmtune.model.voting import TIE, class_scores, held_out_winners


class HeldOut:
    """`rows` are in the engine's numbering. Results follow their order, for one setting's slot."""

    def __init__(
        self,
        gram: AnyGram,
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
        if not isinstance(self._gram, Gram) and layout.n_classes > 2:
            # A row that wins all its own duels needs no kernel values.
            numbers, is_disputed = layout.row_classes[self._rows], self.leads(slot) <= TIE
            if is_disputed.any():
                numbers[is_disputed] = self._scores(slot, self._rows[is_disputed]).argmax(axis=1)
            return layout.labels[np.argsort(layout.numbers)[numbers]]
        if self._winners is None:
            # Two classes need no kernel values at all.
            values = self._gram.values if isinstance(self._gram, Gram) else np.empty((0, 0), "f")
            rows, places = np.unique(self._rows, return_inverse=True)
            numbers = held_out_winners(
                values, layout.starts, self._weights, self._solutions, self._fold, rows
            )
            self._winners = layout.labels[np.argsort(layout.numbers)[numbers[:, places]]]
        return self._winners[slot]

    def decisions(self, slot: int) -> np.ndarray:
        """As `Machine.decisions`."""
        layout = self._classes
        if layout.n_classes == 2:
            is_second = layout.row_classes[self._rows] == layout.numbers[1]
            return np.where(is_second, 1, -1) * self.leads(slot)
        return self._scores(slot, self._rows)[:, layout.numbers]

    def leads(self, slot: int) -> np.ndarray:
        """The margin of each row's own class in its closest duel."""
        n_classes, own = self._classes.n_classes, self._classes.row_classes[self._rows]
        others = opponents(own, n_classes)
        offsets = self._offsets(slot, pair_number(own, others, n_classes))
        return (np.sign(others - own) * offsets).min(axis=0) + self._is_trained_on

    def _scores(self, slot: int, rows: np.ndarray) -> np.ndarray:
        """For each class, by the engine's numbers."""
        layout, b = self._classes, self._solutions.b[slot, self._fold]
        sums = self._gram.read(rows, lambda values: duel_sums(values, layout.starts, b))
        return class_scores(sums + self._solutions.intercept[slot, self._fold], layout.n_classes)

    def _offsets(self, slot: int, duels: np.ndarray | int) -> np.ndarray:
        """The margins in a row's own duels, less its target if it was trained on."""
        residual = self._solutions.residual[slot, self._fold][:, self._rows]
        return self._solutions.intercept[slot, self._fold][duels] - residual

    @property
    def _classes(self) -> ClassLayout:
        assert isinstance(self._layout, ClassLayout)
        return self._layout
