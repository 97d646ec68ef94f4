"""From a solution on a factor to a model: on the factor's landmarks, or polished exactly."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from svmtune.kernels.factors import FactorOperator
from svmtune.kernels.points import Matrix, Points
from svmtune.svm.engine import Engine
from svmtune.svm.formulation import Dual, Formulation
from svmtune.svm.model import SVMModel, by_pair, leads_of
from svmtune.svm.ovo import Setting
from svmtune.wild import tamed, wild_cells

_LEAST_ROWS, _MOST_ROWS = 10_000, 40_000  # Of an exact fit.
_BYTES_A_PAIR = 2.5  # Half a matrix in float32, and room to work.
_ROWS_A_VECTOR = 1.1, 1.5  # For each support vector of the factor's: at least, and by preference.
_ROUNDS, _CHECKED_ROWS, _JUDGING_ROWS = 3, 2000, 10_000
_WRONG_SIDE, _FEW = 0.1, 0.005  # How far inside a margin counts, and the share that may be.


def on_landmarks(
    svm: SVMModel,
    gram: FactorOperator,
    points: Points,
    formulation: Formulation,
    dual: Dual,
    order: np.ndarray,
    is_squared: bool,
) -> SVMModel:
    """The factor's model, with its landmarks as the vectors. Every class but the last gets a copy
    of them, for the pairs in which it is the first."""
    nystrom, n_classes = gram.nystrom, formulation.n_classes
    assert nystrom
    count, terms = len(nystrom.landmarks), []
    for start, end in pairwise(dual.starts):
        coefs = np.zeros((n_classes - 1, len(order)))
        coefs[:, dual.support[start:end]] = dual.dual_coef[:, start:end]
        if is_squared:  # Its coefficients have no bound, and their terms would cancel in float32.
            terms.append(np.einsum("ki,ij->kj", coefs, gram.G))
        else:
            terms.append(gram.weights(slice(None), coefs))
    coefs = nystrom.whitening.astype(float) @ by_pair(np.array(terms, float))[:count]
    dual_coef = np.zeros((n_classes - 1, n_classes - 1, count))
    dual_coef.swapaxes(0, 1)[np.triu_indices(n_classes - 1)] = coefs.T
    copies = np.tile(nystrom.landmarks, n_classes - 1)
    return replace(
        svm,
        points=points.subset(copies),
        support=order[copies],
        starts=np.arange(n_classes + 1).clip(max=n_classes - 1) * count,
        dual_coef=dual_coef.reshape(n_classes - 1, -1),
        intercept=dual.intercept - nystrom.means @ coefs,
    )


def polished(
    fit: Callable[[np.ndarray], SVMModel],
    rough: SVMModel,
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    near: np.ndarray,
    n_support: int,
    setting: Setting,
    engine: Engine,
) -> SVMModel:
    """An exact fit to the first of the `near` rows, of which `n_support` support the `rough` model.

    If a sample of the others is often inside a margin, those that are join it for another fit.
    Where that would take too many rows, a random part of them is fitted, and the better model kept.
    """
    most = min(_MOST_ROWS, int((engine.memory / _BYTES_A_PAIR) ** 0.5))
    least, wanted = (min(int(factor * n_support), len(near)) for factor in _ROWS_A_VECTOR)

    def shortfalls(svm: SVMModel, some: np.ndarray) -> np.ndarray:
        """The size of each row's error, or how far it is inside the margin."""
        margins = svm.margins(X[some], engine.threads.count)
        if svm.labels is None:
            return np.abs(y[some] - margins[:, 0])
        return 1 - leads_of(margins, svm.labels, y[some])

    def on_margins() -> SVMModel | None:
        rows, rest = np.split(near, [min(max(wanted, _LEAST_ROWS), most)])
        allowed = _WRONG_SIDE
        if rough.labels is None:
            allowed = setting.epsilon + _WRONG_SIDE * tamed(y).std()
        svm = fit(rows)
        for _ in range(_ROUNDS - 1):
            checked = rest[:: len(rest) // _CHECKED_ROWS + 1]
            if not len(rest) or (shortfalls(svm, checked) > allowed).mean() <= _FEW:
                break
            is_late = shortfalls(svm, rest) > allowed
            rows, rest = np.r_[rows, rest[is_late]], rest[~is_late]
            if len(rows) > _ROWS_A_VECTOR[1] * most:
                return None
            svm = fit(rows)
        return svm

    def on_a_sample() -> SVMModel:
        random = np.random.default_rng(0)
        pool = random.permutation(near[: max(wanted, most)])
        rows = pool[:most]
        if rough.labels is not None:  # A rare class must not drop out.
            rows = np.union1d(rows, pool[np.unique(y[pool], return_index=True)[1]])
        others = np.setdiff1d(near, rows)
        if rough.labels is None:  # A wild target would be the only judge.
            others = np.setdiff1d(others, wild_cells(y).rows)
        judges = random.permutation(others)[:_JUDGING_ROWS]

        def error(svm: SVMModel) -> float:
            found = shortfalls(svm, judges)
            return float(weights[judges] @ (found**2 if svm.labels is None else found > 1))

        return min(fit(rows), rough, key=error)

    return (least <= most and on_margins()) or on_a_sample()
