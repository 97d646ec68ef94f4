"""The model file's container: an uncompressed zip of one JSON document and some NumPy arrays."""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.data.schema import MAX_FEATURES
from svmtune.data.writing import PathLike, atomic_write
from svmtune.runtime.memory import spare_memory

FORMAT, VERSION = "svmtune model", 7
MAX_DOCUMENT_BYTES = 200_000_000
_DOCUMENT = "model.json"
_NOT_A_MODEL = "it is not an svmtune model file"
# Wide sparse rows give arrays with a number for each column, nearly all of them the same.
_PACKED_PARTS = (".shape", ".usual", ".places", ".others")
_LEAST_PACKED, _MOST_OTHERS = 10_000, 1 / 4


def write_archive(
    path: PathLike, document: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION} | document).encode()
    if len(text) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"The model's description is over {MAX_DOCUMENT_BYTES // 10**6} MB.")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in _packed(arrays).items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Raises a ValueError with the cause, for the caller to put the path to."""
    with open(path, "rb") as file:  # noqa: PTH123
        is_ours = _DOCUMENT.encode() in file.read(64)
        if not is_ours:
            raise ValueError(_NOT_A_MODEL)
        try:
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive, os.fstat(file.fileno()).st_size)
                document = _checked_document(json.loads(archive.read(_DOCUMENT)))
                members = [name for name in archive.namelist() if name != _DOCUMENT]
                return document, _unpacked(
                    {name.removesuffix(".npy"): _array(archive, name) for name in members}
                )
        except (
            zipfile.BadZipFile,
            EOFError,
            KeyError,
            RuntimeError,
            MemoryError,
            OSError,
        ) as error:
            raise ValueError(f"it is cut short or damaged ({error})") from error


def _packed(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays, with each that is mostly one value as that value and its exceptions."""
    packed = {}
    for name, array in arrays.items():
        packed[name] = array
        if (
            array.dtype not in (np.float64, np.int64)
            or not _LEAST_PACKED <= array.size <= MAX_FEATURES
        ):
            continue
        # Integers go by their differences, which suits a run of column numbers.
        flat = np.diff(array.ravel(), prepend=0) if array.dtype == np.int64 else array.ravel()
        usual = np.partition(flat, flat.size // 2)[flat.size // 2]
        if np.count_nonzero(is_other := flat != usual) <= _MOST_OTHERS * flat.size:
            parts = np.array(array.shape), np.array(usual), np.flatnonzero(is_other), flat[is_other]
            del packed[name]
            packed |= {name + end: part for end, part in zip(_PACKED_PARTS, parts, strict=True)}
    return packed


def _unpacked(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The reverse of `_packed`. Every claimed size is checked before any memory is taken."""
    names = [name.removesuffix(".shape") for name in arrays if name.endswith(".shape")]
    packed = {name: [arrays.pop(name + end) for end in _PACKED_PARTS] for name in names}
    _check_memory(8 * sum(_packed_size(name, *parts) for name, parts in packed.items()))
    for name, (shape, usual, places, others) in packed.items():
        flat = np.full(math.prod(shape.tolist()), usual)
        flat[places] = others
        arrays[name] = (flat.cumsum(out=flat) if flat.dtype.kind == "i" else flat).reshape(shape)
    return arrays


def _packed_size(
    name: str, shape: np.ndarray, usual: np.ndarray, places: np.ndarray, others: np.ndarray
) -> int:
    is_valid = (
        shape.dtype.kind == places.dtype.kind == "i"
        and usual.dtype == others.dtype
        and usual.dtype.kind in "if"
        and usual.itemsize == 8
        and (shape.shape in ((1,), (2,)) and usual.ndim == 0)
        and places.shape == others.shape == (places.size,)
        and (shape > 0).all()
        and (size := math.prod(shape.tolist())) <= MAX_FEATURES
        and ((places >= 0) & (places < size)).all()
    )
    if not is_valid:
        raise ValueError(f"its array {name} is damaged")
    return size


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    members = archive.infolist()
    total = sum(member.file_size for member in members)
    if total > file_size or any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed or larger inside than out, which no model file is")
    if archive.getinfo(_DOCUMENT).file_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"its description is over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB")
    _check_memory(total)


def _check_memory(total: int) -> None:
    if total > spare_memory():
        raise ValueError(f"it needs {total / 1e9:,.1f} GB of memory, which cannot be spared")


def _checked_document(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise ValueError(_NOT_A_MODEL)
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise ValueError(
            f"it has format version {version!r}, and this svmtune reads up to {VERSION}. "
            "Upgrade svmtune"
        )
    return document


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
