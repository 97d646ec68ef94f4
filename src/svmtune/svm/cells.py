"""Divides rows into overlapping cells, by a tree of cuts along single features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmtune.kernels.points import Matrix, dense
from svmtune.kernels.storage import runs

_OWN_SHARE = 0.6  # Of a cell's rows. The others are the nearest rows of its neighbours.
_LEAST_SIDE = 1 / 8  # Of a cut, as a share of a cell's rows.
_MOST_CELLS_IN_ONE = 4  # Rows that no cut divides make one cell, of at most this many sizes.
# Many rare categories may come before the first feature that can be cut.
_SAMPLE_ROWS, _TRIED_FEATURES = 256, 400
_COMPARED_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root. A row goes to a node's second child if it is above the threshold."""

    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # (nodes, 2). Each is a later node, or else `-1 - cell`.

    @property
    def n_cells(self) -> int:
        return len(self.features) + 1

    @property
    def depth(self) -> int:
        depth, nodes = 0, np.zeros(min(len(self.features), 1), int)
        while len(nodes):
            below = np.unique(self.children[nodes])
            depth, nodes = depth + 1, below[below >= 0]
        return depth

    def cells_of(self, X: Matrix) -> np.ndarray:
        nodes = np.full(X.shape[0], 0 if len(self.features) else -1)
        moving = np.flatnonzero(nodes >= 0)
        while len(moving):
            at = nodes[moving]
            is_above = np.asarray(X[moving, self.features[at]]).ravel() > self.thresholds[at]
            nodes[moving] = below = self.children[at, is_above.astype(int)]
            moving = moving[below >= 0]
        return -1 - nodes


class _Node(NamedTuple):
    """The rows in one part of the space, and the nearest ones outside it."""

    own: np.ndarray
    near: np.ndarray
    squared_distances: np.ndarray  # Of the near rows, from that part.


class _Cut(NamedTuple):
    feature: int
    threshold: float


def divide(X: Matrix, rows: np.ndarray, cell_rows: int) -> tuple[Tree, list[np.ndarray]]:
    """A tree whose cells have about `cell_rows` of the rows each, and each cell's ascending rows.

    The overlap is a fixed share at every depth, so the cells' rows add up to a fixed multiple.
    """
    by_column = X.tocsc() if sparse.issparse(X) else X
    # In a random order, the first rows are a sample, and ties are not broken by class.
    root = _Node(np.random.default_rng(0).permutation(rows), rows[:0], np.zeros(0))
    cuts: list[_Cut] = []
    children: list[list[int]] = []
    cells: list[np.ndarray] = []
    waiting = [(root, [0], 0)]  # Each with the list that names it, and its place in that.
    while waiting:
        node, siblings, side = waiting.pop()
        if not (cut := _cut_of(X, by_column, node.own, cell_rows)):
            siblings[side] = -1 - len(cells)
            cells.append(np.sort(np.r_[node.own, node.near][: _MOST_CELLS_IN_ONE * cell_rows]))
            continue
        siblings[side] = len(cuts)
        cuts.append(cut)
        children.append([0, 0])
        below, above = _halves(by_column, node, cut, cell_rows)
        waiting += [(above, children[-1], 1), (below, children[-1], 0)]
    tree = Tree(
        features=np.array([cut.feature for cut in cuts], int),
        thresholds=np.array([cut.threshold for cut in cuts], float),
        children=np.array(children, int).reshape(-1, 2),
    )
    return tree, cells


def _values(by_column: Matrix, rows: np.ndarray, feature: int) -> np.ndarray:
    return (
        dense(by_column[:, feature]).ravel()[rows]
        if sparse.issparse(by_column)
        else by_column[rows, feature]
    )


