"""Finds near copies: rows with the same target that lie far closer together than chance allows.

In data of `d` dimensions, the chance that one neighbour is `t` times as far as the next is at most
`t**d`. A few probe rows are compared with all rows to see whether many have such a gap. Only then
are all the rows linked to their copies, in the leaves of a few random trees. So the cost grows
with the number of rows, and not with its square.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmtune.data.checks.changes import connected, representatives
from svmtune.data.checks.table import CELLS_AT_ONCE, CheckedTable
from svmtune.kernels.points import dense
from svmtune.kernels.storage import runs

_PROBES, _LEAST_PROBES_WITH_COPIES, _MOST_COPIES = 100, 6, 50
_WIDEST_RATIO, _CHANCE = 0.3, 0.002
_LEAST_SHARE, _LEAST_ORIGINALS = 0.1, 20
_SAME_TARGET = 0.03  # Of the loss that chance gives.
_SKETCH_WIDTH, _MOST_DENSE_COLUMNS = 32, 1000
_TEXT_POINTS, _TEXT_WIDTH = 1009, 8
_TREES, _LEAF_ROWS, _ROWS_AT_ONCE = 4, 256, 2048
_ODD = np.uint64(0x9E3779B97F4A7C15)


def near_copy_keys(table: CheckedTable, equals: np.ndarray) -> np.ndarray | None:
    """A key for each row, which its near copies share; or None if too few rows have any.

    `equals` gives the first row with the same features as each. Only those firsts are compared.
    """
    rows = np.flatnonzero(equals == np.arange(len(table)))
    if len(rows) < 3 * _LEAST_ORIGINALS:
        return None
    sketch = _Sketch(table)
    if (radius := _radius_of_copies(table, sketch, rows)) is None:
        return None
    first, second = np.hstack([*_close_pairs(sketch(rows), radius)])
    keys = connected(len(table), rows[first], rows[second])
    # In a crowded region, chains of close rows are no copies of one another.
    sizes = np.bincount(keys[rows])[keys[equals]]
    is_copy = (sizes > 1) & (sizes <= 2 * _MOST_COPIES)
    own = np.arange(len(table))
    keys = representatives(np.where(is_copy, keys[equals], -1 - own))
    if is_copy.mean() < _LEAST_SHARE:
        return None
    # Rows that are merely alike, as in a batch of similar jobs, at times differ in their target.
    copies = np.flatnonzero(keys != own)
    chance = table.losses(own, table.shuffled).mean()
    if table.losses(copies, keys[copies]).mean() > _SAME_TARGET * chance:
        return None
    # A class that is a few tight clusters has those by nature, and new rows will fall into them.
    counts = table.groups_per_class(keys)
    if counts.sum() < max(_LEAST_ORIGINALS, 5 * len(counts)):
        return None
    return keys


class _Sketch:
    """Maps rows to a few coordinates that roughly keep their standardised distances."""

    def __init__(self, table: CheckedTable) -> None:
        self._table, (n_rows, width) = table, table.X.shape
        self._is_hashed = sparse.issparse(table.X) and width > _MOST_DENSE_COLUMNS
        cells_a_row = table.X.size // n_rows + 1 if self._is_hashed else width
        self._rows_at_once = int(np.clip(CELLS_AT_ONCE // cells_a_row, 8, _ROWS_AT_ONCE))
        if self._is_hashed:
            return
        some = self._numbers(table.sampled[: max(self._rows_at_once, 32)])
        counts = np.isfinite(some).sum(axis=0).clip(1)
        self._centre = np.nansum(some, axis=0) / counts
        spreads = np.sqrt(np.nansum((some - self._centre) ** 2, axis=0) / counts)
        # Standardising would blow up a column that holds nothing but the copies' noise.
        floor = 0.1 * np.median(spreads[spreads > 0]) if (spreads > 0).any() else 1.0
        self._spreads, self._mixing = spreads.clip(floor), None
        self._directions = np.random.default_rng(0).normal(0, 0.35, (_TEXT_POINTS, _TEXT_WIDTH))
        if width > _SKETCH_WIDTH:
            buckets, signs = _buckets(np.arange(width))
            self._mixing = sparse.csr_matrix(
                (signs, buckets, np.arange(width + 1)), (width, _SKETCH_WIDTH), dtype=float
            )

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.vstack([self._of(rows[run]) for run in runs(0, len(rows), self._rows_at_once)])

    def _of(self, rows: np.ndarray) -> np.ndarray:
        if self._is_hashed:
            X = self._table.features(rows)
            buckets, signs = _buckets(X.indices)
            return sparse.csr_matrix(
                (X.data * signs, buckets, X.indptr), (len(rows), _SKETCH_WIDTH)
            ).toarray()
        X, text = self._numbers(rows), np.array([*self._table.schema.non_numeric], int)
        points = (X - self._centre) / self._spreads
        points[~np.isfinite(points)] = 0
        points[:, text] = 0
        points = points if self._mixing is None else points @ self._mixing
        if not len(text):
            return points
        # Each category is a point of its own, since neighbouring codes are not alike.
        keys = (np.nan_to_num(X[:, text], nan=-1).astype(int) + 1) * X.shape[1] + text
        directions = self._directions[keys % len(self._directions)]
        return np.hstack([points, directions.sum(axis=1)])

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(dense(self._table.features(rows)), float)


def _buckets(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coordinate that each column is added to, and its sign: a count sketch."""
    bits = (columns.astype(np.uint64) + np.uint64(1)) * _ODD
    bits = (((bits ^ (bits >> np.uint64(32))) * _ODD) >> np.uint64(40)).astype(np.int32)
    return (bits >> 1) % _SKETCH_WIDTH, 1 - 2 * (bits & 1)


