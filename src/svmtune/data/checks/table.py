"""The rows under check, a sample of them, and how messages name their parts."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from svmtune.data.categories import MOST_SORTED
from svmtune.data.folded import FoldedSamples
from svmtune.data.schema import Schema
from svmtune.data.table import Kind
from svmtune.kernels.points import Matrix, dense

LEAST_ROWS = 20  # In fewer, any pattern may be chance.
CELLS_AT_ONCE = 1 << 17
_SAMPLED_ROWS, _MOST_COLUMNS, _VERY_WIDE = 300, 48, 1000
ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key)\.?)|.*[a-z](Id|ID)"
    r"|(?i:(patient|subject|participant|user|customer|speaker|session)([\W_]?(id|no|nr|number))?)"
)
USUAL_CODES = np.array(
    [
        sign * code
        for nines in (10**digits - 1 for digits in range(2, 11))
        for code in (nines, nines - 1, nines - 2, nines + 0.9, nines + 0.99, nines + 0.25)
        for sign in (1, -1)
    ]
    + [-9, -888, -8888, -32768, 32767, 65535, -(2**31), 2**31 - 1]
)
TIME_NAME = re.compile(r"(?i)(.*[\W_])?(t|year|month|week|day|date|(date)?time(stamp)?|period)")


class CheckedTable:
    """The rows that count. A "place" is an index into `columns`, and -1 is the first target."""

    def __init__(
        self,
        X: Matrix | None,
        schema: Schema,
        data: FoldedSamples,
        hidden: Collection[int] = (),
        y: np.ndarray | None = None,
    ) -> None:
        """`X` has all the user's rows, unscaled, with text as codes and gaps as NaN.

        If it is None, as it must be for a precomputed kernel, only the target is checked. The
        `hidden` columns are never looked at. `y` has all the user's targets.
        """
        self._given, self.schema, self.data = X, schema, data
        self._given_y = y
        self._hidden = np.array(sorted(hidden), int)
        X = np.empty((len(data), 0)) if X is None else X
        self.X: Matrix = X if X.shape[0] == len(data) else X[data.rows]
        self.is_file = data.samples.origin == "file"
        self.has_options = bool(self.is_file and schema.target)  # Not for LIBSVM text.
        self.is_one_class = data.kind.task == "one-class"
        self.targets = data.samples.y.reshape(len(data), -1)
        is_regression = data.kind.task == "regression"
        self.n_measured_targets = self.targets.shape[1] * is_regression
        distinct, self.y, counts = np.unique(
            self.targets[:, 0], return_inverse=True, return_counts=True
        )
        self.labels = None if is_regression else distinct
        # Ranks, so that no outlier decides how well a column tells a regression target.
        self.ranks = ((counts.cumsum() - counts / 2) / len(data))[self.y]
        self.shuffled = np.random.default_rng(0).permutation(len(data))
        # Enough to hold some 50 pairs of rows, even if each value of a column comes only twice.
        self.sampled = self.shuffled[: max(_SAMPLED_ROWS, int(10 * np.sqrt(len(data))))]

    def __len__(self) -> int:
        return len(self.data)

    def without_rows(self, rows: Collection[int]) -> Self:
        """Leave out some rows, which are numbered as in the user's data."""
        if not (is_out := np.isin(self.data.rows, [*rows])).any():
            return self
        data = self.data.subset(np.flatnonzero(~is_out))
        return type(self)(self._given, self.schema, data, self._hidden.tolist())

    def without_columns(self, columns: Collection[int]) -> Self:
        return type(self)(self._given, self.schema, self.data, columns)

    def features(self, rows: np.ndarray | slice) -> Matrix:
        """Some rows in full, with zeros in the hidden columns."""
        X = self.X[rows]
        if not len(self._hidden):
            return X
        X = X.copy()
        if sparse.issparse(X):
            X.data[np.isin(X.indices, self._hidden)] = 0
        else:
            X[:, self._hidden] = 0
        return X

    def for_all_rows(self, values: np.ndarray) -> np.ndarray:
        """The rows' values by their numbers in the user's data. Rows that do not count get -1."""
        assert self._given is not None
        spread = np.full(self._given.shape[0], -1, values.dtype)
        spread[self.data.rows] = values
        return spread

    @cached_property
    def columns(self) -> np.ndarray:
        """The columns to look at: all of them, or of a wide table the likeliest."""
        X, width = self.X, 0 if self.schema.images else self.X.shape[1]
        if width <= _MOST_COLUMNS:
            return np.setdiff1d(np.arange(width), self._hidden)
        rows = self.sampled[: max(2 * LEAST_ROWS, CELLS_AT_ONCE // width)]
        if sparse.issparse(X):
            some = X[rows := self.sampled]
            used, places = np.unique(some.indices, return_inverse=True)
            some = sparse.csr_matrix((some.data, places, some.indptr), (len(rows), len(used)))
            large = np.flatnonzero((X.data <= -9) | (X.data >= 97))
            coded = np.unique(X.indices[large[np.isin(X.data[large], USUAL_CODES)]])
            squares, in_order = np.bincount(places, some.data**2, len(used)), used[:0]
        else:
            used, some = np.arange(width), X[rows]
            ends = np.array(
                [f.reduce(some if width > _VERY_WIDE else X) for f in (np.fmin, np.fmax)]
            )
            some -= ends[0]
            some[np.isnan(some)] = 0
            coded = np.flatnonzero(np.abs(ends).max(axis=0) >= 9)
            coded = coded[np.isin(ends[:, coded], USUAL_CODES).any(axis=0)]
            squares = np.einsum("ij,ij->j", some, some)
            steps = np.diff(X[:: len(X) // 16 + 1], axis=0)
            in_order = np.flatnonzero((steps > 0).all(axis=0) | (steps < 0).all(axis=0))
        # The share of each column's variance that lies between classes, or bands of the target.
        bands = (self.ranks[rows] * 8).astype(int) if self.labels is None else self.y[rows]
        _, bands, sizes = np.unique(bands, return_inverse=True, return_counts=True)
        sums = dense(sparse.csr_matrix((np.ones(len(rows)), (bands, np.arange(len(rows))))) @ some)
        offset = sums.sum(axis=0) ** 2 / len(rows)
        shares = np.nan_to_num(((1 / sizes) @ sums**2 - offset) / (squares - offset))
        telling = used[np.argpartition(-shares, 15)[:16]] if len(used) > 16 else used
        names = self.names if width <= _VERY_WIDE else ()
        named = [column for column, name in enumerate(names) if ID_NAME.fullmatch(name)]
        edges = [*range(4), *range(width - 4, width)]
        parts = (telling, coded, named, sorted(self.schema.non_numeric), in_order[:4], edges)
        return np.setdiff1d(
            [column for part in parts for column in part[:_VERY_WIDE]], self._hidden
        )

    @cached_property
    def values(self) -> Matrix:
        """Those columns, in a form from which one is quick to take."""
        return self.X[:, self.columns].tocsc() if sparse.issparse(self.X) else self.X

    @cached_property
    def sample(self) -> np.ndarray:
        """(columns, sampled rows)"""
        return self.block(self.sampled).T.copy()

    def block(self, rows: np.ndarray) -> np.ndarray:
        if sparse.issparse(self.X):
            return self.values[rows].toarray()
        block = self.X[np.ix_(rows, self.columns)]
        block[:, self._is_in_row_order] = _scrambled(block[:, self._is_in_row_order])
        return block

    def column(self, place: int) -> np.ndarray:
        """All the values of `columns[place]`, or of a target for a negative place."""
        if place < 0:
            return self.targets[:, -1 - place]
        if sparse.issparse(self.X):
            return self.values[:, [place]].toarray().ravel()
        values = self.X[:, self.columns[place]]
        return _scrambled(values) if self._is_in_row_order[place] else values

    @cached_property
    def _is_in_row_order(self) -> np.ndarray:
        """Whether each column's codes rise with their first rows, which says nothing of it."""
        many = (f for f, names in self.schema.categories.items() if len(names) > MOST_SORTED)
        return np.isin(self.columns, [*self.schema.free_text, *many])

    @property
    def n_rows_given(self) -> int:
        """The number of rows in `given_column`, or 0 if they are not known."""
        return 0 if self._given is None or self._given_y is None else len(self._given_y)

    def given_column(self, place: int) -> np.ndarray:
        """Like `column`, but with the rows that do not count, such as those of weight 0."""
        assert self._given is not None
        assert self._given_y is not None
        if place < 0:
            return self._given_y.reshape(self.n_rows_given, -1)[:, -1 - place]
        return dense(self._given[:, [self.columns[place]]]).ravel()

    @cached_property
    def is_text(self) -> np.ndarray:
        """Whether each column is anything but numbers."""
        return np.isin(self.columns, [*self.schema.non_numeric])

    def kind(self, place: int) -> Kind:
        return self.schema.kind_of(int(self.columns[place]))

    @cached_property
    def names(self) -> list[str]:
        names = self.schema.names or getattr(self.data.samples.frame, "columns", ())
        return list(names) if all(isinstance(name, str) for name in names) else []

    def name(self, place: int) -> str | int:
        return self.column_name(int(self.columns[place]))

    def column_name(self, column: int) -> str | int:
        schema = self.schema
        if self.names:
            return self.names[column]
        if not self.is_file:
            return column
        first = schema.first_index
        return schema.feature_name(column) if first is None else column + first

    def numbers(self, rows: np.ndarray) -> list[int]:
        """The first few rows as the user counts them: from 1 in a file, and from 0 in Python."""
        return (self.data.rows[rows[:5]] + self.is_file).tolist()

    def shown_rows(self, rows: np.ndarray) -> str:
        more = f" and {len(rows) - 5:,} more" * (len(rows) > 5)
        words = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, self.numbers(rows)))}{more}"
        return "data " * self.is_file + words

    def groups_per_class(self, keys: np.ndarray) -> np.ndarray:
        """The number of different keys in each class. A regression counts as one class."""
        classes = np.zeros(len(self), int) if self.labels is None else self.y
        return np.bincount(np.unique(classes * len(self) + keys) // len(self))

    def losses(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How much the target differs in some pairs of rows."""
        if self.labels is None:
            return (self.ranks[first] - self.ranks[second]) ** 2
        return (self.y[first] != self.y[second]).astype(float)

    def target_follows(self, order: np.ndarray) -> bool:
        """Whether neighbours in an order of rows are more alike in their target than by chance."""
        if self.labels is None:
            chance = 2 * self.ranks[order].var()
        else:
            chance = 1 - ((np.bincount(self.y[order]) / len(order)) ** 2).sum()
        return is_serial(self.losses(order[1:], order[:-1]).mean() / chance, len(order))


def _scrambled(codes: np.ndarray) -> np.ndarray:
    """Other codes, one for each, in no order. The factor is odd, and the golden share of 2**26."""
    return codes * 41_475_559 % 2**26


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Ranks between 0 and 1. Equal values share theirs, and gaps come last."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[codes]


def roughness(values: np.ndarray) -> float:
    """Von Neumann's ratio of the ranks, halved: 1 in a random order, near 0 for a smooth series."""
    ranks = ranks_of(values)
    return float((np.diff(ranks) ** 2).mean() / (2 * ranks.var()))


def is_serial(roughness: float, n_rows: int) -> bool:
    """Whether a roughness is four standard errors below chance, and far enough to matter."""
    return bool(roughness < 1 - max(4 / np.sqrt(n_rows), 0.1))
