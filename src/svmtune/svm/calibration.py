"""Probabilities: Platt's sigmoid for each pair, coupled as by Wu, Lin and Weng."""

from functools import partial

import numpy as np
from scipy import sparse

from svmtune.svm.formulation import class_pairs, opponents, pair_number

LEAST_CHANCE = 1e-7
_MANY_CLASSES = 300
_FAINT_PRIOR, _PAIR_PRIOR = 1e-6, 4.0
_MOST_STEPS, _SETTLED = 60, 1e-7


def class_codes(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's position among the sorted labels, or -1 if its class is not among them."""
    return np.where(np.isin(y, labels), np.searchsorted(labels, y), -1)


def fit_sigmoids(
    margins: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """(pairs, 2): a slope and an offset each, from those held-out margins that are finite.

    With more than two classes, a pair has few errors to learn from. So one sigmoid is first fitted
    to all the pairs, and each pair's own is then pulled towards that.
    """
    rows = np.flatnonzero(codes >= 0)
    others = opponents(codes[rows], n_classes)
    pairs = pair_number(codes[rows], others, n_classes)
    values = margins[rows, pairs]
    is_known = np.isfinite(values)
    pairs, values, wins = pairs[is_known], values[is_known], (others > codes[rows])[is_known]
    if wins.all() or not wins.any():  # Nothing to learn from, so the margin speaks for itself.
        return np.tile([1.0, 0.0], (margins.shape[1], 1))
    shares = np.broadcast_to(weights[rows], is_known.shape)[is_known]
    # Platt's softened targets keep the slope finite where the classes separate.
    targets = np.where(wins, (wins.sum() + 1) / (wins.sum() + 2), 1 / ((~wins).sum() + 2))
    # Their spread would be a poor unit, as it is only rounding where the margins are all alike.
    unit, as_one = np.sqrt(np.mean(values**2)) or 1.0, np.zeros(len(values), int)
    fit = partial(_fit_logistic, values / unit, targets, shares / shares.mean())
    if n_classes == 2:
        return fit(np.ones(len(values)), as_one, np.zeros((1, 2)), _FAINT_PRIOR) / [unit, 1]
    sizes = np.log(np.bincount(codes[rows], weights[rows], n_classes) + weights.mean() / 2)
    odds = np.subtract(*sizes[class_pairs(n_classes).T])
    ((slope, lean),) = fit(odds[pairs], as_one, np.zeros((1, 2)), _FAINT_PRIOR)
    usual = np.column_stack([np.full(len(odds), slope), lean * odds])
    return fit(np.ones(len(values)), pairs, usual, _PAIR_PRIOR) / [unit, 1]


def _fit_logistic(
    margins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    seconds: np.ndarray,
    owners: np.ndarray,
    centres: np.ndarray,
    prior: float,
) -> np.ndarray:
    """For each owner's rows, a logistic regression on the margins and one second input.

    Newton's method fits them all at once, with a Gaussian prior about the `centres`.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, minlength=len(centres)).astype(float, copy=False)

    def logits_and_losses(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = at[owners, 0] * margins + at[owners, 1] * seconds
        losses = total(weights * (np.logaddexp(0, logits) - targets * logits))
        return logits, losses + prior / 2 * ((at - centres) ** 2).sum(axis=1)

    found, lengths = centres.copy(), np.ones((len(centres), 1))
    logits, losses = logits_and_losses(found)
    for _ in range(_MOST_STEPS):
        chances = _logistic(logits)
        errors, spreads = weights * (chances - targets), weights * chances * (1 - chances)
        g, h = [total(errors * margins), total(errors * seconds)] + prior * (found - centres).T
        a, b, c = (total(spreads * each) for each in (margins**2, margins * seconds, seconds**2))
        a, c = a + prior, c + prior
        # A negative slope would turn the classifier round on the strength of noise.
        by_slope = np.minimum((c * g - b * h) / np.maximum(a * c - b * b, prior**2), found[:, 0])
        step = lengths * np.column_stack([by_slope, (h - b * by_slope) / c])
        if np.abs(step).max() < _SETTLED:
            break
        new_logits, new_losses = logits_and_losses(found - step)
        is_better = new_losses <= losses
        found[is_better] -= step[is_better]
        logits, losses = (
            np.where(is_better[owners], new_logits, logits),
            np.minimum(new_losses, losses),
        )
        lengths = np.where(is_better[:, None], 1, lengths / 4)
    return found


def probabilities(margins: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """The (rows, classes) probabilities for (rows, pairs) margins."""
    chances = _logistic(margins * sigmoids[:, 0] + sigmoids[:, 1])
    chances = chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    if n_classes == 2:
        return np.hstack([chances, 1 - chances])
    # beats[row, i, j] is the chance that class i wins against class j.
    beats, is_upper = np.zeros((len(margins), n_classes, n_classes)), ~np.tri(n_classes, dtype=bool)
    is_upper = np.broadcast_to(is_upper, beats.shape)
    beats[is_upper], beats.swapaxes(1, 2)[is_upper] = chances.ravel(), 1 - chances.ravel()
    # Minimise the sum of (beats[j, i] * p[i] - beats[i, j] * p[j])**2, with sum(p) = 1.
    system = 1 - beats * beats.swapaxes(1, 2)
    system[:, range(n_classes), range(n_classes)] += np.einsum("rji,rji->ri", beats, beats)
    if n_classes < _MANY_CLASSES:
        shares = np.linalg.solve(system, np.ones(n_classes)).clip(0)
    else:
        shares = np.reshape([*map(_solve_large, system)], (-1, n_classes)).clip(0)
    return shares / shares.sum(axis=1, keepdims=True)


def _solve_large(system: np.ndarray) -> np.ndarray:
    """Solve one row's system by conjugate gradients, as its diagonal outweighs the rest."""
    from scipy.sparse.linalg import cg  # Slow to import.

    ones, scaling = np.ones(len(system)), sparse.diags_array(1 / system.diagonal())
    shares, has_failed = cg(system, ones, rtol=1e-14, maxiter=len(system) // 4, M=scaling)
    return np.linalg.solve(system, ones) if has_failed else shares


def _logistic(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
