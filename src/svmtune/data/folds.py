"""Folds: which rows train and which are held out."""

import heapq
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from svmtune.data.samples import Samples
from svmtune.messages import option
from svmtune.svm.formulation import Classification

Split = tuple[
    np.ndarray, np.ndarray
]  # The positions of the training rows and of the held-out ones.

LEAVE_ONE_OUT = "leave-one-out"
_MOST_FOLDS = 2000
DEFAULT_FOLDS = 5


class Splitter(Protocol):
    """Draws folds on any subset of the user's rows."""

    @property
    def can_reshuffle(self) -> bool: ...

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are in some split."""

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        """Splits of some of the rows, as positions in `rows`. A repeat may shuffle them anew."""


@dataclass(frozen=True)
class KFolds:
    """scikit-learn's K-fold splitters: stratified by `classes`, and keeping `groups` whole."""

    n_folds: int
    classes: np.ndarray | None
    groups: np.ndarray | None
    seed: int
    shuffles_first: bool  # Repeats of the folds are always shuffled.
    can_reshuffle = True

    @property
    def name(self) -> str:
        """That of scikit-learn's class."""
        kinds = "Stratified" * (self.classes is not None) + "Group" * (self.groups is not None)
        return f"{kinds}KFold"

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        classes = (
            None if self.classes is None else np.unique(self.classes[rows], return_inverse=True)[1]
        )
        groups = None if self.groups is None else self.groups[rows]
        seed = (self.seed + repeat) % 2**32 if repeat or self.shuffles_first else None
        if groups is not None and (count := len(np.unique(groups))) < self.n_folds:
            raise ValueError(f"There are only {count} groups, too few for {self.n_folds} folds.")
        if groups is None and seed is not None:
            return shuffled_splits(len(rows), classes, self.n_folds, seed)
        from sklearn import model_selection

        splitter = getattr(model_selection, self.name)(
            self.n_folds, shuffle=seed is not None, random_state=seed
        )
        return [*splitter.split(rows, classes, groups)]


def shuffled_splits(
    n_rows: int, classes: np.ndarray | None, n_folds: int, seed: int
) -> list[Split]:
    """The folds of `KFold` or `StratifiedKFold` with `shuffle=True, random_state=seed`.

    Importing scikit-learn takes longer than tuning a small file, so the command does without it.
    """
    random = np.random.RandomState(seed)
    dealt, fold_of = np.arange(n_rows) % n_folds, np.empty(n_rows, int)
    if classes is None:
        fold_of[random.permutation(n_rows)] = np.sort(dealt)
    else:
        formulation = Classification.of(classes)
        hands = np.split(dealt, formulation.starts[1:-1])
        fold_of[formulation.order] = np.concatenate([random.permutation(np.sort(h)) for h in hands])
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]


@dataclass(frozen=True)
class DealtGroups:
    """Shuffled folds that keep `groups` whole, and `classes` roughly in proportion.

    The checks find groups by the hundred thousand, for which `StratifiedGroupKFold` is too slow.
    """

    n_folds: int  # Fewer groups than this get a fold each.
    classes: np.ndarray | None
    groups: np.ndarray
    seed: int
    can_reshuffle = True

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        _, firsts, codes, sizes = np.unique(
            self.groups[rows], return_index=True, return_inverse=True, return_counts=True
        )
        if (n_folds := min(self.n_folds, len(sizes))) < 2:
            raise ValueError("The rows are all of one group, which no fold may split.")
        classes = np.zeros(len(sizes)) if self.classes is None else self.classes[rows[firsts]]
        # Large groups go first, so that the small ones can even out the folds.
        random = np.random.default_rng([self.seed, repeat])
        order = np.argsort(-sizes * random.uniform(1, 2, len(sizes)))
        fold_of, totals = np.empty(len(sizes), int), [0] * n_folds
        for label in np.unique(classes):
            members = order[classes[order] == label]
            # Each goes to the fold with the fewest rows of its class, and then of all classes.
            loads, dealt = sorted((0, total, fold) for fold, total in enumerate(totals)), []
            for size in sizes[members].tolist():
                own, total, fold = loads[0]
                heapq.heapreplace(loads, (own + size, total + size, fold))
                totals[fold] += size
                dealt.append(fold)
            fold_of[members] = dealt
        sides = (fold_of[codes] == fold for fold in range(n_folds))
        return [(np.flatnonzero(~is_out), np.flatnonzero(is_out)) for is_out in sides]


