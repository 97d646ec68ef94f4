"""The evaluator's peer: a formula in float64 NumPy, one row against all others at a time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import expit
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS
from svmtune.kernels.formula.tree import Node

_FUNCTIONS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda a, b: np.where(b == 0, 0, a / b),
    "**": lambda a, b: a * a if b == 2 else a * a * a if b == 3 else a**b,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "softplus": lambda a: np.logaddexp(a, 0),
    "sigmoid": expit,
    "norm1": lambda a: np.abs(a).sum(axis=1, keepdims=True),
    "norm2": lambda a: np.sqrt(np.einsum("ij,ij->i", a, a))[:, None],
    "dot": lambda a, b: np.einsum("ij,ij->i", a, b)[:, None],
}


def plain_score(formula: Node, X: np.ndarray, y: np.ndarray, n_train: int, max_steps: int) -> float:
    """Accuracy at C=1 on the rows after the first `n_train`, or NaN for a formula that fails."""
    train = X[:n_train]
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        if not np.isfinite(_against(formula, X[0], train)).all():
            return np.nan
        matrix = np.array([*pool.map(lambda row: _against(formula, row, train), X)])
    try:
        model = SVC(kernel="precomputed", break_ties=True, max_iter=max_steps)
        model.fit(matrix[:n_train], y[:n_train])
    except ValueError:
        return np.nan
    return np.nan if model.fit_status_ else model.score(matrix[n_train:], y[n_train:])


def _against(formula: Node, row: np.ndarray, others: np.ndarray) -> np.ndarray:
    known = {}

    def value(node: Node) -> np.ndarray | float:
        if node.op == "number":
            return node.value
        if node.op == "name":
            return {"x": row[None], "y": others, "d": np.float64(len(row))}[node.name]
        if node not in known:
            known[node] = (_FUNCTIONS.get(node.op) or getattr(np, node.op))(*map(value, node.args))
        return known[node]

    with np.errstate(all="ignore"):
        values = np.ravel(value(formula))
    known.clear()  # The closure refers to itself, so it would wait for the garbage collector.
    return values
