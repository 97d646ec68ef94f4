"""The features that one column of a table gives, if it is more than a number."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.data.documents import Documents
from svmtune.data.time_columns import Spans, TimeColumn, are_within
from svmtune.messages import warn

_FEW_CATEGORIES, _LEAST_CATEGORY_ROWS = 20, 3
_LEAST_GAPS = 3
_LEAST_WORD_ROWS, _MOST_WORDS = 2, 50_000
_DAY = 86_400.0
CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}  # In seconds.
_NEVER = 1e300  # The span of a single time, beside which no other time counts as different.
_LEAST_TURN, _LEAST_PHASES = 0.75, 3
_SAMPLED_ROWS, _LEAST_AMOUNTS, _LONG_TAIL = 5000, 20, 10


def gaps_may_tell(is_gap: np.ndarray) -> bool:
    """Whether there are enough rows with a gap, and without, to learn what a gap says."""
    return bool(_LEAST_GAPS <= np.count_nonzero(is_gap) <= len(is_gap) - _LEAST_GAPS)


@dataclass(frozen=True)
class OneHot:
    """A category's indicators: one for each of `codes`, then one for gaps if `has_gap`.

    The other categories are pooled: their rows have none of the indicators, like those of a
    category that training never saw.
    """

    feature: int
    codes: tuple[int, ...]  # increasing
    has_gap: bool

    @classmethod
    def fit(cls, feature: int, codes: np.ndarray, *, is_two_valued: bool) -> Self:
        counts = np.bincount(codes[codes >= 0].astype(np.intp))
        kept = np.flatnonzero(counts)
        if is_two_valued:
            kept = kept[-1:]
        elif len(kept) > _FEW_CATEGORIES:
            kept = np.flatnonzero(counts >= _LEAST_CATEGORY_ROWS)
        return cls(feature, tuple(kept.tolist()), has_gap=bool(np.isnan(codes).any()))

    @property
    def width(self) -> int:
        return len(self.codes) + self.has_gap

    @cached_property
    def _values(self) -> np.ndarray:
        return np.array([*self.codes, np.inf])

    def ones(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have an indicator, and which it is."""
        is_gap = np.isnan(codes)
        places = np.searchsorted(self._values[:-1], codes)
        rows = np.flatnonzero((self._values[places] == codes) | (is_gap & self.has_gap))
        return rows, places[rows]


@dataclass(frozen=True)
class TimeFeatures:
    """A time's position from 0 to 1, a sine and a cosine for each cycle, and any gap's indicator.

    A gap has the middle position, and lies at the centre of each cycle's circle.
    """

    feature: int
    first: float  # In seconds, as all of these are.
    span: float
    periods: tuple[float, ...]
    # A later date has the position of the last one in training. Otherwise it would move ever
    # further from all the training rows, until the kernel vanished.
    is_clipped: bool
    has_gap: bool
    no_dates: Spans  # Gaps too. The readers see to that, but an export has no reader.

    @classmethod
    def fit(cls, feature: int, seconds: np.ndarray, column: TimeColumn) -> Self:
        """Keep the cycles that the times go round, in steps that are fine enough to show them."""
        is_gap = np.isnan(seconds)
        times = np.unique(seconds[~is_gap]) if not is_gap.all() else np.zeros(1)
        span, step = float(times[-1] - times[0]), np.diff(times).min(initial=np.inf)
        periods = [p for p in CYCLES.values() if step * _LEAST_PHASES <= p <= span / _LEAST_TURN]
        if column.is_clock and not 0 <= times[0] <= times[-1] <= _DAY:  # A duration has no cycles.
            periods = []
        return cls(
            feature,
            first=float(times[0]),
            span=span or _NEVER,
            periods=tuple(periods),
            is_clipped=not column.is_clock,
            has_gap=gaps_may_tell(is_gap),
            no_dates=column.no_dates,
        )

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.periods) + self.has_gap

    @property
    def waves(self) -> tuple[np.ndarray, np.ndarray]:
        """The frequency and the phase of each sine, since a cosine is one too."""
        frequencies = 2 * np.pi / np.array(self.periods, float).repeat(2)
        return frequencies, np.tile([0, np.pi / 2], len(self.periods))

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        is_gap = (np.isnan(seconds) | are_within(seconds, self.no_dates))[:, None]
        frequencies, phases = self.waves
        position = (seconds[:, None] - self.first) / self.span
        parts = [
            np.where(is_gap, 0.5, position.clip(0, 1) if self.is_clipped else position),
            np.where(is_gap, 0, np.sin(seconds[:, None] * frequencies + phases)),
        ]
        return np.hstack(parts + [is_gap] * self.has_gap)


