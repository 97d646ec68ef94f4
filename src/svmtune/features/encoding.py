"""From a table's coded columns to the finite numbers that an SVM takes."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from svmtune.data.documents import values_of
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.features.columns import (
    CYCLES,
    OneHot,
    TimeFeatures,
    WordFeatures,
    gaps_may_tell,
    logarithm,
    unit_of_logarithm,
)
from svmtune.features.scaling import NUMERIC, Scaling
from svmtune.features.steps import Steps
from svmtune.kernels.points import Matrix, dense

# Above this, distances of their own for each fold would take gigabytes.
PER_FOLD_ENCODING_ROWS = 8000
_MOST_DENSE_FEATURES = 1024  # From categories and words.
# More numeric columns than these are pixels, counts or a spectrum, which must be treated alike.
_MOST_UNLIKE_COLUMNS = 100


@dataclass(frozen=True)
class TableEncoding:
    """The step that turns each kind of column into features.

    First come the numbers with their gaps filled, then indicators of gaps, times, categories and
    words. The features that the checks of the data dropped are left out, and their codes for
    missing values are gaps. Sparse rows stay sparse, and so are a great many categories or words.
    """

    numeric: tuple[int, ...]
    medians: tuple[float, ...]  # what fills a gap in each of `numeric`
    one_hot: tuple[OneHot, ...] = ()
    dropped: tuple[int, ...] = ()
    gap_codes: tuple[tuple[int, float], ...] = ()  # numeric features, each with a code
    gap_indicators: tuple[int, ...] = ()  # the numeric features that have one
    logarithms: tuple[tuple[int, float], ...] = ()  # numeric features, each with a unit
    times: tuple[TimeFeatures, ...] = ()
    words: tuple[WordFeatures, ...] = ()
    # Of the features before the categories. No later scaling could leave the words' weights alone.
    scaling: Scaling | None = None

    @classmethod
    def fit(
        cls, schema: Schema, X: Any, *, rescales: bool = False, targets: np.ndarray | None = None
    ) -> Self:
        """If it `rescales`, it does its part of `scale="auto"`. `targets` are a regression's."""
        values = _checked(X, schema.n_features, keeps_sparse=schema.sparse)
        others = {*schema.non_numeric, *schema.dropped}
        encoding = cls(
            numeric=tuple(feature for feature in range(schema.n_features) if feature not in others),
            medians=(),
            one_hot=tuple(
                OneHot.fit(feature, values[:, feature], is_two_valued=feature in schema.two_valued)
                for feature in sorted(schema.categories)
            ),
            dropped=schema.dropped,
            gap_codes=schema.gap_codes,
            times=tuple(
                TimeFeatures.fit(feature, values[:, feature], column)
                for feature, column in sorted(schema.times.items())
                if feature not in schema.dropped
            ),
            words=tuple(
                WordFeatures.fit(feature, values[:, feature], X.documents[feature])
                for feature in schema.free_text
            ),
        )
        numbers = encoding._numbers(values)
        encoding = encoding._with_gaps_of(numbers)
        if rescales:
            units = _units_of_logarithms(numbers, targets).items()
            encoding = replace(
                encoding, logarithms=tuple((encoding.numeric[k], u) for k, u in units)
            )
        if not encoding.n_features_out:  # Every category is rare, and no word comes twice.
            raise ValueError("No column has a value or a word that recurs, so none can be learned.")
        if rescales and encoding.words and encoding.n_measured:
            return replace(encoding, scaling=Scaling.fit(NUMERIC, encoding._measured(values)))
        return encoding

    def _with_gaps_of(self, numbers: Matrix) -> Self:
        """Fit the medians, and choose the indicators. Columns with the same gaps share one."""
        places = np.arange(len(self.numeric))
        if sparse.issparse(numbers):  # Only a code can be a gap in sparse rows.
            places = np.unique([place for place, _ in self.codes_by_place]).astype(int)
        medians, with_gaps = np.zeros(len(self.numeric)), dict[bytes, int]()
        for place in places.tolist():
            values = dense(numbers[:, [place]]).ravel()
            is_gap = np.isnan(values)
            halves = values[~is_gap] / 2  # so that the mean of the middle two cannot overflow
            medians[place] = 2 * np.median(halves, overwrite_input=True) if halves.size else 0
            if gaps_may_tell(is_gap):
                with_gaps.setdefault(np.packbits(is_gap).tobytes(), self.numeric[place])
        return replace(self, medians=tuple(medians.tolist()), gap_indicators=(*with_gaps.values(),))

    @property
    def n_features_in(self) -> int:
        return sum(map(len, (self.numeric, self.times, self.one_hot, self.words, self.dropped)))

    @property
    def n_features_out(self) -> int:
        return len(self.sources)

    @cached_property
    def sources(self) -> np.ndarray:
        others: list[TimeFeatures | OneHot | WordFeatures] = [
            *self.times,
            *self.one_hot,
            *self.words,
        ]
        widths = np.array([each.width for each in others], int)
        repeated = np.repeat([each.feature for each in others], widths)
        return np.concatenate([self.numeric, self.gap_indicators, repeated]).astype(int)

    def feature_names(self, schema: Schema, columns: list[str]) -> list[str]:
        """A name for each feature, given those of the `columns`."""
        names = [columns[feature] for feature in self.numeric]
        names += [f"{columns[feature]}_missing" for feature in self.gap_indicators]
        cycles = {period: name for name, period in CYCLES.items()}
        for time in self.times:
            parts = [f"{cycles.get(p, p)}_{wave}" for p in time.periods for wave in ("sin", "cos")]
            parts = ["position", *parts, *["missing"] * time.has_gap]
            names += [f"{columns[time.feature]}_{part}" for part in parts]
        for text in self.one_hot:
            parts = [schema.categories[text.feature][code] for code in text.codes]
            parts += [
                "nan"
            ] * text.has_gap  # As `OneHotEncoder` has it. "missing" may be a category.
            names += [f"{columns[text.feature]}_{part}" for part in parts]
        return names + [f"{columns[each.feature]}_{w}" for each in self.words for w in each.words]

    def place_of(self, feature: int) -> int:
        """A numeric feature's place among those."""
        return bisect_left(self.numeric, feature)

    @property
    def codes_by_place(self) -> list[tuple[int, float]]:
        return [(self.place_of(feature), code) for feature, code in self.gap_codes]

    @property
    def code_rows(self) -> np.ndarray:
        """(different codes, numeric features): each code where it marks a gap, or else NaN."""
        codes = sorted({code for _, code in self.gap_codes})
        rows = np.full((len(codes), len(self.numeric)), np.nan)
        for place, code in self.codes_by_place:
            rows[codes.index(code), place] = code
        return rows

    @property
    def n_measured(self) -> int:
        """The number of features before the categories."""
        return len(self.numeric) + len(self.gap_indicators) + sum(t.width for t in self.times)

    def __call__(self, X: Any) -> Matrix:
        # Sparse rows store no zeros, so they could not show a code of zero as a gap.
        is_plain = not (self.one_hot or self.times or self.logarithms or self.words)
        keeps_sparse = is_plain and all(code != 0 for _, code in self.gap_codes)
        values = _checked(X, self.n_features_in, keeps_sparse=keeps_sparse)
        if sparse.issparse(values):
            return self._of_sparse(values)
        measured = self._measured(values)
        if self.scaling:
            measured = self.scaling(measured)
        if not (self.one_hot or self.words):
            return measured
        rows, columns, width = [np.empty(0, int)], [np.empty(0, int)], 0
        for text in self.one_hot:
            own_rows, places = text.ones(values[:, text.feature])
            rows.append(own_rows)
            columns.append(width + places)
            width += text.width
        ones = np.concatenate(rows), np.concatenate(columns)
        words = [each(values[:, each.feature], X.documents[each.feature]) for each in self.words]
        if self.n_features_out - self.n_measured > _MOST_DENSE_FEATURES:
            indicators = sparse.csr_matrix((np.ones(len(ones[0])), ones), (len(values), width))
            return sparse.hstack([sparse.csr_matrix(measured), indicators, *words], "csr")
        encoded, start = np.zeros((len(values), self.n_features_out)), self.n_measured
        encoded[:, :start] = measured
        encoded[ones[0], start + ones[1]] = 1
        if words:
            encoded[:, start + width :] = sparse.hstack(words).toarray()
        return encoded

    def _numbers(self, values: Matrix) -> Matrix:
        """A copy of the numeric columns, with NaN for the codes."""
        is_all = len(self.numeric) == values.shape[1]
        numbers = values.copy() if is_all else values[:, np.array(self.numeric, int)]
        if sparse.issparse(numbers):
            numbers.sum_duplicates()
        for place, code in self.codes_by_place:
            if sparse.issparse(numbers):
                numbers.data[(numbers.indices == place) & (numbers.data == code)] = np.nan
            else:
                numbers[numbers[:, place] == code, place] = np.nan
        return numbers

    def _measured(self, values: np.ndarray) -> np.ndarray:
        numbers = self._numbers(values)
        is_gap = np.isnan(numbers)
        np.copyto(numbers, self.medians, where=is_gap)
        for feature, unit in self.logarithms:
            place = self.place_of(feature)
            numbers[:, place] = logarithm(numbers[:, place], unit)
        if not (self.gap_indicators or self.times):
            return np.ascontiguousarray(numbers)
        indicators = is_gap[:, [*map(self.place_of, self.gap_indicators)]]
        times = [time(values[:, time.feature]) for time in self.times]
        return np.ascontiguousarray(np.hstack([numbers, indicators, *times]))

    def _of_sparse(self, values: Matrix) -> Matrix:
        numbers = self._numbers(values)
        indicators = np.isnan(numbers[:, [*map(self.place_of, self.gap_indicators)]].toarray())
        if (is_gap := np.isnan(numbers.data)).any():
            numbers.data[is_gap] = np.array(self.medians)[numbers.indices[is_gap]]
        if not self.gap_indicators:
            return numbers
        return sparse.hstack([numbers, sparse.csr_matrix(indicators, dtype=float)], "csr")


