"""The plain kernel matrix."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import check_pairwise_arrays

from svmtune.estimators.svm import DEFAULTS, resolve_kernel
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.kernels.operators import require_finite
from svmtune.kernels.points import Measure, prepare_points
from svmtune.runtime.memory import require_memory, spare_memory
from svmtune.runtime.threads import open_threads
from svmtune.svm.model import strips


def kernel_matrix(kernel: KernelSpec, X: Any, Y: Any = None, **params: Any) -> np.ndarray:
    """The kernel between every row of X and every row of Y, in float64.

    Parameters
    ----------
    kernel : str or callable
        A built-in kernel's name, a formula or a function.
    X : array or sparse matrix
        The rows of the result.
    Y : array or sparse matrix, optional
        By default X. Where the matrix is for predicting, these are the training rows.
    **params
        The kernel's parameters. `gamma`, `degree` and `coef0` have the defaults of `SVC`, with
        "scale" taken from Y.

    Returns
    -------
    ndarray of shape (len(X), len(Y))

    Examples
    --------
    >>> kernel_matrix("sum(min(x, y)) + shift", [[1, 4], [2, 3]], shift=10)
    array([[15., 14.],
           [14., 15.]])
    """
    measure = family(kernel).measure
    if measure is Measure.GIVEN:
        raise ValueError("A precomputed kernel is a matrix already.")
    X, Y = check_pairwise_arrays(X, Y, dtype=np.float64)
    function = resolve_kernel(kernel, DEFAULTS, params, Y)
    shape = X.shape[0], Y.shape[0]
    require_memory(
        8 * shape[0] * shape[1], spare_memory(), f"A {shape[0]:,} by {shape[1]:,} kernel matrix"
    )
    # Centring leaves the linear SVM as it is, but not its matrix.
    measure = Measure.DOT if measure is Measure.CENTRED_DOT else measure
    points, matrix = prepare_points(measure, Y, np.arange(shape[1])), np.empty(shape)

    def fill(rows: slice) -> None:
        matrix[rows] = require_finite(function.name, function.against(points, X[rows]))

    with open_threads(None) as threads:
        threads.map(fill, strips(*shape))
    return matrix