@dataclass(frozen=True)
class WordFeatures:
    """TF-IDF, as `TfidfVectorizer(sublinear_tf=True, min_df=2)` weights and normalises it."""

    feature: int
    words: tuple[str, ...]
    idf: np.ndarray

    @classmethod
    def fit(cls, feature: int, codes: np.ndarray, documents: Documents) -> Self:
        numbers, counts = documents.word_counts
        n_rows = _counts_by_row(counts, codes).getnnz(axis=0)
        # Sorted, so that the order of the rows does not matter.
        found = sorted(word for word, k in numbers.items() if n_rows[k] >= _LEAST_WORD_ROWS)
        words = sorted(sorted(found, key=lambda word: -n_rows[numbers[word]])[:_MOST_WORDS])
        n_rows = n_rows[[numbers[word] for word in words]]
        return cls(feature, tuple(words), idf=1 + np.log((1 + len(codes)) / (1 + n_rows)))

    @property
    def width(self) -> int:
        return len(self.words)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def __call__(self, codes: np.ndarray, documents: Documents) -> csr_matrix:
        numbers, counts = documents.word_counts
        if documents.origin and numbers and self._places.keys().isdisjoint(numbers):
            warn(documents.origin, "the model knows none of its words. Is it the right column?")
        found = _counts_by_row(counts, codes).tocoo()
        places = np.array([self._places.get(word, -1) for word in numbers], int)[found.col]
        rows, columns, counts = (part[places >= 0] for part in (found.row, places, found.data))
        weights = (1 + np.log(counts)) * self.idf[columns]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        return csr_matrix((weights, (rows, columns)), (len(codes), self.width))


def _counts_by_row(counts: csr_matrix, codes: np.ndarray) -> csr_matrix:
    """Each row's counts of words. A gap has no words."""
    rows = np.flatnonzero(~np.isnan(codes))
    picks = (np.ones(len(rows)), (rows, codes[rows].astype(np.intp)))
    return csr_matrix(picks, (len(codes), counts.shape[0])) @ counts


def logarithm(values: np.ndarray, unit: float | np.ndarray) -> np.ndarray:
    """A logarithm for values far above `unit`, which also takes zero and negative ones."""
    return np.sign(values) * np.log1p(np.abs(values) / unit)


def unit_of_logarithm(values: np.ndarray, targets: np.ndarray | None) -> float | None:
    """The `unit` for a column with so long a tail that scaling would squeeze most rows together.

    None if it has no such tail, or if regression's `targets` follow the values as they are.
    """
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    sizes = np.sort(np.abs(values := values[rows]))
    sizes = sizes[sizes > 0]
    if np.count_nonzero(np.diff(sizes)) < _LEAST_AMOUNTS:
        return None
    unit, median, tail = (
        float(sizes[int(share * (len(sizes) - 2))]) for share in (0.05, 0.5, 0.99)
    )
    if tail < _LONG_TAIL * median:
        return None
    if targets is None:
        return unit
    y = targets.reshape(len(targets), -1)[rows]
    with np.errstate(all="ignore"):
        fits = np.corrcoef([values, logarithm(values, unit), *y.T])[:2, 2:] ** 2
    # Chance alone gives a squared correlation of one over the number of rows.
    return None if np.nansum(fits[0] - fits[1]) > 4 / len(rows) else unit
