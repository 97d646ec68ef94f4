"""Each column's contribution to a row's output: its Shapley value, against the typical row.

A walk starts at the typical row. Each step swaps one column between its typical value and the row's
own, and the contributions are weighted sums of the outputs along the way.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmtune.data.documents import Documents, RowsWithText, values_of, with_documents
from svmtune.kernels.points import dense
from svmtune.kernels.storage import runs
from svmtune.messages import listed, option
from svmtune.model.model import Model
from svmtune.runtime.threads import open_threads
from svmtune.svm.walks import Walker

_EXACT_COLUMNS = 8  # Up to this many, the walk visits every subset of the columns.
# Otherwise it adds them in some random orders, and then takes them out in the same ones.
_MOST_ORDERS, _FEWEST_ORDERS, _ORDERED_COLUMNS = 16, 2, 480
_VALUES_AT_ONCE, _MOST_ROWS_AT_ONCE = 1 << 21, 64
_ROUNDING = 1e-3  # The error that float32 may add to a margin, as a share of the largest change.


class Walk(NamedTuple):
    """The steps through some columns, and what the output after each counts for."""

    swaps: np.ndarray  # The position among the columns that each step swaps.
    weights: sparse.csr_array  # (columns, steps + 1)

    @property
    def sizes(self) -> np.ndarray:
        """How many columns have the row's own value, at the start and after each step."""
        turns = np.empty(len(self.swaps), int)
        turns[np.argsort(self.swaps, kind="stable")] = np.concatenate(
            [np.arange(count) for count in np.bincount(self.swaps)]
        )
        return np.r_[0, np.cumsum(1 - 2 * (turns % 2))]

    def masks(self, points: slice) -> np.ndarray:
        """(points, columns): whether each column has the row's own value there."""
        swaps, count = np.r_[-1, self.swaps], self.weights.shape[0]
        before = np.bincount(self.swaps[: max(points.start - 1, 0)], minlength=count)
        return (before + (swaps[points, None] == np.arange(count)).cumsum(axis=0)) % 2 == 1


def _every_subset(count: int) -> Walk:
    """A Gray code, with Shapley's own weights."""
    codes = np.arange(2**count) ^ (np.arange(2**count) >> 1)
    masks = (codes[:, None] >> np.arange(count)) & 1
    sizes = masks.sum(axis=1, keepdims=True)
    shares = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    weights = np.where(masks, 1, -1) * shares[sizes - masks]
    return Walk(np.diff(masks, axis=0).nonzero()[1], sparse.csr_array(weights.T))


