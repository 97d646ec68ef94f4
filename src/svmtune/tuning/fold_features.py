"""Every row's features, as a fold that has seen only its training rows makes them."""

import numpy as np
from scipy import sparse

from svmtune.features.scaling import Scaling
from svmtune.kernels.points import Matrix, dense
from svmtune.tuning.folds import Samples, take_rows
from svmtune.tuning.recipe import Preprocessor


def fold_features(
    samples: Samples,
    preprocessor: Preprocessor | None,
    scale: str | None,
    training_rows: np.ndarray,
) -> Matrix:
    X = preprocessed(samples, preprocessor, training_rows)
    return Scaling.fit(scale, X[training_rows])(X) if scale else X


def preprocessed(
    samples: Samples, preprocessor: Preprocessor | None, training_rows: np.ndarray
) -> Matrix:
    if preprocessor is None:
        return samples.X
    X, transform = preprocessor(samples.take(training_rows))
    if len(others := np.setdiff1d(np.arange(len(samples)), training_rows)):
        rest = transform(take_rows(samples.X, others))
        X = sparse.vstack([X, rest], "csr") if sparse.issparse(X) else np.vstack([X, dense(rest)])
    _, places = np.unique(np.concatenate([training_rows, others]), return_index=True)
    return X[places]