@dataclass(frozen=True)
class TimeFolds:
    """The folds of `TimeSeriesSplit` in the order of `times`, with equal times kept together.

    So there are fewer folds if there are too few different times.
    """

    n_folds: int
    times: np.ndarray
    can_reshuffle = False

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        times = self.times[rows]
        distinct, counts = np.unique(times, return_counts=True)
        if len(distinct) < 2:
            raise ValueError("The rows all have the same time, so none is later than another.")
        # Each fold begins at the change of time that is nearest to where it would without ties.
        changes = counts.cumsum()[:-1]
        wanted = len(rows) - max(len(rows) // (self.n_folds + 1), 1) * np.arange(
            1, self.n_folds + 1
        )
        nearest = np.searchsorted((changes[1:] + changes[:-1]) / 2, wanted)
        starts = [*distinct[1:][np.unique(nearest)], np.inf]
        return [
            (np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
            for start, end in pairwise(starts)
        ]


@dataclass(frozen=True)
class LeaveOneOut:
    """A fold for each group, or for each row if there are no groups."""

    groups: np.ndarray | None
    can_reshuffle = False

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        groups = rows if self.groups is None else self.groups[rows]
        if not 2 <= len(distinct := np.unique(groups)) <= _MOST_FOLDS:
            unit = "rows" if self.groups is None else "groups"
            raise ValueError(
                f"Leaving one out takes 2 to {_MOST_FOLDS:,} {unit}, not {len(distinct):,}. Give "
                f"{option('cv')} a number of folds."
            )
        sides = (groups == each for each in distinct)
        return [(np.flatnonzero(~is_out), np.flatnonzero(is_out)) for is_out in sides]


class FixedSplits:
    """Splits that the user chose, which are never drawn again.

    On a subset of the rows, each split loses the other rows, and goes if that empties a side.
    """

    can_reshuffle = False

    def __init__(self, splits: Sequence[Split], n_rows: int, groups: np.ndarray | None) -> None:
        self._n_rows, self._splits = n_rows, []
        everything = np.arange(n_rows)
        for fold, (train, test) in enumerate(splits):
            try:
                train, test = everything[train], everything[test]
            except IndexError as error:
                raise ValueError(f"Fold {fold} does not list rows of the data: {error}.") from None
            if groups is not None and len(shared := np.intersect1d(groups[train], groups[test])):
                raise ValueError(
                    f"Fold {fold} has the group {shared.tolist()[0]!r} on both sides. With groups, "
                    "cv must be a number or a splitter that keeps them whole, such as GroupKFold."
                )
            self._splits.append((train, test))
        check_splits(self._splits)

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        return np.intersect1d(
            rows, np.concatenate([part for split in self._splits for part in split])
        )

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        place = np.full(self._n_rows, -1)
        place[rows] = np.arange(len(rows))
        moved = [(place[train], place[test]) for train, test in self._splits]
        cut = [(train[train >= 0], test[test >= 0]) for train, test in moved]
        if kept := [(train, test) for train, test in cut if len(train) and len(test)]:
            return kept
        raise ValueError(f"No fold has both its sides among the {len(rows):,} rows in use.")


def check_splits(splits: Sequence[Split]) -> None:
    if not splits:
        raise ValueError("cv gave no folds.")
    for fold, (train, test) in enumerate(splits):
        if len(train) == 0 or len(test) == 0:
            raise ValueError(f"Fold {fold} has no rows to train on or none to score.")


def is_leave_one_out(cv: Any) -> bool:
    return isinstance(cv, str) and cv == LEAVE_ONE_OUT


def choose_splitter(
    cv: Any, samples: Samples, strata: np.ndarray | None, *, shuffle: bool, seed: int
) -> Splitter:
    """The splitter that the option `cv` stands for. Folds keep the `strata` in proportion."""
    groups = samples.groups
    if is_leave_one_out(cv):
        if samples.times is not None:
            raise ValueError("Folds in the order of time cannot leave one row out.")
        return LeaveOneOut(groups)
    if cv is None or isinstance(cv, Integral):
        if (n_folds := DEFAULT_FOLDS if cv is None else int(cv)) < 2:
            raise ValueError(f"{option('cv')} needs at least 2 folds; got {cv}.")
        # With a fold for each group, stratifying could put two groups in one and none in another.
        has_fold_for_each_group = groups is not None and n_folds == len(np.unique(groups))
        if has_fold_for_each_group or (strata is not None and (strata == strata[0]).all()):
            strata = None
        return k_folds(n_folds, samples, strata, shuffle=shuffle, seed=seed)
    if samples.has_found_groups:  # They must not overrule a splitter of the user's.
        samples, groups = replace(samples, groups=None), None
    from sklearn.model_selection import check_cv  # Slow to import.

    splitter = check_cv(cv)
    if same := _as_k_folds(splitter, samples, strata):
        return same
    y = samples.y if strata is None else np.unique(strata, return_inverse=True)[1]
    with warnings.catch_warnings():
        # Splits that ignore the groups are refused below, which says more than this warning.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        splits = [*splitter.split(samples.X, y, groups)]
    return FixedSplits(splits, len(samples), groups)


def k_folds(
    n_folds: int, samples: Samples, strata: np.ndarray | None, *, shuffle: bool, seed: int
) -> Splitter:
    """A number of folds, which keep to any groups and to what the checks of the data decided."""
    if samples.times is not None:
        return TimeFolds(n_folds, samples.times)
    if samples.groups is not None and samples.has_found_groups:
        return DealtGroups(n_folds, strata, samples.groups, seed)
    shuffles = shuffle or samples.fold_rule == "shuffled"
    return KFolds(n_folds, strata, samples.groups, seed, shuffles_first=shuffles)


def _as_k_folds(splitter: Any, samples: Samples, strata: np.ndarray | None) -> KFolds | None:
    """Our own splitter, if it draws the very folds that a shuffled one of scikit-learn's does.

    A formula search can then shuffle them again, as it does when `cv` is a number.
    """
    seed, kind = getattr(splitter, "random_state", None), type(splitter)
    is_seeded = getattr(splitter, "shuffle", False) and isinstance(seed, int)
    if not (is_seeded and kind.__module__.startswith("sklearn.")):
        return None
    own = KFolds(
        splitter.n_splits, strata, samples.groups, splitter.random_state, shuffles_first=True
    )
    has_every_row = len(samples.counted_rows) == len(samples)
    return own if own.name == kind.__name__ and has_every_row else None


@dataclass(frozen=True)
class WithOutliers:
    """The folds of the real rows, each of which also holds out its share of synthetic outliers."""

    real: Splitter
    first_outlier: int  # The number of its row.
    can_reshuffle = False

    def rows_in_use(self, rows: np.ndarray) -> np.ndarray:
        is_real = rows < self.first_outlier
        return np.r_[self.real.rows_in_use(rows[is_real]), rows[~is_real]]

    def splits(self, rows: np.ndarray, repeat: int = 0) -> list[Split]:
        n_real = int(np.searchsorted(rows, self.first_outlier))
        n_outliers = len(rows) - n_real
        return [
            (train, np.r_[test, n_real + np.unique(test * n_outliers // n_real)])
            for train, test in self.real.splits(rows[:n_real], repeat)
        ]