@dataclass(frozen=True)
class TablePreprocessor:
    """A search's preprocessor for a table. The fields are explained at `TableEncoding.fit`."""

    rescales: bool
    is_regression: bool

    parameters = ()

    def encoding(self, samples: Samples) -> TableEncoding:
        targets = samples.y if self.is_regression else None
        return TableEncoding.fit(samples.schema, samples.X, rescales=self.rescales, targets=targets)

    def fit(self, samples: Samples, params: object) -> tuple[Matrix, Steps]:
        encoding = self.encoding(samples)
        return encoding(samples.X), (encoding,)


def needs_encoding(schema: Schema, X: Any) -> bool:
    """Whether a table has anything but numbers without gaps."""
    if schema.images:
        return False
    if schema.gap_codes or schema.non_numeric - {*schema.dropped}:
        return True
    if sparse.issparse(X):
        return bool(np.isnan(X.data).any())
    return bool(np.delete(np.isnan(X).any(axis=0), np.array(schema.dropped, int)).any())


def _units_of_logarithms(numbers: Matrix, targets: np.ndarray | None) -> dict[int, float]:
    if sparse.issparse(numbers) or numbers.shape[1] > _MOST_UNLIKE_COLUMNS:
        return {}
    units = (unit_of_logarithm(values, targets) for values in numbers.T)
    return {place: unit for place, unit in enumerate(units) if unit}


def _checked(X: Any, n_features: int, keeps_sparse: bool) -> Matrix:
    if sparse.issparse(X) and keeps_sparse:
        X = sparse.csr_matrix(X, dtype=np.float64)
    else:
        X = np.asarray(dense(values_of(X)), np.float64)
    if X.ndim != 2 or X.shape[1] != n_features:
        raise ValueError(f"X must have {n_features} columns, but its shape is {X.shape}.")
    if np.isinf(X.data if sparse.issparse(X) else X).any():
        raise ValueError("X holds an infinite value.")
    return X