def _cut_of(X: Matrix, by_column: Matrix, rows: np.ndarray, cell_rows: int) -> _Cut | None:
    """A cut of the most widely spread feature, which leaves each side a whole number of cells."""
    n_cells = round(len(rows) / (_OWN_SHARE * cell_rows))
    if len(rows) <= cell_rows:
        return None
    for feature in np.argsort(-_spreads(X[rows[:_SAMPLE_ROWS]]), kind="stable")[:_TRIED_FEATURES]:
        values = np.sort(_values(by_column, rows, feature))
        wanted = len(rows) * (n_cells // 2) // n_cells
        # Equal values stay together, so the cut moves to the nearer end of their run.
        first, last = (int(values.searchsorted(values[wanted], side)) for side in ("left", "right"))
        for count in sorted((first, last), key=lambda count: abs(count - wanted)):
            if min(count, len(rows) - count) >= _LEAST_SIDE * cell_rows:
                low, high = values[count - 1 : count + 1]
                middle = low / 2 + high / 2
                return _Cut(int(feature), middle if low <= middle < high else low)
    return None


def _spreads(sample: Matrix) -> np.ndarray:
    """Each feature's mean absolute deviation, which a wild value sways less than a variance."""
    if not sparse.issparse(sample):
        return np.abs(sample - sample.mean(axis=0)).mean(axis=0)
    count, width = sample.shape
    means = np.ravel(sample.mean(axis=0))
    beyond_zeros = np.abs(sample.data - means[sample.indices]) - np.abs(means[sample.indices])
    return np.abs(means) + np.bincount(sample.indices, beyond_zeros, width) / count


def _halves(by_column: Matrix, node: _Node, cut: _Cut, cell_rows: int) -> list[_Node]:
    own, near = (_values(by_column, rows, cut.feature) - cut.threshold for rows in node[:2])
    halves = []
    for is_inside, outward in ((own <= 0, 1), (own > 0, -1)):
        inside, others = node.own[is_inside], np.concatenate([node.own[~is_inside], node.near])
        with np.errstate(over="ignore"):
            further = node.squared_distances + (outward * near).clip(0) ** 2
            distances = np.concatenate([own[~is_inside] ** 2, further])
        size = cell_rows if len(inside) <= cell_rows else round(len(inside) / _OWN_SHARE)
        kept = _smallest(distances, size - len(inside))
        halves.append(_Node(inside, others[kept], distances[kept]))
    return halves


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """Where the smallest values are. Ties go to the first, on any processor."""
    if not 0 < count < len(values):
        return np.arange(min(count, len(values)))
    limit = np.partition(values, count - 1)[count - 1]
    smaller = np.flatnonzero(values < limit)
    return np.concatenate([smaller, np.flatnonzero(values == limit)[: count - len(smaller)]])


def merged(
    X: Matrix, y: np.ndarray, weights: np.ndarray, n_means: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Targets and weights in which one row stands for its copies, whose weights are then zero.

    Copies have the same features and the same class. For regression, the sorted targets of rows
    with the same features are pooled into at most `n_means` runs, each with its mean.
    """
    rows = np.flatnonzero(weights)
    mix = np.random.default_rng(0).normal(size=X.shape[1])
    # BLAS would round a row's sum by its place in the matrix.
    keys = (X @ mix if sparse.issparse(X) else np.einsum("ij,j->i", X, mix))[rows]
    if np.diff(np.sort(keys)).all():
        return y, weights
    targets = y[rows] if n_means else np.unique(y[rows], return_inverse=True)[1]
    order = np.lexsort((targets, keys))
    rows, keys, targets = rows[order], keys[order], targets[order]
    is_copy = np.r_[False, keys[1:] == keys[:-1]]
    suspects = np.flatnonzero(is_copy)
    for some in runs(0, len(suspects), _COMPARED_VALUES // min(X.shape[1], 1024)):
        places = suspects[some]
        is_copy[places] = np.ravel((X[rows[places]] != X[rows[places - 1]]).sum(axis=1)) == 0
    is_alike = np.r_[False, targets[1:] == targets[:-1]]
    if n_means:
        firsts, groups = np.flatnonzero(~is_copy), np.cumsum(~is_copy) - 1
        sizes = np.diff(np.r_[firsts, len(rows)])
        run = (np.arange(len(rows)) - firsts[groups]) * n_means // sizes[groups]
        is_alike |= np.r_[False, run[1:] == run[:-1]]
    starts = np.flatnonzero(~(is_copy & is_alike))
    totals = np.add.reduceat(weights[rows], starts)
    if n_means:
        y = y.astype(float)
        y[rows[starts]] = np.add.reduceat(weights[rows] * targets, starts) / totals
    return y, np.bincount(rows[starts], totals, len(y))
