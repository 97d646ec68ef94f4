"""Learns a kernel's map from the target, by Adam on a few hundred rows at a time.

The cost has a bound, whatever the size of the data. docs/learned-kernel.md describes the method.
"""

from collections.abc import Callable, Iterator
from itertools import cycle, islice, takewhile
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmtune.features.learned_map import LearnedMap
from svmtune.features.map_objective import Objective, Parameters, combinations_at, weights_at
from svmtune.kernels.learned import Parts, distances
from svmtune.kernels.points import Matrix, dense
from svmtune.kernels.storage import runs
from svmtune.runtime.threads import ONE_BLAS_THREAD
from svmtune.svm.cells import divide
from svmtune.wild import tamed

_STEPS, _STEP_ROWS, _STEP_SHARE, _AVERAGED_SHARE = 30, 304, 0.8, 0.6
_MOST_ROWS, _LEAST_GROUPS = 10_000, 50
_MOST_COLUMNS, _BINS, _COMBINATIONS = 160, 24, 8
_COMMON_SHARE, _COMMON_BONUS, _LEAST_VARIED_ROWS = 0.05, 4, 20
_RATE, _MOMENTUM, _MEMORY, _FAINT = 0.3, 0.7, 0.9, 0.3
# The precisions of the Gaussian priors.
_SLOPE_PRIOR, _BEND_PRIOR, _WEIGHT_PRIOR, _SHARED_PRIOR, _COMBINATION_PRIOR = 1, 12, 1, 2, 10
# On large data, further rounds learn from cells of neighbouring rows.
_LOCAL_ROUNDS, _LOCAL_STEPS, _LOCAL_STEP_ROWS = 3, 80, 208
_LOCAL_RATE, _LOCAL_COMBINATION_PRIOR, _KEPT_SHARE = 0.15, 3, 0.5
_LEAST_LOCAL_ROWS, _MOST_LOCAL_ROWS, _LOCAL_CELL_ROWS = 5000, 60_000, 384
_FIRST_DISTANCE, _FIRST_RIDGE, _FIRST_COMBINATION = 0.7, -2, 0.02


class Examples(NamedTuple):
    """The rows that a map learns from."""

    X: Matrix
    y: np.ndarray
    has_classes: bool
    shares: np.ndarray  # Rows are drawn in proportion to these.
    groups: np.ndarray | None = None
    # Whether to go on among close neighbours, which is what a model of very many rows relies on.
    learns_locally: bool = False


class _Bins(NamedTuple):
    """The stretches between the knots of all the columns, in order."""

    owners: np.ndarray
    lows: np.ndarray
    widths: np.ndarray
    rises: np.ndarray  # Of the plain map.

    def ramps(self, X: np.ndarray) -> np.ndarray:
        """How far each row is through each bin, less the mean of that, times the bin's rise."""
        ramps = np.empty((len(X), len(self.owners)), np.float32)
        for rows in runs(0, len(X), _STEP_ROWS):  # All at once would take far more memory.
            ramps[rows] = ((X[rows][:, self.owners] - self.lows) / self.widths).clip(0, 1)
        ramps -= ramps.mean(axis=0)
        ramps *= self.rises.astype(np.float32)
        return ramps


def learn_map(
    examples: Examples, *, is_for_own_kernel: bool, has_time: Callable[[], bool] = lambda: True
) -> LearnedMap:
    """The map that fits the examples best. The rounds among neighbours go on while it `has_time`.

    Unless it `is_for_own_kernel`, it gives one feature for each column, for any other kernel.
    """
    random, has_classes = np.random.default_rng(0), examples.has_classes
    rows = np.sort(_drawn(random, examples.shares, _MOST_ROWS))
    # One wild value would be nearly all of a squared error, or of a column's last bin.
    X, y = examples.X[rows], examples.y[rows] if has_classes else tamed(examples.y[rows])
    Y = _standardised_targets(y, has_classes, labels := np.unique(y))
    with ONE_BLAS_THREAD:
        columns = _likeliest_columns(X, Y)
        bins = _bins_of(X := tamed(dense(X[:, columns])))
        objective = Objective(bins.ramps(X), bins.owners, Y, has_classes)
        n_combinations = min(len(columns), _COMBINATIONS * (1 + examples.learns_locally))
        start = _first_parameters(objective, n_combinations * is_for_own_kernel, random)
        groups = None if examples.groups is None else examples.groups[rows]
        batches = islice(_batches(random, examples.shares[rows], groups), _STEPS)
        adam = _Adam(start, _RATE, len(Y), _COMBINATION_PRIOR)
        found = adam.descend((objective, each) for each in batches)
        if examples.learns_locally and has_time():
            found = _learned_locally(found, examples, labels, columns, bins, has_time)
    found = found.like(found.flat().astype(float))
    return _as_map(found, bins, columns, examples.X.shape[1], is_for_own_kernel)


