"""The `preprocessor` step of a loaded model of images."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from svmtune.files.data.image_encoding import ImageEncoding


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
