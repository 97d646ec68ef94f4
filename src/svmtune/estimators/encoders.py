"""The `preprocessor` step of a model that takes raw tables or images."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from svmtune.io.encoding import TableEncoding
from svmtune.io.frames import code_table
from svmtune.io.image_encoding import ImageEncoding
from svmtune.io.schema import Schema


class TableEncoder(TransformerMixin, BaseEstimator):
    """Takes raw columns, a data frame's by name. It fills gaps, and encodes text one-hot."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @classmethod
    def fitted(cls, schema: Schema, encoding: Any) -> Self:
        encoder = cls(schema)
        encoder.encoding_ = encoding
        return encoder

    def fit(self, X: Any, y: Any = None) -> Self:
        self.encoding_ = TableEncoding.fit(self.schema, code_table(X, self.schema))
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.encoding_(code_table(X, self.schema))


class ImageEncoder(TransformerMixin, BaseEstimator):
    """Takes an array of images, the path of a file or a folder, or a list of paths or of images."""

    def __init__(self, encoding: ImageEncoding) -> None:
        self.encoding = encoding

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.encoding(X)

    def __sklearn_is_fitted__(self) -> bool:
        return True
