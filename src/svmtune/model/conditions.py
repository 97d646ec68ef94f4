"""The optimality conditions of every fold and duel at once, for choosing a working set."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.model.duels import Setting, in_engine_units
from svmtune.model.layout import ClassLayout, Layout, class_pairs, row_duels, row_targets
from svmtune.model.solutions import Solutions
from svmtune.solver.path import BOUNDED_SHARE


class Survey(NamedTuple):
    # For each fold and duel:
    gap: np.ndarray
    intercept: np.ndarray
    # For each coefficient, how far beyond the middle of the gap it is pulled:
    rise: np.ndarray
    fall: np.ndarray


class Conditions:
    """A model here is one setting's part of `Solutions`, so its first axis is the fold."""

    def __init__(self, layout: Layout, weights: np.ndarray) -> None:
        self.weights, self._layout = weights, layout
        targets, widths, self._duels = row_targets(layout), weights[:, None], row_duels(layout)
        self.target, self._lo, self._hi = targets * (widths > 0), -widths, widths
        if isinstance(layout, ClassLayout):
            self._lo, self._hi = -widths * (targets < 0), widths * (targets > 0)
        # Rows that violate equally, as all do at first, are taken in this order.
        self._shuffled = np.random.default_rng(0).permutation(weights.shape[1])

    def carry(self, model: Solutions, old: float, new: float) -> None:
        """From one C to another. Where many coefficients are at their bound, all grow with it."""
        if old in (0, new):
            return
        (old_lo, old_hi), (lo, hi), b = self._box(old), self._box(new), model.b
        at_lo, at_hi = (b <= old_lo) & (b != 0), (b >= old_hi) & (b != 0)
        is_outside = ((b < lo) | (b > hi)).any()
        if is_outside or (at_lo | at_hi).sum() > BOUNDED_SHARE * np.count_nonzero(b):
            b[:] = np.select([at_lo, at_hi], [lo, hi], (b * (new / old)).clip(lo, hi))
            model.residual[:] = self.target - (self.target - model.residual) * (new / old)

    def survey(self, model: Solutions, setting: Setting) -> Survey:
        (lo, hi), b, epsilon = (
            self._box(setting.penalty),
            model.b,
            in_engine_units(setting.epsilon, self._layout),
        )
        rise = np.where(b < hi, model.residual + np.where(b < 0, epsilon, -epsilon), -np.inf)
        fall = np.where(b > lo, np.where(b > 0, epsilon, -epsilon) - model.residual, -np.inf)
        top, depth = (self._by_duel(np.maximum, pulls, -np.inf) for pulls in (rise, fall))
        # A side is empty when a class has no rows to train on; the other class then wins.
        middle = (np.nan_to_num(top, neginf=0) - np.nan_to_num(depth, neginf=0)) / 2
        is_free = (lo < b) & (b < hi) & (b != 0)
        counts = self._by_duel(np.add, is_free.astype(float), 0)
        sums = self._by_duel(np.add, np.where(is_free, rise, 0), 0)
        rise -= middle[:, self._duels]
        fall += middle[:, self._duels]
        return Survey(top + depth, np.where(counts > 0, sums / counts.clip(1), middle), rise, fall)

    def most_violating(self, survey: Survey, is_open: np.ndarray, count: int) -> np.ndarray:
        """Ascending rows, of every class: in turns, the keenest to rise and the keenest to fall."""
        worst = np.unravel_index(np.where(is_open, survey.gap, 0).argmax(), is_open.shape)
        in_worst, starts = self._duels == worst[1], self._layout.starts
        rankings, musts = [], [starts[:-1][np.diff(starts) > 0]]
        for pulls in (survey.rise, survey.fall):
            keenest = pulls.max(axis=(0, 1), where=is_open[:, self._duels], initial=-np.inf)
            rankings.append(self._shuffled[np.argsort(-keenest[self._shuffled], kind="stable")])
            in_duel = pulls[worst[0]].max(axis=0, where=in_worst, initial=-np.inf)
            musts.append(in_duel.argmax(keepdims=True))
        queue = np.concatenate([*musts, np.column_stack(rankings).ravel()[: 2 * count]])
        firsts = np.sort(np.unique(queue, return_index=True)[1])
        return np.sort(queue[firsts[:count]])

    def lengths(self, b: np.ndarray) -> np.ndarray:
        """The Euclidean length of each duel's coefficients."""
        return self._by_duel(np.hypot, b, 0)

    def _box(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Rounded just as the solver's is."""
        size = in_engine_units(penalty, self._layout)
        return size * self._lo, size * self._hi

    def _by_duel(self, combine: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        spans = pairwise(self._layout.starts)
        by_class = np.stack(
            [combine.reduce(values[..., a:b], -1, initial=empty) for a, b in spans], -1
        )
        first, second = class_pairs(self._layout.n_classes).T
        return combine(by_class[:, second - 1, first], by_class[:, first, second])
