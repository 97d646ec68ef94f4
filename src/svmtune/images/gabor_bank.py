"""From images to Gabor features. Saved models rely on these numbers staying as they are."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.images.pixels import Shape, as_images, check_finite, check_size, grey
from svmtune.runtime.memory import require_memory, spare_memory

if TYPE_CHECKING:
    from svmtune.images.gabor_filters import Scale

MAX_SCALES, MAX_ORIENTATIONS = 8, 32
USUAL_SIDE = 64  # Larger images get longer waves, as if they had been shrunk to this.
_TOP_FREQUENCY = 0.35  # In cycles a pixel.
_CELLS = 11  # Along the side of a square image.
_SMALLEST_CELL = 2
_BATCH_PIXELS = 2**15  # A batch's spectra then stay in the processor's cache.
_FAINTEST = 1e-4  # Of an image's contrast. Weaker responses are rounding, and are not amplified.


@dataclass(frozen=True)
class GaborBank:
    shape: Shape
    n_scales: int = 6
    n_orientations: int = 8

    def __post_init__(self) -> None:
        for name, most in (("n_scales", MAX_SCALES), ("n_orientations", MAX_ORIENTATIONS)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= most:
                raise ValueError(f"{name} must be a whole number from 1 to {most}; got {value!r}.")
        check_size(self.shape)

    @property
    def frequencies(self) -> np.ndarray:
        """In cycles a pixel, half an octave apart."""
        top = _TOP_FREQUENCY * min(1, USUAL_SIDE / self._side)
        return top / 2 ** (np.arange(self.n_scales) / 2)

    @property
    def cells(self) -> Shape:
        cell = max(self._side / _CELLS, _SMALLEST_CELL)
        return max(round(self.shape[0] / cell), 1), max(round(self.shape[1] / cell), 1)

    @property
    def n_features(self) -> int:
        return self.n_scales * self.n_orientations * math.prod(self.cells)

    @property
    def _side(self) -> float:
        return math.sqrt(math.prod(self.shape))

    @cached_property
    def scales(self) -> list["Scale"]:
        from svmtune.images.gabor_filters import Scale  # SciPy's FFT is slow to import.

        return [Scale(self.shape, f, self.n_orientations, self.cells) for f in self.frequencies]

    def __call__(self, X: Any, n_jobs: int | None = None, dtype: type = np.float32) -> np.ndarray:
        """A row for each image: by scale, then orientation, then the cell's row and column."""
        from svmtune.runtime.threads import open_threads  # Reading a table needs no Numba.

        images, scales = as_images(X, self.shape), self.scales
        check_finite(images)
        needed = len(images) * self.n_features * np.dtype(dtype).itemsize
        require_memory(needed, spare_memory(), f"Holding the features of {len(images):,} images")
        features: np.ndarray = np.empty((len(images), self.n_features), dtype)
        by_scale = features.reshape(len(images), self.n_scales, self.n_orientations, *self.cells)
        step = max(_BATCH_PIXELS // math.prod(self.shape), 1)

        def fill(start: int) -> None:
            batch = _standardised(grey(images[start : start + step]))
            for number, scale in enumerate(scales):
                by_scale[start : start + step, number] = _normalised(scale.pooled(batch))

        with open_threads(n_jobs) as threads:
            threads.map(fill, range(0, len(images), step))
        return features


def _standardised(images: np.ndarray) -> np.ndarray:
    """So that neither brightness, contrast nor the pixels' unit matters."""
    values = images.astype(float, order="C")
    values -= values.min(axis=(1, 2), keepdims=True)
    spans = values.max(axis=(1, 2), keepdims=True)
    values /= np.where(spans > 0, spans, 1)
    return (values - values.mean(axis=(1, 2), keepdims=True)).astype(np.float32)


def _normalised(responses: np.ndarray) -> np.ndarray:
    """Against the cell's strength over all orientations, plus the image's, which keeps blank
    cells quiet. The root then stops a few strong edges from ruling every distance.
    """
    strengths = np.sqrt(np.square(responses).mean(axis=1, keepdims=True))
    usual = strengths.mean(axis=(2, 3), keepdims=True)
    return np.sqrt(responses / (strengths + usual + _FAINTEST))
