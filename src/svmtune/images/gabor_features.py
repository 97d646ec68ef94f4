"""The bank of Gabor filters as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmtune.images.gabor import GaborBank
from svmtune.images.pixels import as_images


class GaborFeatures(TransformerMixin, BaseEstimator):
    """How strong an image's edges are, at each scale and orientation, in each cell of a grid.

    It takes images of one size, as an array of the shape (n, height, width), (n, height, width,
    channels) or (n, pixels), and gives float32 rows. `fit` learns nothing but the size. Colour
    becomes grey, and neither brightness nor contrast matters.

    Parameters
    ----------
    n_scales : int
        The number of wavelengths, up to 8. They are half an octave apart, and the shortest suits
        the size of the images.
    n_orientations : int
        The number of directions, up to 32, spread evenly over half a turn.
    image_shape : (height, width), optional
        For rows of pixels that are not square images.
    n_jobs : int, optional
        The number of threads, by default one a core. It does not change the result.

    Attributes
    ----------
    image_shape_ : (height, width)
    frequencies_ : array of shape (n_scales,)
        In cycles a pixel.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 64, 64))
    >>> GaborFeatures().fit_transform(images).shape
    (3, 5808)
    """

    def __init__(
        self,
        n_scales: int = 6,
        n_orientations: int = 8,
        *,
        image_shape: tuple[int, int] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_scales = n_scales
        self.n_orientations = n_orientations
        self.image_shape = image_shape
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the images' size.

        Parameters
        ----------
        X : array of shape (n, height, width), (n, height, width, channels) or (n, pixels)
            The images.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        height, width = as_images(X, self.image_shape).shape[1:3]
        self._bank = GaborBank((height, width), self.n_scales, self.n_orientations)
        self.image_shape_, self.frequencies_ = self._bank.shape, self._bank.frequencies
        self.n_features_in_ = height * width
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The features of some images.

        Parameters
        ----------
        X : array of shape (n, height, width), (n, height, width, channels) or (n, pixels)
            The images.

        Returns
        -------
        ndarray of shape (n, n_features)
        """
        check_is_fitted(self)
        return self._bank(X, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as "scale0_orientation3_row2_column5".

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        bank, name = self._bank, "scale{}_orientation{}_row{}_column{}".format
        places = np.ndindex(bank.n_scales, bank.n_orientations, *bank.cells)
        return np.array([name(*place) for place in places], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
