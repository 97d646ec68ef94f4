"""The filters of one frequency, applied by FFT, and the pooling of their responses."""

import math

import numpy as np
from scipy import fft

from svmtune.images.pixels import Shape

# The envelope's deviation in wavelengths, for a bandwidth of one octave.
_DEVIATION = 3 / math.pi * math.sqrt(math.log(2) / 2)
_REACH = 3  # Deviations of the envelope by which an image is padded.
_POOL_DEVIATION = 0.4  # In cells.


class Scale:
    """A filter passes only frequencies near its own, so only that window of the spectrum is
    multiplied and transformed back. This gives the same response on a coarser grid, of two points
    a wavelength, in a fraction of the time.
    """

    def __init__(self, shape: Shape, frequency: float, n_orientations: int, cells: Shape) -> None:
        angles = np.arange(n_orientations) * math.pi / n_orientations
        self.down = _Axis(shape[0], frequency, np.sin(angles), cells[0])
        self.across = _Axis(shape[1], frequency, np.cos(angles), cells[1])
        self._bins = self.down.bins[:, :, None] * self.across.length + self.across.bins[:, None, :]
        self._gains = self.down.gains[:, :, None] * self.across.gains[:, None, :]

    def magnitudes(self, images: np.ndarray) -> np.ndarray:
        """Of the shape (images, orientations, *grid), at `down.places` and `across.places`."""
        padded = np.pad(images, [(0, 0), self.down.padding, self.across.padding], "symmetric")
        windows = fft.fft2(padded).reshape(len(images), -1).take(self._bins, axis=1)
        windows *= self._gains
        return np.abs(fft.ifft2(windows, overwrite_x=True))

    def pooled(self, images: np.ndarray) -> np.ndarray:
        """Of the shape (images, orientations, *cells)."""
        return self.down.pool @ self.magnitudes(images) @ self.across.pool.T


class _Axis:
    """A filter with a round envelope is the product of one along each axis."""

    def __init__(self, side: int, frequency: float, directions: np.ndarray, n_cells: int) -> None:
        deviation = _DEVIATION / frequency
        margin = math.ceil(_REACH * deviation)
        self.length = length = fft.next_fast_len(side + 2 * margin, real=True)
        self.padding = margin, length - side - margin
        width = fft.next_fast_len(math.ceil(2 * frequency * length), real=True)
        centres = frequency * directions[:, None]
        bins = np.rint(centres * length).astype(int) + np.arange(width) - width // 2
        gains = np.exp(-2 * (math.pi * deviation * (bins / length - centres)) ** 2)
        self.bins, self.gains = bins % length, (gains * width / length).astype(np.float32)
        step = length / width
        self.places = places = np.arange(width) * step - margin  # In pixels of the image.

        cell = side / n_cells
        middles = (np.arange(n_cells)[:, None] + 0.5) * cell - 0.5
        # No narrower than the grid can resolve, or a feature would depend on where the grid fell.
        spread = max(_POOL_DEVIATION * cell, 0.5 * step)
        distances = np.abs(places - middles) / spread
        weights = np.exp(-0.5 * distances**2) * (distances < 6)  # Denormal numbers are slow.
        # Out in the padding, the FFT's wrapping mixes in the opposite edge.
        edges = np.clip([places - step / 2, places + step / 2], -0.5, side - 0.5)
        weights *= edges[1] - edges[0]
        self.pool = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
