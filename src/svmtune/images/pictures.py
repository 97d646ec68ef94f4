"""Image files and folders of them, as grey pixels from 0 to 255 and the right way up."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low
from types import ModuleType
from typing import Any

import numpy as np

from svmtune.images.gabor import USUAL_SIDE
from svmtune.images.pixels import Shape
from svmtune.messages import (
    counted,
    errors_naming,
    import_extra,
    joined,
    library_errors,
    listed,
    warn,
)

WHITE = 255.0
# Pillow knows more, but some of its readers start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
# HEIC cannot be read. It is listed so that such photographs are refused, not passed over.
_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")  # What file managers leave, beside dot files.
_MEASURED_FILES = 100


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def read_picture(path: str | os.PathLike[str], least_side: int) -> np.ndarray:
    """Read an image. A large JPEG is shrunk as it is decoded, to twice `least_side` or more."""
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
    """Return a Pillow image's grey pixels. What is transparent becomes white, as on a page."""
    picture = import_extra("PIL.ImageOps", "pillow").exif_transpose(picture)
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
    """Resize, stretching if need be, so that nothing is cut off."""
    if pixels.shape == shape:
        return pixels
    pillow = _pillow()
    picture = pillow.fromarray(pixels.astype(np.float32))
    return np.asarray(picture.resize(shape[::-1], pillow.Resampling.BICUBIC))


def _pillow() -> ModuleType:
    return import_extra("PIL.Image", "pillow")


def image_files(folder: str) -> list[Path]:
    """List a folder's images at any depth, sorted by name."""
    if not (files := _images_among(folder, [*_files(Path(folder))])):
        raise ValueError(f"{folder}: it is a folder with no images.")
    return files


def labelled_files(folder: str) -> tuple[list[Path], list[str]]:
    """List the images under each subfolder, and for each image that subfolder's name."""
    root = Path(folder)
    images = _images_among(folder, [*_files(root)])
    files = [file for file in images if file.parent != root]
    if not files:
        raise ValueError(
            f"{folder}: it is a folder with no subfolders of images. Put the images of each class "
            "in a subfolder that is named after it."
        )
    places = [file.relative_to(root).parts for file in files]
    names = [place[0] for place in places]
    if loose := [file.name for file in images if file.parent == root]:
        warn(folder, f"images outside the classes' subfolders were ignored: {listed(loose)}.")
    if empty := sorted({each.name for each in _entries(root) if each.is_dir()} - {*names}):
        warn(folder, f"subfolders without images were ignored: {listed(empty)}.")
    if min(map(len, places)) > 2:
        warn(
            folder,
            f"the classes are taken to be {listed(sorted({*names}))}, though these hold only "
            "further folders. If those are the classes, give the folder that holds them.",
        )
    return files, names


def usual_shape(files: list[Path]) -> Shape:
    """Return the median height and width, shrunk in proportion if the area is above the usual."""
    some = files[:: len(files) // _MEASURED_FILES + 1]
    shapes = [read_picture(file, USUAL_SIDE).shape for file in some]
    height, width = map(median_low, zip(*shapes, strict=True))
    factor = min(USUAL_SIDE / math.sqrt(height * width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def _images_among(folder: str, files: list[Path]) -> list[Path]:
    if others := [str(f.relative_to(folder)) for f in files if not is_named_as_image(f.name)]:
        warn(folder, f"ignored {counted(len(others), 'file')} of other kinds: {joined(others)}.")
    return [file for file in files if is_named_as_image(file.name)]


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files at any depth. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) not in above:
        for entry in _entries(folder):
            yield from _files(entry, (*above, real)) if entry.is_dir() else [entry]


def _entries(folder: Path) -> list[Path]:
    names = sorted(entry.name for entry in folder.iterdir())
    return [folder / name for name in names if name[0] != "." and name.lower() not in _LITTER]
