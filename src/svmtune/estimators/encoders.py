"""scikit-learn transformers that show a model's first steps, as a pipeline's "preprocessor"."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, validate_data

from svmtune.data.frames import code_table
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.features.encoding import TableEncoding
from svmtune.features.map_learning import Examples, learn_map
from svmtune.features.projection import Projection
from svmtune.features.reduction import Reduction
from svmtune.features.scaling import resolve_scale
from svmtune.features.steps import Step
from svmtune.images.encoding import ImageEncoding
from svmtune.svm.solvers import EXACT_ROWS


class TableEncoder(TransformerMixin, BaseEstimator):
    """Takes raw columns, a data frame's by name, and encodes each as its kind requires."""

    def __init__(self, schema: Schema, rescales: bool = False, is_regression: bool = False) -> None:
        self.schema, self.rescales, self.is_regression = schema, rescales, is_regression

    @property
    def n_features_in_(self) -> int:
        return self.encoding_.n_features_in

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema.names:
            raise AttributeError("The training table's columns had no names.")
        return np.array(self.schema.names, object)

    def fit(self, X: Any, y: Any = None) -> Self:
        targets = np.asarray(y, float) if self.is_regression and y is not None else None
        rows = code_table(X, self.schema)
        self.encoding_ = TableEncoding.fit(
            self.schema, rows, rescales=self.rescales, targets=targets
        )
        return self

    def transform(self, X: Any) -> Any:
        return self.encoding_(code_table(X, self.schema))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        columns = _check_feature_names_in(self, input_features).tolist()
        return np.array(self.encoding_.feature_names(self.schema, columns), object)


class ImageEncoder(TransformerMixin, BaseEstimator):
    """Takes an array of images, the path of a file or a folder, or a list of paths or of images."""

    def __init__(self, encoding: ImageEncoding) -> None:
        self.encoding = encoding

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.encoding(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return _numbered("gabor" if self.encoding.bank else "pixel", self.encoding.n_features_out)

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Projector(TransformerMixin, BaseEstimator):
    """A fitted step that cannot be fitted again.

    The usual one is what a model file keeps of scalers, column selectors and PCA: one affine map.
    """

    def __init__(self, step: Step, n_features_in: int) -> None:
        self.step, self.n_features_in = step, n_features_in

    @property
    def n_features_in_(self) -> int:
        return self.n_features_in

    def fit(self, X: Any, y: Any = None) -> Self:
        # Kept as it is, it would carry what it learned from every row into each fold.
        if not isinstance(self.step, Projection):
            raise ValueError(
                f"The step {type(self.step).__name__} has no scikit-learn transformer, so this "
                "pipeline cannot be fitted again. Fit the search again instead."
            )
        raise ValueError(
            "A model file keeps a preprocessor's numbers only, so it cannot be fitted again. "
            "Give the original with set_params(preprocessor=...)."
        )

    def transform(self, X: Any) -> Any:
        return self.step(validate_data(self, X, accept_sparse="csr", reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return _names_after(self.step, _check_feature_names_in(self, input_features))

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Reducer(TransformerMixin, BaseEstimator):
    """The scaling, selection and PCA of a search with `select` or `pca`, at the winner's sizes."""

    def __init__(self, scale: str | None, has_classes: bool, sizes: dict[str, int]) -> None:
        self.scale, self.has_classes, self.sizes = scale, has_classes, sizes

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, multi_output=True)
        scale = resolve_scale(self.scale, None, X)
        _, (step,) = Reduction(None, scale, self.has_classes, self.sizes).fit(Samples(X, y), {})
        self.step_ = step
        return self

    def transform(self, X: Any) -> Any:
        return self.step_(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return _names_after(self.step_, _check_feature_names_in(self, input_features))


class MapLearner(TransformerMixin, BaseEstimator):
    """Maps each feature by a monotone function that is learned from the target."""

    def __init__(self, has_classes: bool, is_for_own_kernel: bool) -> None:
        self.has_classes, self.is_for_own_kernel = has_classes, is_for_own_kernel

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, multi_output=True)
        examples = Examples(
            X, y, self.has_classes, np.ones(len(y)), learns_locally=len(y) > EXACT_ROWS
        )
        self.step_ = learn_map(examples, is_for_own_kernel=self.is_for_own_kernel)
        return self

    def transform(self, X: Any) -> Any:
        return self.step_(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return _names_after(self.step_, _check_feature_names_in(self, input_features))


def _names_after(step: Step, names: np.ndarray) -> np.ndarray:
    sources = step.sources
    return _numbered("component", step.n_features_out) if sources is None else names[sources]


def _numbered(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in range(count)], object)