def _radius_of_copies(table: CheckedTable, sketch: _Sketch, rows: np.ndarray) -> float | None:
    """A distance between that of copies and that of other neighbours, if the probes have copies."""
    probes = np.random.default_rng(0).choice(rows, min(_PROBES, len(rows)), replace=False)
    most = min(_MOST_COPIES, len(rows) // 10)
    distances, neighbours = _nearest(sketch, probes, rows, count=2 * most + 1)
    ratios = distances[:, :most] / distances[:, 1 : most + 1]
    n_copies, each = np.nan_to_num(ratios, nan=1).argmin(axis=1) + 1, np.arange(len(probes))
    inner, outer = distances[each, n_copies - 1], distances[each, n_copies]
    if (is_apart := inner < _WIDEST_RATIO * outer).sum() < _LEAST_PROBES_WITH_COPIES:
        return None
    # The number of neighbours grows as the radius to the power of the dimension. And a pair that
    # differs in few columns, as in a table that is mostly categories, is close in only so many.
    dimension = np.median(
        np.log((2 * most + 1) / (n_copies + 1)) / np.log(distances[:, -1] / outer)
    )
    n_differing = np.ones(len(probes))
    for probe in np.flatnonzero(is_apart):
        pair = table.features(np.array([probes[probe], neighbours[probe, 0]]))
        n_differing[probe] = (abs(pair[:1] - pair[1:]) > 0).sum()
    is_apart &= (inner / outer) ** np.minimum(dimension, n_differing) < _CHANCE
    if is_apart.sum() < _LEAST_PROBES_WITH_COPIES:
        return None
    # Closeness inflates a score only if the close rows tell the target, and the next ones do not.
    losses = table.losses(probes[:, None], neighbours)[is_apart]
    is_inner = np.arange(losses.shape[1]) < n_copies[is_apart, None]
    is_next = ~is_inner & (np.arange(losses.shape[1]) < 2 * n_copies[is_apart, None] + 4)
    if not losses[is_inner].mean() < 0.1 * losses[is_next].mean():
        return None
    inner, outer = np.median(inner[is_apart]), np.median(outer[is_apart])
    return float(np.sqrt(max(inner, 1e-6 * outer) * outer))


def _nearest(
    sketch: _Sketch, probes: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """(probes, count): the distances to the nearest other rows in ascending order, and those."""
    points = sketch(probes)
    squares, found = np.empty((len(probes), 0)), np.empty((len(probes), 0), int)
    for part in runs(0, len(rows), _ROWS_AT_ONCE):
        some = rows[part]
        new = _squared_distances(points, sketch(some))
        new[probes[:, None] == some] = np.inf
        squares = np.hstack([squares, new])
        found = np.hstack([found, np.broadcast_to(some, new.shape)])
        kept = np.argpartition(squares, count, axis=1)[:, :count]
        squares, found = (np.take_along_axis(each, kept, axis=1) for each in (squares, found))
    order = squares.argsort(axis=1)
    squares, found = (np.take_along_axis(each, order, axis=1) for each in (squares, found))
    # Without a floor, rounding would make gaps among rows that are all but equal.
    return np.sqrt(squares.clip(1e-12 * squares[:, -1:])), found


def _close_pairs(points: np.ndarray, radius: float) -> Iterator[np.ndarray]:
    """(2, pairs) for each leaf: each row, and the first row there that is within the radius."""
    random = np.random.default_rng(0)
    for _ in range(_TREES):
        nodes = [np.arange(len(points))]
        while nodes:
            own = points[node := nodes.pop()]
            if len(node) > _LEAF_ROWS:
                along = own @ random.normal(size=points.shape[1])
                nodes += np.array_split(node[along.argsort()], 2)
            else:
                is_close = _squared_distances(own, own) < radius**2
                np.fill_diagonal(is_close, True)
                yield np.array([node, node[is_close.argmax(axis=1)]])


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = (-2 * first) @ second.T
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return squares
