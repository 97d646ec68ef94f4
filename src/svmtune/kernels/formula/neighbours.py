"""Functions of a whole row whose features have an order: a series, a spectrum or an image.

Each takes a matrix of rows, and gives one of the same shape.
"""

from collections.abc import Callable

import numpy as np

# For each feature of a 2 x 2 square, by its row and column: the step down and the step right.
EDGE_STEPS = {(0, 0): (0, 1), (0, 1): (1, 0), (1, 0): (-1, 0), (1, 1): (0, -1)}


def image_shape(n_features: int, width: float) -> tuple[int, int]:
    if not (width >= 1 and width % 1 == 0 and n_features % width == 0):
        raise ValueError(f"{n_features:,} features are no image of width {width:g}.")
    return n_features // int(width), int(width)


def windows(length: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each position's neighbourhood starts and ends."""
    if not radius >= 0:
        raise ValueError(f"The radius of a neighbourhood must be 0 or more; got {radius:g}.")
    places, reach = np.arange(length), int(min(radius + 0.5, length))
    return np.maximum(places - reach, 0), np.minimum(places + reach + 1, length)


def window_means(length: int, radius: float) -> np.ndarray:
    """The matrix whose rows average each position's neighbourhood."""
    (starts, ends), places = windows(length, radius), np.arange(length)
    return ((starts[:, None] <= places) & (places < ends[:, None])) / (ends - starts)[:, None]


def _diff(rows: np.ndarray) -> np.ndarray:
    return np.diff(rows, append=rows[:, -1:])


def _smooth(rows: np.ndarray, radius: float) -> np.ndarray:
    starts, ends = windows(rows.shape[1], radius)
    sums = np.cumsum(np.pad(rows, ((0, 0), (1, 0))), axis=1)
    return (sums.take(ends, axis=1) - sums.take(starts, axis=1)) / (ends - starts)


def _pool(rows: np.ndarray, radius: float, width: float) -> np.ndarray:
    shape = image_shape(rows.shape[1], width)
    down, across = (window_means(length, radius) for length in shape)
    return (down @ rows.reshape(-1, *shape) @ across.T).reshape(rows.shape)


def _edges(rows: np.ndarray, radius: float, width: float) -> np.ndarray:
    height, width = shape = image_shape(rows.shape[1], width)
    down, across = (window_means(length, radius) for length in shape)
    images, result = rows.reshape(-1, *shape), np.empty((len(rows), *shape))
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1)), "edge")
    for (row, column), (i, j) in EDGE_STEPS.items():
        rises = np.maximum(framed[:, 1 + i :, 1 + j :][:, :height, :width] - images, 0)
        result[:, row::2, column::2] = down[row::2] @ rises @ across[column::2].T
    return result.reshape(rows.shape)


FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "diff": _diff,
    "smooth": _smooth,
    "sort": np.sort,
    "spectrum": lambda rows: np.abs(np.fft.fft(rows, norm="ortho")),
    "pool": _pool,
    "edges": _edges,
}
