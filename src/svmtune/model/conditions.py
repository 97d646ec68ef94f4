"""The optimality conditions of every fold and duel at once, for choosing a working set."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.model.duels import Setting, in_engine_units
from svmtune.model.layout import ClassLayout, Layout, class_pairs, row_duels, row_targets
from svmtune.model.solutions import Solutions
from svmtune.solver.path import BOUNDED_SHARE

_NEARLY_VIOLATING = 0.05  # As a share of the widest gap.
_FEW_ROWS = 2048  # A smaller working set would save nothing.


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
        self._random = np.random.default_rng(0)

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

    def working_set(self, survey: Survey, is_open: np.ndarray, most: int) -> np.ndarray:
        """Ascending rows, of every class, drawn with a preference for those that violate most.

        The very worst alone would not do. They tend to err alike, so mending them overshoots on the
        others, and the solver swings between two sets.
        """
        worst = np.unravel_index(np.where(is_open, survey.gap, 0).argmax(), is_open.shape)
        pulls = np.maximum(survey.rise, survey.fall)
        keenest = pulls.max(axis=(0, 1), where=is_open[:, self._duels], initial=-np.inf)
        keenest = keenest / survey.gap[worst] + _NEARLY_VIOLATING
        draws = self._random.exponential(size=len(keenest))
        keys = np.where(keenest > 0, keenest**2 / draws, keenest)
        count = min(most, max(2 * int((keys > 0).sum()), _FEW_ROWS), len(keys))
        # The worst pair makes sure of progress.
        starts, in_worst = self._layout.starts, self._duels == worst[1]
        keys[starts[:-1][np.diff(starts) > 0]] = np.inf
        for side in (survey.rise, survey.fall):
            keys[side[worst[0]].max(axis=0, where=in_worst, initial=-np.inf).argmax()] = np.inf
        return np.sort(np.argpartition(-keys, count - 1)[:count])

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
