"""The image files in a folder, and the classes that its subfolders stand for."""

import math
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low

from svmtune.files.data.formats.pictures import is_named_as_image, read_picture
from svmtune.files.data.messages import warn
from svmtune.files.data.values import counted, joined, listed
from svmtune.images.gabor_bank import USUAL_SIDE
from svmtune.images.pixels import Shape

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")  # What file managers leave, beside dot files.
_MEASURED_FILES = 100


def image_files(folder: str) -> list[Path]:
    """At any depth, sorted by name."""
    if not (files := _images_among(folder, [*_files(Path(folder))])):
        raise ValueError(f"{folder}: it is a folder with no images.")
    return files


def labelled_files(folder: str) -> tuple[list[Path], list[str]]:
    """The images under each subfolder, and for each image that subfolder's name."""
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
    """The median height and width, shrunk in proportion if the area is above the usual."""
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
    """Links are followed, unless they lead back up."""
    if (real := folder.resolve()) not in above:
        for entry in _entries(folder):
            yield from _files(entry, (*above, real)) if entry.is_dir() else [entry]


def _entries(folder: Path) -> list[Path]:
    names = sorted(entry.name for entry in folder.iterdir())
    return [folder / name for name in names if name[0] != "." and name.lower() not in _LITTER]