def most_features(n_columns: int) -> int:
    """How many features a map of so many columns can give."""
    return 2 * min(n_columns, _MOST_COLUMNS) + min(n_columns, 2 * _COMBINATIONS)


def _learned_locally(
    found: Parameters,
    examples: Examples,
    labels: np.ndarray,
    columns: np.ndarray,
    bins: _Bins,
    has_time: Callable[[], bool],
) -> Parameters:
    """Go on with batches of close rows. Random ones are too far apart to show any fine detail."""
    random, has_classes = np.random.default_rng(1), examples.has_classes
    shares = examples.shares * np.isin(examples.y, labels) if has_classes else examples.shares
    rows = _drawn(random, shares, len(shares))
    if examples.groups is not None:
        rows = rows[np.sort(np.unique(examples.groups[rows], return_index=True)[1])]
    if len(rows := np.sort(rows[:_MOST_LOCAL_ROWS])) < _LEAST_LOCAL_ROWS:
        return found
    X = dense(examples.X[rows][:, columns])
    y = examples.y[rows] if has_classes else tamed(examples.y[rows])
    Y = _standardised_targets(y, has_classes, labels)
    n_seen = min(len(rows), _LOCAL_ROUNDS * _LOCAL_STEPS * _LOCAL_STEP_ROWS)

    def batch(cell: np.ndarray) -> tuple[Objective, np.ndarray]:
        own = cell[_drawn(random, shares[rows[cell]], _LOCAL_STEP_ROWS)]
        return Objective(bins.ramps(X[own]), bins.owners, Y[own], has_classes), np.arange(len(own))

    # A column that matters only in fine detail has been all but dropped, and could not return.
    for logarithms in (found.slopes, found.weights, found.shared_weights):
        logarithms *= _KEPT_SHARE
    adam = _Adam(found, _LOCAL_RATE, n_seen, _LOCAL_COMBINATION_PRIOR)
    for _ in range(_LOCAL_ROUNDS):
        if not has_time():
            break
        is_for_own_kernel = found.combinations.size > 0
        features = _as_map(found, bins, np.arange(X.shape[1]), X.shape[1], is_for_own_kernel)(X)
        cells = divide(features, np.arange(len(X)), _LOCAL_CELL_ROWS)[1]
        turns = islice(cycle(random.permutation(len(cells))), _LOCAL_STEPS)
        batches = (batch(cells[each]) for each in takewhile(lambda _: has_time(), turns))
        found = adam.descend(batches)
    return found


def _standardised_targets(y: np.ndarray, has_classes: bool, labels: np.ndarray) -> np.ndarray:
    Y = np.asarray(y[:, None] == labels if has_classes else y.reshape(len(y), -1), float)
    Y = Y - Y.mean(axis=0)
    Y = Y if has_classes else Y / Y.std(axis=0).clip(1e-300)
    return (Y / (Y.std() or 1)).astype(np.float32)


