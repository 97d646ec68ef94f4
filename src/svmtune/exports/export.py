"""A model as the files of another program. docs/exports.md describes them."""

import warnings
from dataclasses import replace
from pathlib import Path

from svmtune.data.writing import PathLike, atomic_write, check_writable, is_stream
from svmtune.exports.c_model import c_file
from svmtune.exports.kernel_forms import with_a_vector
from svmtune.exports.libsvm_model import COMPANIONS, libsvm_files
from svmtune.exports.libsvm_steps import named_columns
from svmtune.images.encoding import ImageEncoding
from svmtune.kernels.builtin import Kernel
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.messages import import_extra, option
from svmtune.model.model import Model
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import SVMModel


def export_model(model: Model, path: PathLike, to: str) -> list[Path]:
    """Return the files written, `path` first."""
    if to not in ("libsvm", "onnx", "c"):
        raise ValueError(f"to must be 'libsvm', 'onnx' or 'c'; got {to!r}.")
    if model.n_targets > 1:
        raise ValueError("An export holds one target. Train a model for each.")
    if len(model.svms) > 1 and to != "onnx":
        raise ValueError("Only the ONNX export holds a model of several SVMs.")
    if not all(isinstance(svm.kernel, Kernel | FormulaKernel) for svm in model.svms):
        raise ValueError("A callable kernel is code, which no export can hold. Use a formula.")
    if model.schema.free_text:
        raise ValueError(
            "No export can split free text into words, as this model does in "
            f"{named_columns(model.schema, model.schema.free_text)}. Train it without such "
            "columns, or predict with svmtune."
        )
    model = replace(model, svms=tuple(map(_simplest, model.svms)))
    if to == "libsvm" and isinstance(model.svms[0], LocalSVM):
        raise ValueError(
            "A LIBSVM model is one SVM, and this model has one for each of many cells. Export it "
            f"to ONNX or C, or train it with {option('solver', 'exact')}."
        )
    if model.schema.images:  # Every export takes an image's pixels, which is all that step gives.
        _check_images(model.schema.images)
        model = replace(model, steps=model.steps[1:])
    if to == "libsvm":
        contents = libsvm_files(model)
        written = _write(contents, path)
        _report_leftovers([Path(f"{Path(path)}{end}") for end in COMPANIONS if end not in contents])
        return written
    if to == "c":
        return _write({"": c_file(model)}, path)
    import_extra("onnx", "onnx")
    from svmtune.exports.onnx_model import onnx_file

    return _write({"": onnx_file(model)}, path)


def _simplest(svm: SVMModel) -> SVMModel:
    if isinstance(svm, LocalSVM):
        return svm.cell(0) if svm.tree.n_cells == 1 else with_a_vector(svm)
    return svm.compact


def _check_images(images: ImageEncoding) -> None:
    if images.bank:
        raise ValueError(
            "This model computes Gabor features from images, which no export can express. "
            "Train a model on the rows that GaborFeatures gives, and export that."
        )
    (height, width), (black, white) = images.shape, images.levels
    warnings.warn(
        f"An export cannot read image files. Give it grey images {width} wide and {height} high, "
        f"row by row, with {black:g} for black and {white:g} for white.",
        stacklevel=1,
    )


def _write(contents: dict[str, bytes], path: PathLike) -> list[Path]:
    """Each content's key is what its file adds to the name."""
    files = {Path(f"{Path(path)}{ending}"): content for ending, content in contents.items()}
    if len(files) > 1 and is_stream(path):
        raise ValueError(f"This export is {len(files)} files, so it cannot be written to {path}.")
    for target in files:
        check_writable(target)
    # The model comes last, so that it never appears without what it needs.
    for target in reversed(files):
        with atomic_write(target) as file:
            file.write(files[target])
    return list(files)


def _report_leftovers(unused: list[Path]) -> None:
    """An earlier export's range file would spoil every prediction, but is not ours to delete."""
    for path in filter(Path.exists, unused):
        warnings.warn(
            f"{path} is not part of this export: do not use the two together.", stacklevel=1
        )
