"""Feature scaling, and the rule behind `scale="auto"`."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmtune.kernels.points import Matrix, dense
from svmtune.wild import tamed, wild_cells

_SCALES = ("auto", "standard", "minmax", None)
# "standard" for every column but the indicators, and blind to wild cells. Only "auto" leads to it.
NUMERIC = "numeric"
_SAMPLED_ROWS, _ROUNDED_LENGTH = 500, 0.01
_MAX_MAGNITUDE = 1e150  # Its square must fit in a float64.
_COMPARABLE_SPAN, _TRACE_SPAN = 1 / 4, 1 / 10  # As shares of the widest feature's range.
_FEW_COLUMNS = 32
_RARE = 0.1  # The most rows, as a share, in which a rare feature has an unusual value.
_PEER_RATIO = 100  # A feature that is unusual so much more often says nothing of a rare one.
_GOOD_PART = 1 / 8  # The faint corners of Fashion-MNIST come to a little more.
_LEAST_CHANCE = 1e-8  # The corners of digits, on any number of rows, come to 1e-6 or more.


def check_scale(scale: object) -> None:
    if not (scale is None or isinstance(scale, str)) or scale not in _SCALES:
        raise ValueError(f"scale must be one of {_SCALES}; got {scale!r}.")


def public_name(method: str | None) -> str | None:
    return "standard" if method == NUMERIC else method


def resolve_scale(scale: str | None, kernel: object, X: Matrix) -> str | None:
    """The method to use: "standard", "minmax", NUMERIC or None."""
    check_scale(scale)
    if kernel == "precomputed":
        if scale not in ("auto", None):
            raise ValueError(f"A precomputed kernel cannot be scaled; got scale={scale!r}.")
        return None
    if max(X.max(), -X.min()) > _MAX_MAGNITUDE:
        raise ValueError(f"Features may be at most {_MAX_MAGNITUDE:g} in magnitude.")
    if scale != "auto":
        return scale
    return NUMERIC if _needs_scaling(X) else None


def indicators(X: Matrix) -> np.ndarray:
    """Whether each column holds nothing but 0 and 1."""
    if sparse.issparse(X):
        return np.bincount(X.indices, (X.data != 0) & (X.data != 1), X.shape[1]) == 0
    # Most other columns show in the first rows.
    is_indicator = np.asarray(np.isin(X[:16], (0, 1)).all(axis=0))
    rest = X[:, is_indicator]
    is_indicator[is_indicator] = ((rest == 0) | (rest == 1)).all(axis=0)
    return is_indicator


def _needs_scaling(X: Matrix) -> bool:
    """Whether some feature would be drowned by the others, if all were left as they are."""
    cells = wild_cells(X)
    if not _has_normalised_rows(X, ignored=cells.rows):
        return not _share_one_range(tamed(X, cells), _COMPARABLE_SPAN)
    # Among a few shares, a trace matters as much as any. Among many, faint ones are mostly noise.
    return X.shape[1] <= _FEW_COLUMNS and not _share_one_range(tamed(X, cells), _TRACE_SPAN)


def _has_normalised_rows(X: Matrix, ignored: np.ndarray) -> bool:
    """Whether all rows but the empty ones have length 1, or are shares that add up to 1."""
    rows = np.arange(0, X.shape[0], X.shape[0] // _SAMPLED_ROWS + 1)
    some = X[kept if len(kept := np.setdiff1d(rows, ignored)) else rows]
    squares = some.multiply(some) if sparse.issparse(X) else some**2
    lengths = _flat(squares.sum(axis=1)), _flat(abs(some).sum(axis=1))
    return any(np.allclose(each[each > 0], 1, rtol=0, atol=_ROUNDED_LENGTH) for each in lengths)


def _share_one_range(X: Matrix, least_span: float) -> bool:
    """Whether the features are already on one scale.

    They are if the median feature has `least_span` of the widest one's range, and so does every
    feature that is not narrow by mere chance. Standardising would blow up those that are, such as
    the corner pixels of a digit.
    """
    low, high = _extremes(X)
    spans = high - low
    comparable = least_span * spans.max()
    if comparable == 0:
        return True
    if np.median(spans[spans > 0]) < comparable:
        return False
    is_narrow = (spans > 0) & (spans < comparable)
    return not is_narrow.any() or _are_narrow_by_chance(X, spans, is_narrow)


def _are_narrow_by_chance(X: Matrix, spans: np.ndarray, is_narrow: np.ndarray) -> bool:
    """Whether the narrow features are like the rarest wide ones, but with too few unusual values
    for any to be large. That holds for a corner pixel, but not for a rare flag beside incomes.
    """
    n_rows, width = X.shape
    if sparse.issparse(X):
        usual, counts = np.zeros(width), np.bincount(X.indices[X.data != 0], minlength=width)
    else:
        usual = np.median(X[:: n_rows // _SAMPLED_ROWS + 1], axis=0)
        counts = np.count_nonzero(np.not_equal(X, usual), axis=0)
    most = counts[is_narrow].max()
    peers = np.flatnonzero(
        (spans > 0) & ~is_narrow & (counts < min(n_rows / 2, _PEER_RATIO * most))
    )
    if most > _RARE * n_rows or not len(peers):
        return False
    unusual = sparse.coo_matrix(X[:, peers] if sparse.issparse(X) else X[:, peers] - usual[peers])
    unusual.eliminate_zeros()
    order = np.argsort(sizes := np.abs(unusual.data))
    # The share of the peers' unusual values that would fit in each narrow span. The rarer a peer,
    # the more it counts, since pixels grow fainter towards the edge.
    below = np.r_[0, np.cumsum(1.0 / counts[peers][unusual.col[order]] ** 2)]
    shares = below[np.searchsorted(sizes[order], spans[is_narrow], "right")] / below[-1]
    # Values that are as large as a good part of the peers' are not drowned, however many.
    return bool(((shares >= _GOOD_PART) | (shares ** counts[is_narrow] >= _LEAST_CHANCE)).all())


@dataclass(frozen=True)
class Scaling:
    """The step `(X - shift) / divisor`. A scaling that is fitted to sparse rows has no shift."""

    shift: np.ndarray
    divisor: np.ndarray

    @classmethod
    def fit(cls, method: str, X: Matrix) -> "Scaling":
        if method == NUMERIC:
            X = tamed(X)
            standard, is_kept = cls.fit("standard", X), indicators(X)
            return cls(np.where(is_kept, 0, standard.shift), np.where(is_kept, 1, standard.divisor))
        low, high = _extremes(X)
        if sparse.issparse(X):
            shift = np.zeros(X.shape[1])
            divisor = _sparse_deviation(X) if method == "standard" else np.maximum(high, -low)
        elif method == "standard":
            shift, divisor = X.mean(axis=0), X.std(axis=0)
        else:
            shift, divisor = low, high - low
        # Where scikit-learn's scalers take a feature for constant, so that the refit agrees.
        floor = np.finfo(float).eps * (X.shape[0] * np.abs(high) if method == "standard" else 10)
        return cls(shift, np.where(divisor > floor, divisor, 1.0))

    @property
    def n_features_out(self) -> int:
        return len(self.divisor)

    @property
    def sources(self) -> np.ndarray:
        return np.arange(self.n_features_out)

    def __call__(self, X: Matrix) -> Matrix:
        if sparse.issparse(X) and not self.shift.any():
            return sparse.csr_matrix(
                (X.data / self.divisor[X.indices], X.indices, X.indptr), X.shape
            )
        return (dense(X) - self.shift) / self.divisor


def _flat(values: Matrix) -> np.ndarray:
    return np.asarray(values.toarray() if sparse.issparse(values) else values).ravel()


def _extremes(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    return _flat(X.min(axis=0)), _flat(X.max(axis=0))


def _sparse_deviation(X: Matrix) -> np.ndarray:
    n_rows, n_columns = X.shape
    mean = _flat(X.mean(axis=0))
    stored = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, n_columns)
    zeros = n_rows - np.bincount(X.indices, minlength=n_columns)
    return np.sqrt((stored + zeros * mean**2) / n_rows)