def _likeliest_columns(X: Matrix, Y: np.ndarray) -> np.ndarray:
    """The columns that vary. Of too many, those that follow the target most closely by themselves.

    A column that varies in many rows gets a bonus, since it may matter together with others. One
    that varies in very few is left out: the steps would confirm the fluke that picked it.
    """
    is_varied = (dense(X.max(axis=0)) > dense(X.min(axis=0))).ravel()
    if len(columns := np.flatnonzero(is_varied)) <= _MOST_COLUMNS:
        return columns if len(columns) else np.zeros(1, int)
    X, n_rows = X[:, columns], X.shape[0]
    if sparse.issparse(X):
        squares = np.ravel(X.multiply(X).sum(axis=0))
    else:
        X = X.astype(float, copy=False)
        X -= np.median(X[:: n_rows // 256 + 1], axis=0)
        squares = np.einsum("ij,ij->j", X, X)
    spreads = squares - n_rows * np.ravel(X.mean(axis=0)) ** 2
    squared_scores = ((X.T @ Y) ** 2).mean(axis=1) / spreads.clip(1e-300)
    counts = np.ravel((X != 0).sum(axis=0))
    is_common = counts > _COMMON_SHARE * n_rows
    order = np.argsort(-squared_scores - _COMMON_BONUS * is_common, kind="stable")
    trusted = order[(is_common | (counts >= _LEAST_VARIED_ROWS))[order]]
    return columns[np.sort((trusted if len(trusted) else order)[:_MOST_COLUMNS])]


def _bins_of(X: np.ndarray) -> _Bins:
    """Knots lie at quantiles. A rise is the geometric mean of standardising's and ranking's."""
    found, places = [], np.linspace(0, len(X) - 1, _BINS + 1).round().astype(int)
    for column, values in enumerate(np.sort(X.T, axis=1)):
        knots = np.unique(values[places])
        if len(knots) == 1:
            knots = np.array([knots[0], knots[0] + max(abs(knots[0]), 1)])
        widths, rises = np.diff(knots), np.full(1, 2.0)
        if len(widths) > 1:
            ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / 2 / len(X)
            spread = ((values - knots[0]) / np.ptp(knots)).std()
            rises = np.sqrt(widths / np.ptp(knots) / spread * np.diff(ranks) * 12**0.5)
        found.append((np.full(len(widths), column), knots[:-1], widths, rises))
    return _Bins(*map(np.concatenate, zip(*found, strict=True)))


def _first_parameters(
    objective: Objective, n_combinations: int, random: np.random.Generator
) -> Parameters:
    """The plain kernels, at widths that suit the distances between the rows."""
    width = objective.owners[-1] + 1
    combinations = _FIRST_COMBINATION * random.normal(size=(width, n_combinations))
    shares = (objective.Y > 0).mean(axis=0).clip(1e-6)
    start = Parameters(
        slopes=np.zeros((2, len(objective.owners))),
        weights=np.zeros((2, width)),
        shared_weights=np.zeros(width),
        gammas=np.zeros(2),
        combinations=combinations,
        balance=np.zeros(1),
        ridge=np.full(1, _FIRST_RIDGE),
        sharpness=np.zeros(1),
        biases=np.log(shares),
    )
    start = start.like(start.flat().astype(np.float32))
    ramps = objective.ramps[:: len(objective.ramps) // _STEP_ROWS + 1].T
    parts = Parts(*(each.T for each in objective.parts(start, objective.maps(start, ramps))))
    manhattans, squares = distances(parts, parts)
    start.gammas[:] = np.log(
        _FIRST_DISTANCE / np.clip([manhattans.mean(), np.sqrt(squares).mean()], 1e-3, None)
    )
    return start


def _drawn(random: np.random.Generator, shares: np.ndarray, count: int) -> np.ndarray:
    """Rows in a random order, in which those with larger shares tend to come first."""
    keys = random.exponential(size=len(shares)) / shares.clip(1e-300)
    return np.argsort(keys)[: min(count, np.count_nonzero(shares))]


def _batches(
    random: np.random.Generator, shares: np.ndarray, groups: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Each step's rows. Two of one group would reward a kernel that merely finds the group."""
    codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
    is_even = np.ptp(shares) == 0
    while True:
        rows = _drawn(random, shares, len(shares))
        if codes is not None and codes.max() >= _LEAST_GROUPS:
            rows = rows[np.sort(np.unique(codes[rows], return_index=True)[1])]
        size = min(_STEP_ROWS, max(int(_STEP_SHARE * len(rows)), min(len(rows), 2)))
        for start in range(0, len(rows) - size + 1 if is_even else 1, size):
            yield rows[start : start + size]


class _Adam:
    """Kingma and Ba's gradient descent, which can go on with further batches."""

    def __init__(
        self, start: Parameters, rate: float, n_rows: int, combination_prior: float
    ) -> None:
        """The prior is weighed against `n_rows` rows."""
        self._n_rows, self._combination_prior = n_rows, combination_prior
        self._flat = start.flat()
        self._at, self._rates = start.like(self._flat), np.full_like(self._flat, rate)
        start.like(self._rates).combinations[:] /= 2 * len(start.shared_weights) ** 0.5
        self._mean, self._square = np.zeros((2, len(self._flat)), self._flat.dtype)
        self._path: list[np.ndarray] = []

    def descend(self, batches: Iterator[tuple[Objective, np.ndarray]]) -> Parameters:
        """The mean of the later steps' parameters so far, which is steadier than the last."""
        flat, at, mean, square, path = self._flat, self._at, self._mean, self._square, self._path
        for objective, rows in batches:
            try:
                gradient = objective.loss_and_gradient(at, rows)[1].flat()
            except np.linalg.LinAlgError:  # Rounding outweighs the ridge.
                at.ridge[:] = np.log(2 * at.whole_ridge)
                continue
            pull = _gradient_of_prior(at, objective.owners, self._combination_prior)
            gradient += pull * (len(rows) / self._n_rows)
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient**2 - square)
            step = len(path) + 1
            size = np.sqrt(square / (1 - _MEMORY**step)) + _FAINT
            flat -= self._rates * mean / (1 - _MOMENTUM**step) / size
            path.append(flat.copy())
        later = path[round((1 - _AVERAGED_SHARE) * len(path)) :]
        return at.like(np.mean(later or [flat], axis=0))


def _gradient_of_prior(at: Parameters, owners: np.ndarray, combination_prior: float) -> np.ndarray:
    """The prior pulls towards the plain kernels, and neighbouring slopes towards each other."""
    flat = np.zeros(sum(each.size for each in at), np.float32)
    pull, bends = at.like(flat), _BEND_PRIOR * np.diff(at.slopes) * (owners[1:] == owners[:-1])
    pull.slopes[:] = _SLOPE_PRIOR * at.slopes
    pull.slopes[:, 1:] += bends
    pull.slopes[:, :-1] -= bends
    pull.weights[:] = _WEIGHT_PRIOR * at.weights
    pull.shared_weights[:] = _SHARED_PRIOR * at.shared_weights
    pull.combinations[:] = combination_prior * len(at.shared_weights) * at.combinations
    return flat


def _as_map(
    found: Parameters,
    bins: _Bins,
    columns: np.ndarray,
    n_features_in: int,
    is_for_own_kernel: bool,
) -> LearnedMap:
    weights, share = weights_at(found), found.laplacian_share
    rises = bins.rises * np.exp(found.slopes) * weights[:, bins.owners]
    knots, values = [], []
    for own in np.split(np.arange(len(bins.owners)), np.flatnonzero(np.diff(bins.owners)) + 1):
        lows, widths, spans = bins.lows[own], bins.widths[own], rises[:, own]
        # The outer bins go on for one more width, so that a map stops a little beyond the data.
        knots.append(np.r_[lows[0] - widths[0], lows[1:], lows[-1] + 2 * widths[-1]])
        spans[:, 0] += rises[:, own[0]]
        spans[:, -1] += rises[:, own[-1]]
        values.append(np.c_[np.zeros(2), spans.cumsum(axis=1)])
    starts, maps = np.cumsum([0, *map(len, knots)]), np.hstack(values)
    heights = maps[:, starts[1:] - 1]
    combinations = combinations_at(found) / weights[1][:, None]
    # Each map starts at 0, which suits the Laplacian term. The others must end below 0.
    tops = np.r_[np.zeros(len(columns)), heights[1], heights[1] @ combinations.clip(0)]
    if not is_for_own_kernel:
        maps, tops = share * maps[:1] + (1 - share) * maps[1:], tops[: len(columns)]
    # At C = 1, a squared loss then has the ridge that was learned.
    size = 1 / (2 * found.whole_ridge)
    return LearnedMap(
        n_features_in=n_features_in,
        columns=columns,
        starts=starts,
        knots=np.concatenate(knots),
        values=np.ascontiguousarray(maps),
        combinations=combinations,
        shift=-tops,
        amplitudes=(size * share, size * (1 - share)),
    )
