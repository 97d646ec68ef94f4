"""The `preprocessor` step of a model that the command trained on a table."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from svmtune.files.data.encoding import TableEncoding
from svmtune.files.data.schema import Schema


class TableEncoder(TransformerMixin, BaseEstimator):
    """Takes raw columns, a data frame's by name. It fills gaps, and encodes text one-hot."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def fit(self, X: Any, y: Any = None) -> Self:
        self.encoding_ = TableEncoding.fit(self.schema, self.schema.code(X))
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.encoding_(self.schema.code(X))
