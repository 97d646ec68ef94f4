"""Image files, as grey pixels from 0 to 255 and the right way up."""

import os
from types import ModuleType
from typing import Any

import numpy as np

from svmtune.files.data.messages import errors_naming, import_extra, library_errors
from svmtune.images.pixels import Shape

WHITE = 255.0
# Pillow knows more, but some of its readers start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
# HEIC cannot be read. It is listed so that such photographs are refused, not passed over.
_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def read_picture(path: str | os.PathLike[str], least_side: int) -> np.ndarray:
    """A large JPEG is decoded at a fraction of its size, but no less than twice `least_side`."""
    with errors_naming(os.fspath(path)):
        pillow = _pillow()
        with library_errors("image"), open(path, "rb") as file:  # noqa: PTH123
            try:
                picture = pillow.open(file, formats=_FORMATS)
            except pillow.UnidentifiedImageError:
                raise ValueError(f"it is none of {', '.join(_FORMATS)}") from None
            picture.draft(None, (2 * least_side, 2 * least_side))
            pixels = pixels_of(picture)
        if not np.isfinite(pixels).all():
            raise ValueError("the image holds NaN or infinity.")
        return pixels


def pixels_of(picture: Any) -> np.ndarray:
    """Of a Pillow image. What is transparent becomes white, as on a page."""
    picture = import_extra("PIL.ImageOps", "images").exif_transpose(picture)
    if picture.mode.startswith("I"):  # 16 bits, which Pillow's conversion would clip to 8.
        return np.asarray(picture, np.float32) / 257
    if picture.mode == "F":
        pixels = np.asarray(picture)
        return pixels * WHITE if pixels.max() <= 1 else pixels
    if picture.has_transparency_data:
        page = _pillow().new("RGBA", picture.size, "white")
        picture = _pillow().alpha_composite(page, picture.convert("RGBA"))
    return np.asarray(picture.convert("L"), np.float32)


def resized(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """Stretched if need be, so that nothing is cut off."""
    if pixels.shape == shape:
        return pixels
    pillow = _pillow()
    picture = pillow.fromarray(pixels.astype(np.float32))
    return np.asarray(picture.resize(shape[::-1], pillow.Resampling.BICUBIC))


def _pillow() -> ModuleType:
    return import_extra("PIL.Image", "images")
