"""Samples together with their folds, and subsets of both."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from svmtune.data.folds import Split, Splitter, WithOutliers, check_splits
from svmtune.data.samples import Samples
from svmtune.svm.formulation import ClassWeight, Formulation, row_weights
from svmtune.svm.variants import ManyTargets

_ROWS_OF_EVERY_CLASS = 5  # The least that a subsample keeps.
_FEW_TARGETS = 4


class Parent(NamedTuple):
    """The samples that some others were restricted from, and what was kept of them."""

    data: Any
    positions: np.ndarray
    folds: list[int]


class FoldedSamples:
    """Samples and their cross-validation folds.

    `rows` gives each sample's row in the user's data. A "position" is an index into these samples.
    """

    def __init__(
        self,
        samples: Samples,
        splitter: Splitter,
        kind: type[Formulation],
        rows: np.ndarray,
        is_precomputed: bool,
    ) -> None:
        self.samples, self.splitter, self.kind, self.rows = samples, splitter, kind, rows
        self.is_precomputed = is_precomputed  # Then X has a column for each sample too.
        self.parent: Parent | None = None

    @classmethod
    def of(
        cls, samples: Samples, splitter: Splitter, kind: type[Formulation], is_precomputed: bool
    ) -> Self:
        """All the samples that count."""
        data = cls(samples, splitter, kind, np.arange(len(samples)), is_precomputed)
        return data.subset(samples.counted_rows)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def formulation(self) -> Formulation:
        return self.kind.of(self.samples.y)

    @cached_property
    def splits(self) -> list[Split]:
        drawn = self.splitter.splits(self.rows)
        splits = [(self.kind.trained(self.samples.y, train), test) for train, test in drawn]
        check_splits(splits)
        return splits

    @cached_property
    def positions(self) -> np.ndarray:
        """Where each sample is in the solver's order."""
        return np.argsort(self.formulation.order)

    def subset(self, positions: np.ndarray, splits: list[Split] | None = None) -> Self:
        """The samples at some ascending positions, in the given folds or in newly drawn ones."""
        samples = self.samples
        if len(positions) < len(samples):
            samples = samples.take(positions)
            if self.is_precomputed:
                samples = replace(samples, X=samples.X[:, positions])
        subset = self._with(samples, self.rows[positions])
        if splits is not None:
            subset.splits = splits
        return subset

    def restricted(self, rows: np.ndarray, folds: slice = slice(None)) -> Self:
        """Restrict the data to `rows` and to some of the folds. No row changes its fold."""
        positions = np.searchsorted(self.rows, rows)
        new_position = np.full(len(self), -1)
        new_position[positions] = np.arange(len(positions))
        kept: dict[int, Split] = {}
        for fold in range(len(self.splits))[folds]:
            sides = self.splits[fold]
            train, test = (moved[moved >= 0] for moved in (new_position[side] for side in sides))
            if len(train) and len(test):
                kept[fold] = train, test
        check_splits([*kept.values()])
        subset = self.subset(positions, [*kept.values()])
        subset.parent = Parent(self, positions, [*kept])
        return subset

    def subsample(self, count: int, seed: int) -> Self:
        """A stratified random subset, with folds of its own. A larger count includes a smaller."""
        in_use = np.searchsorted(self.rows, self.splitter.rows_in_use(self.rows))
        return self.subset(np.sort(self.in_stratified_order(in_use, seed)[:count]))

    def in_stratified_order(self, positions: np.ndarray, seed: int) -> np.ndarray:
        return in_stratified_order(positions, self.kind.strata(self.samples.y), seed)

    def rows_of_few_classes(self, count: int, n_classes: int, seed: int) -> np.ndarray:
        """At most `count` of the user's rows, from some classes that are drawn by their sizes."""
        y = self.samples.y
        shuffled = np.random.default_rng(seed).permutation(y)
        firsts = np.sort(np.unique(shuffled, return_index=True)[1])
        positions = np.flatnonzero(np.isin(y, shuffled[firsts[:n_classes]]))
        return self.rows[np.sort(self.in_stratified_order(positions, seed)[:count])]

    def with_few_targets(self) -> Self:
        """Keep a few of many targets, which are enough to steer a search."""
        if not isinstance(whole := self.formulation, ManyTargets):
            return self
        some = slice(None, None, math.ceil(whole.n_lines / _FEW_TARGETS))
        data = self.restricted(self.rows)
        data.samples = replace(data.samples, y=data.samples.y[:, some])
        parts = {name: getattr(whole, name)[some] for name in ("targets", "centre", "units")}
        data.formulation = replace(whole, **parts)
        return data

    def with_synthetic_outliers(self, seed: int) -> Self:
        """Add one synthetic outlier for each row. They are numbered after the user's rows.

        The outliers are uniform in the smallest ball, around the mean, that holds the standardised
        rows (Tax and Duin, 2001).
        """
        samples, count = self.samples, len(self)
        centre, spread = samples.X.mean(axis=0), samples.X.std(axis=0)
        standardised = (samples.X - centre) / np.where(spread > 0, spread, 1)
        radius = np.linalg.norm(standardised, axis=1).max()
        random = np.random.default_rng(seed)
        points = random.normal(size=samples.X.shape)
        lengths = radius * random.random((count, 1)) ** (1 / points.shape[1])
        points *= lengths / np.linalg.norm(points, axis=1)[:, None]
        both = Samples(
            X=np.vstack([samples.X, centre + spread * points]),
            y=np.repeat([1, -1], count),
            weights=None if samples.weights is None else np.tile(samples.weights, 2),
            schema=samples.schema,
        )
        first = int(self.rows[-1]) + 1
        data = self._with(both, np.r_[self.rows, first + self.rows])
        data.splitter = WithOutliers(self.splitter, first)
        return data

    def row_weights(self, class_weight: ClassWeight, rows: Any = slice(None)) -> np.ndarray:
        """What C is multiplied by for each of some samples, in a fit to just those."""
        weights = None if self.samples.weights is None else self.samples.weights[rows]
        return row_weights(self.samples.y[rows], weights, class_weight)

    def fold_weights(self, splits: Sequence[Split], class_weight: ClassWeight) -> np.ndarray:
        """(folds, rows) in the solver's order, with zeros for the rows that a fold holds out."""
        return np.array(
            [
                np.bincount(self.positions[train], self.row_weights(class_weight, train), len(self))
                for train, _ in splits
            ]
        )

    def classes(self, class_weight: ClassWeight) -> np.ndarray | None:
        """The sorted classes that have any weight, or None if the target has no classes."""
        strata = self.kind.strata(self.samples.y)
        return None if strata is None else np.unique(strata[self.row_weights(class_weight) > 0])

    def _with(self, samples: Samples, rows: np.ndarray) -> Self:
        return type(self)(samples, self.splitter, self.kind, rows, self.is_precomputed)


def in_stratified_order(positions: np.ndarray, strata: np.ndarray | None, seed: int) -> np.ndarray:
    """A shuffle in which a few rows of every class come first, and the rest in proportion."""
    shuffled = np.random.default_rng(seed).permutation(positions)
    if strata is None:
        return shuffled
    codes = np.unique(strata[shuffled], return_inverse=True)[1]
    turns = np.empty(len(positions))
    for code, size in enumerate(np.bincount(codes)):
        ranks = np.arange(size)
        turns[codes == code] = np.where(
            ranks < _ROWS_OF_EVERY_CLASS, ranks - _ROWS_OF_EVERY_CLASS, ranks / size
        )
    return shuffled[np.argsort(turns, kind="stable")]
