"""What a learned map minimises: the leave-one-out loss of kernel ridge regression on some rows."""

from typing import NamedTuple

import numpy as np

from svmtune.kernels.learned import Parts, distances, terms_at
from svmtune.kernels.leave_one_out import LeaveOneOut, manhattan_gradient

LEAST_RIDGE = 1e-3  # Float32 could not invert the matrix with less.
_SOFTNESS = 0.3  # Of the mean squared error. A regression's loss is linear well beyond it.


class Parameters(NamedTuple):
    """What is learned. A first axis of 2 has the Laplacian term, and then the Cauchy term.

    All but the combinations and the biases are logarithms, and are 0 for the plain kernels.
    """

    slopes: np.ndarray  # (2, bins)
    weights: np.ndarray  # (2, columns)
    shared_weights: np.ndarray  # (columns,), for both terms.
    gammas: np.ndarray  # (2,)
    combinations: np.ndarray  # (columns, combinations)
    balance: np.ndarray  # (1,): half the log odds of the Laplacian term's share.
    ridge: np.ndarray  # (1,)
    # These two turn the fitted values into probabilities, and serve only the loss of classes.
    sharpness: np.ndarray  # (1,)
    biases: np.ndarray  # (classes,)

    def flat(self) -> np.ndarray:
        return np.concatenate([each.ravel() for each in self])

    def like(self, flat: np.ndarray) -> "Parameters":
        """Views of a flat array, in these shapes."""
        start, parts = 0, []
        for each in self:
            parts.append(flat[start : (start := start + each.size)].reshape(each.shape))
        return Parameters(*parts)

    @property
    def laplacian_share(self) -> float:
        return float(1 / (1 + np.exp(-2 * self.balance[0])))

    @property
    def whole_ridge(self) -> float:
        return float(np.exp(self.ridge[0]) + LEAST_RIDGE)


class Objective(NamedTuple):
    """The training rows, as the loss reads them."""

    ramps: np.ndarray  # (rows, bins): how far each row is through each bin, times its plain rise.
    owners: np.ndarray  # Each bin's column. They ascend.
    Y: np.ndarray  # (rows, targets or classes), centred and of unit size.
    has_classes: bool

    def maps(self, at: Parameters, ramps: np.ndarray) -> np.ndarray:
        """(2, columns, rows): the monotone maps of some rows, from ramps of shape (bins, rows)."""
        # One product with a matrix that is mostly zeros is faster than sums over each column.
        spread = np.zeros((2, at.weights.shape[1], len(self.owners)), ramps.dtype)
        spread[:, self.owners, np.arange(len(self.owners))] = np.exp(at.slopes)
        return spread @ ramps

    def parts(self, at: Parameters, maps: np.ndarray) -> Parts:
        """The features of the kernel's two terms, each of shape (features, rows)."""
        laplacian, cauchy = maps * weights_at(at)[:, :, None]
        return Parts(laplacian, np.vstack([cauchy, combinations_at(at).T @ maps[1]]))

    def loss_and_gradient(self, at: Parameters, rows: np.ndarray) -> tuple[float, Parameters]:
        ramps, n_columns = self.ramps[rows].T, at.weights.shape[1]
        maps, share = self.maps(at, ramps), at.laplacian_share
        parts = self.parts(at, maps)
        laplacian, cauchy = terms_at(*distances(*[Parts(*(each.T for each in parts))] * 2))
        matrix = share * laplacian + (1 - share) * cauchy
        matrix.flat[:: len(rows) + 1] += at.whole_ridge
        fit = LeaveOneOut(matrix, self.Y[rows])
        loss, by_residual, by_sharpness, by_biases = (
            _loss_of_classes(fit.residuals, self.Y[rows], at)
            if self.has_classes
            else (*_loss_of_values(fit.residuals), 0 * at.sharpness, 0 * at.biases)
        )
        by_entry = fit.by_matrix(by_residual)

        by_manhattan, by_square = by_entry * laplacian, by_entry * cauchy
        by_balance = 2 * share * (1 - share) * (by_manhattan.sum() - by_square.sum())
        by_square *= cauchy
        by_laplacian = manhattan_gradient(parts.laplacian, by_manhattan) * -share
        by_cauchy = parts.cauchy * by_square.sum(axis=0) - parts.cauchy @ by_square
        by_cauchy *= -4 * (1 - share)

        by_sums, weights = by_cauchy[n_columns:], weights_at(at)
        by_maps = np.stack([by_laplacian, by_cauchy[:n_columns]]) * weights[:, :, None]
        by_weights = np.einsum("pcr,pcr->pc", by_maps, maps)
        by_maps[1] += combinations_at(at) @ by_sums
        by_slopes = (by_maps @ ramps.T)[:, self.owners, np.arange(len(self.owners))]
        return loss, Parameters(
            slopes=by_slopes * np.exp(at.slopes),
            weights=by_weights,
            shared_weights=by_weights.sum(axis=0),
            gammas=np.array([by_weights[0].sum(), np.vdot(by_cauchy, parts.cauchy)]),
            combinations=maps[1] @ by_sums.T * np.exp(at.gammas[1]),
            balance=np.array([by_balance]),
            ridge=np.trace(by_entry) * np.exp(at.ridge),
            sharpness=by_sharpness,
            biases=by_biases,
        )


def weights_at(at: Parameters) -> np.ndarray:
    return np.exp(at.weights + at.shared_weights + at.gammas[:, None])


def combinations_at(at: Parameters) -> np.ndarray:
    return at.combinations * np.exp(at.gammas[1])


def _loss_of_values(residuals: np.ndarray) -> tuple[float, np.ndarray]:
    """The rows times the logarithm of a soft absolute error, so that no few rows decide it."""
    squares = residuals**2
    sizes = np.sqrt(squares + _SOFTNESS * squares.mean() + 1e-30)
    slopes = residuals * (1 / sizes + _SOFTNESS * (1 / sizes).mean())
    return len(residuals) * float(np.log(sizes.sum())), slopes * (len(residuals) / sizes.sum())


def _loss_of_classes(
    residuals: np.ndarray, Y: np.ndarray, at: Parameters
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The mean of two negative log likelihoods: of Gaussian errors, and of a softmax."""
    total, is_own = (residuals**2).sum() + 1e-30, Y > 0
    fitted = (Y - residuals) * np.exp(at.sharpness)
    logits = fitted + at.biases
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    by_logit = (np.exp(logits) - is_own) / 2
    loss = (len(Y) / 2 * np.log(total) - logits[is_own].sum()) / 2
    by_residual = residuals * (len(Y) / total / 2) - by_logit * np.exp(at.sharpness)
    return float(loss), by_residual, np.array([np.vdot(by_logit, fitted)]), by_logit.sum(axis=0)