def _random_orders(keys: np.ndarray) -> Walk:
    """Antithetic permutations. `keys` has a line for each, by which it sorts the columns."""
    orders, count = np.argsort(keys, axis=1), keys.shape[1]
    swaps, steps = np.tile(orders, 2).ravel(), np.arange(2 * orders.size)
    shares = np.where(steps // count % 2, -1, 1) / (2 * len(orders))
    places = np.r_[swaps, swaps], np.r_[steps + 1, steps]
    return Walk(swaps, sparse.csr_array((np.r_[shares, -shares], places)))


class Explainer:
    """Explains one model's score for a class, or for regression its prediction."""

    def __init__(self, model: Model) -> None:
        if model.schema.images:
            raise ValueError("A model of images has no columns to explain.")
        if model.typical is None:
            raise ValueError(
                "This model has no typical row to compare with. Only a search keeps one, since "
                "svmtune 0.5, and with a preprocessor of your own only if X is an array of numbers."
            )
        self._model, self._typical = replace(model, n_jobs=1), model.typical
        self._n_jobs, self._is_sparse = model.n_jobs, model.schema.sparse
        self._is_read = ~np.isin(np.arange(len(self._typical)), model.schema.dropped)
        count = min(max(_ORDERED_COLUMNS // len(self._typical), _FEWEST_ORDERS), _MOST_ORDERS)
        self._keys = np.random.default_rng(0).random((count, len(self._typical)))
        typical = self._like(self._no_rows(), self._typical[None])
        self._base_margins, self._features = model.margins(typical), model.features(typical)
        self._walker = Walker.of(model.svms, self._features)

    @property
    def base_value(self) -> Any:
        """The output for the typical row: a number, or one for each class or target."""
        base = self._model.smooth_decisions_from(self._base_margins)[0]
        return base if base.ndim else float(base)

    def outputs_for(self, X: Any, of: Any) -> tuple[np.ndarray, int]:
        """For each row, the column of `decisions` to explain. And the sign that it is given."""
        model, labels, zeros = self._model, self._model.labels, np.zeros(X.shape[0], int)
        if of is None and model.n_targets == 1:
            has_many = labels is not None and len(labels) > 2
            return (np.searchsorted(labels, model.predict(X)) if has_many else zeros), 1  # type: ignore[arg-type]
        if labels is None and model.n_targets == 1:
            raise ValueError(f"{option('of')} picks a class or a target, and there is only one.")
        names = model.schema.target_names(model.n_targets) if labels is None else labels.tolist()
        if labels is None and of in range(len(names)):
            return zeros + int(of), 1
        if of not in names:
            kind, given = "a target" if labels is None else "a class", f"; got {of!r}"
            raise ValueError(
                f"{option('of')} must name {kind}: {listed(names)}{given * (of is not None)}."
            )
        if labels is not None and len(labels) == 2:
            return zeros, 1 if of == names[1] else -1
        return zeros + names.index(of), 1

    def contributions(self, X: Any, of: Any = None) -> Any:
        """(rows, columns), which are sparse if X is."""
        (outputs, sign), width = self.outputs_for(X, of), len(self._typical)
        was_sparse = sparse.issparse(X)
        X = sparse.csr_matrix(X) if self._is_sparse else dense(X)
        per_row = width * max(self._features.shape[1], len(self._keys) * self._base_margins.size)
        height = min(max(_VALUES_AT_ONCE // (2 * per_row), 1), _MOST_ROWS_AT_ONCE)
        with open_threads(self._n_jobs) as threads:
            parts = threads.map(
                lambda rows: self._of_rows(X[rows], outputs[rows]),
                runs(0, X.shape[0], 1 if self._is_sparse else height),
            )
        found = sign * sparse.vstack(parts, "csr")
        return sparse.csr_array(found) if was_sparse else found.toarray()

    def _of_rows(self, X: Any, outputs: np.ndarray) -> sparse.csr_matrix:
        """A column at its typical value changes nothing, so the walk leaves it out."""
        values, typical, shape = values_of(X), self._typical, (len(outputs), len(self._typical))
        if self._is_sparse:
            differs = dense(values != 0)
        else:
            differs = (values != typical) & ~(np.isnan(values) & np.isnan(typical))
        if not len(columns := np.flatnonzero(self._is_read & differs.any(axis=0))):
            return sparse.csr_matrix(shape)
        is_exact = self._is_read.sum() <= _EXACT_COLUMNS
        walk = _every_subset(len(columns)) if is_exact else _random_orders(self._keys[:, columns])

        def explained(margins: np.ndarray) -> np.ndarray:
            decisions = self._model.smooth_decisions_from(margins.reshape(-1, margins.shape[2]))
            return decisions.reshape(*margins.shape[:2], -1)[np.arange(len(outputs)), :, outputs]

        own = self._model.margins(X)[:, None]
        margins = self._by_distances(walk, X, columns, own)
        along = explained(self._by_predicting(walk, X, columns) if margins is None else margins)
        shares = (walk.weights @ (along - along[:, :1]).T).T * differs[:, columns]
        # What rounding has left over goes to the columns by their sizes, so that the sum is exact.
        change = explained(own) - explained(np.broadcast_to(self._base_margins, own.shape))
        sizes = np.abs(shares) / np.abs(shares).sum(axis=1, keepdims=True).clip(1e-300)
        shares += sizes * (change - shares.sum(axis=1, keepdims=True))
        places = np.arange(len(outputs)).repeat(len(columns)), np.tile(columns, len(outputs))
        return sparse.csr_matrix((shares.ravel(), places), shape)

    def _by_distances(
        self, walk: Walk, X: Any, columns: np.ndarray, own: np.ndarray
    ) -> np.ndarray | None:
        """(rows, points, class pairs) of margins, or None if the shortcut does not hold."""
        if not self._walker:
            return None
        changed = self._model.features(self._mixed(X, columns, np.eye(len(columns), dtype=bool)))
        changed = changed.reshape(len(own), len(columns), -1)
        # It takes the features for a sum over the columns, which a map after PCA is not.
        summed = self._features + (changed - self._features).sum(axis=1)
        if not np.allclose(summed, self._model.features(X), 0, 1e-9 * np.abs(changed).max()):
            return None
        margins = self._walker.margins(changed, walk.swaps)
        error = np.abs(margins[:, walk.sizes == len(columns)] - own).max()
        return margins if error <= _ROUNDING * np.abs(margins - self._base_margins).max() else None

    def _by_predicting(self, walk: Walk, X: Any, columns: np.ndarray) -> np.ndarray:
        width = len(columns) if self._is_sparse else max(X.shape[1], self._features.shape[1])
        parts = [
            self._model.margins(self._mixed(X, columns, walk.masks(points)))
            for points in runs(0, len(walk.swaps) + 1, _VALUES_AT_ONCE // (X.shape[0] * width) + 1)
        ]
        return np.concatenate(
            [each.reshape(X.shape[0], -1, each.shape[1]) for each in parts], axis=1
        )

    def _mixed(self, X: Any, columns: np.ndarray, masks: np.ndarray) -> Any:
        """For each row and each mask in turn: the typical row, with the row's masked values."""
        if self._is_sparse:
            points, places = masks.nonzero()
            cells = dense(X[:, columns])[0, places], (points, columns[places])
            return sparse.csr_matrix(cells, (len(masks), X.shape[1]))
        whole = np.zeros((len(masks), X.shape[1]), bool)
        whole[:, columns] = masks
        values = np.where(whole, values_of(X)[:, None], self._typical)
        return self._like(X, values.reshape(-1, X.shape[1]))

    def _like(self, X: Any, values: np.ndarray) -> Any:
        if self._is_sparse:
            return sparse.csr_matrix(values)
        return replace(X, values=values) if isinstance(X, RowsWithText) else values

    def _no_rows(self) -> Any:
        documents = {feature: Documents(()) for feature in self._model.schema.free_text}
        return with_documents(np.empty((0, len(self._typical))), documents)
