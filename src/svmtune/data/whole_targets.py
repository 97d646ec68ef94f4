"""Tells whole numbers that measure something from whole numbers that name classes.

Classes could be renumbered in any way. So the numbers are measurements if their order shows in the
data, beyond what a renumbering would give, or if they are spread as amounts are and the features do
not set each value's rows apart.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

_SAMPLED_ROWS, _MOST_COLUMNS, _MOST_GROUPS = 3000, 500, 30
_RENUMBERINGS, _CHANCE = 2000, 0.002
_FEWEST_VALUES = 6  # Fewer have so few orders that chance often gives the best one.
_LEAST_AGREEMENT = 0.4  # Letters have a trace of order, as M is like N, and U like V.
_RARE, _MANY_VALUES = 5, 20
_PROBES, _APART = 1000, 0.5


def are_mostly_rare(counts: np.ndarray) -> bool:
    """Whether the values, with these numbers of rows, repeat too seldom to be classes."""
    has_many = len(counts) > _MANY_VALUES and np.median(counts) < _RARE
    return bool(has_many or (len(counts) > 2 and 2 * len(counts) > counts.sum()))


def are_measurements(X: Any, y: np.ndarray, text_features: Collection[int] = ()) -> bool:
    """Whether whole numbers have an order, or are spread as amounts are and form no clusters."""
    if has_order(X, y, text_features):
        return True
    values, counts = np.unique(y, return_counts=True)
    has_tail = len(values) > _MANY_VALUES and counts.min() < _RARE
    return (has_tail or _are_counts(values, counts)) and not _are_apart(X, y, text_features)


def _are_counts(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values get rarer from the first ones on, or go from 0, 1, 2 into ever wider bands."""
    if len(values) < _FEWEST_VALUES:
        return False
    peak, steps = int(counts.argmax()), np.diff(values)
    if (
        values[peak] == values[0] == 0
        and (steps[:2] == 1).all()
        and (np.diff(steps) >= 0).all()
        and steps[-2] > 1
    ):
        return True
    slope = np.sqrt(counts[peak:][::-1])
    falls = len(slope) > 2 and 4 * counts[-1] < counts[peak] and slope[-2] > slope[0] + 1.5
    return bool(peak < 3 and np.median(steps) == 1 and falls and _rises_smoothly(slope))


def _rises_smoothly(roots: np.ndarray) -> bool:
    return bool((np.maximum.accumulate(roots) - roots).max() < 2.5)


def _are_apart(X: Any, y: np.ndarray, text_features: Collection[int]) -> bool:
    """Whether the usual value's rows are mostly nearest to each other, or to their own mean."""
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLED_ROWS]
    features, codes = (
        _standardised(X, rows, text_features),
        np.unique(y[rows], return_inverse=True)[1],
    )
    n_probes = min(_PROBES, len(rows) // 3)
    probes, known, truth, labels = (
        features[:n_probes],
        features[n_probes:],
        codes[:n_probes],
        codes[n_probes:],
    )
    found = np.unique(labels)
    means = np.array([known[labels == code].mean(axis=0) for code in found])
    sizes = np.bincount(truth)
    is_common = sizes >= min(3, sizes.max())

    def recall(points: np.ndarray, their_codes: np.ndarray) -> float:
        nearest = ((points**2).sum(axis=1) - 2 * probes @ points.T).argmin(axis=1)
        return float(
            np.mean(np.bincount(truth, their_codes[nearest] == truth)[is_common] / sizes[is_common])
        )

    return max(recall(known, labels), recall(means, found)) > _APART


def has_order(X: Any, y: np.ndarray, text_features: Collection[int] = ()) -> bool:
    """Whether the order of y's values shows in how often they occur, or in the features."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return False
    if _is_bell(values, counts):
        return True
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(y))[:_SAMPLED_ROWS])
    found, ranks = np.unique(y[rows], return_inverse=True)
    groups = ranks * min(len(found), _MOST_GROUPS) // len(found)
    features = _standardised(X, rows, text_features)
    means = np.array([features[groups == group].mean(axis=0) for group in np.unique(groups)])
    return len(means) >= _FEWEST_VALUES and _neighbours_are_alike(means, rng)


def _is_bell(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a run of values rises to one peak and falls again, but for sampling noise."""
    peak, roots = int(counts.argmax()), np.sqrt(counts)  # A count's root has a deviation of 1/2.
    is_run = np.median(np.diff(values)) == 1
    has_tails = 4 * max(counts[0], counts[-1]) < counts[peak]
    # One large class among equal small ones has a peak too, but no slopes.
    slopes = [roots[: peak + 1], roots[peak:][::-1]]
    has_slopes = all(len(s) > 2 and s[-2] > s[0] + 1.5 for s in slopes)
    is_smooth = all(map(_rises_smoothly, slopes))
    return bool(is_run and has_tails and has_slopes and is_smooth)


def _standardised(X: Any, rows: np.ndarray, text_features: Collection[int]) -> np.ndarray:
    """Some rows as dense columns on one scale, with indicators for text, and 0 for gaps."""
    if sparse.issparse(X):
        some = sparse.csr_matrix(X)[rows]
        used, places, counts = np.unique(some.indices, return_inverse=True, return_counts=True)
        some = sparse.csr_matrix((some.data, places, some.indptr), (len(rows), max(len(used), 1)))
        table = some[:, np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]].toarray()
    else:
        X = np.asarray(X)
        X = X.reshape(len(X), -1)
        kept = np.arange(0, X.shape[1], X.shape[1] // _MOST_COLUMNS + 1)
        some, is_text = X[np.ix_(rows, kept)], np.isin(kept, list(text_features))
        parts = [some[:, ~is_text]]
        for codes in some[:, is_text].T:
            found, counts = np.unique(codes, return_counts=True)
            parts.append(codes[:, None] == found[np.argsort(-counts, kind="stable")[:10]])
        table = np.hstack(parts)
    # Ranks keep a wild cell from drowning its column.
    scores = np.zeros(table.shape)
    for column, out in zip(table.T.astype(float), scores.T, strict=True):
        known = column[is_known := np.isfinite(column)]
        ordered = np.sort(known)
        ranks = ordered.searchsorted(known) + ordered.searchsorted(known, "right") - len(known)
        if ranks.any():
            out[is_known] = ranks / ranks.std()
    return scores


def _neighbours_are_alike(means: np.ndarray, rng: np.random.Generator) -> bool:
    """Mantel's test: do the groups' mean rows differ more, the further apart their values are?"""
    # Directions, since the mean of a rare value is far from all others by noise alone.
    directions = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
    first, second = np.triu_indices(len(means), 1)
    unlike = -(directions @ directions.T)[first, second]
    if unlike.std() < 1e-9:
        return False
    orders = np.tile(np.arange(len(means)), (_RENUMBERINGS + 1, 1))
    orders[1:] = rng.permuted(orders[1:], axis=1)
    apart = np.abs(orders[:, first] - orders[:, second])
    agreement = apart @ (unlike - unlike.mean()) / (len(unlike) * unlike.std() * apart[0].std())
    chance = np.mean(agreement[1:] > agreement[0] + 1e-9)
    return bool(agreement[0] > _LEAST_AGREEMENT and chance < _CHANCE)
