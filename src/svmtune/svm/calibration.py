"""Probabilities as in LIBSVM: Platt's sigmoid for each pair, coupled as by Wu, Lin and Weng."""

import numpy as np
from scipy import sparse

from svmtune.svm.formulation import class_pairs

LEAST_CHANCE = 1e-7
_MANY_CLASSES = 300


def fit_sigmoids(
    margins: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """(pairs, 2): a slope and an offset each, from those held-out margins that are finite."""
    sigmoids = []
    for (first, second), margin in zip(class_pairs(n_classes), margins.T, strict=True):
        rows = ((codes == first) | (codes == second)) & np.isfinite(margin)
        sigmoids.append(_fit_sigmoid(margin[rows], codes[rows] == first, weights[rows]))
    return np.array(sigmoids)


def _fit_sigmoid(margins: np.ndarray, wins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize  # Slow to import.

    if wins.all() or not wins.any():
        return np.array([1.0, 0.0])  # Nothing to learn from, so the margin speaks for itself.
    # Platt's softened targets keep the slope finite where the classes separate.
    targets = np.where(wins, (wins.sum() + 1) / (wins.sum() + 2), 1 / ((~wins).sum() + 2))
    unit, shares = margins.std() or 1.0, weights / weights.sum()
    inputs = np.column_stack([margins / unit, np.ones(len(margins))])

    def loss_and_gradient(sigmoid: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ sigmoid
        losses = np.logaddexp(0, logits) - targets * logits
        return shares @ losses, (shares * (_logistic(logits) - targets)) @ inputs

    # A negative slope would turn the classifier round on the strength of noise.
    bounds = [(0, None), (None, None)]
    return minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds, tol=1e-12).x / [unit, 1]


def probabilities(margins: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """The (rows, classes) probabilities for (rows, pairs) margins."""
    chances = _logistic(margins * sigmoids[:, 0] + sigmoids[:, 1])
    chances = chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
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
