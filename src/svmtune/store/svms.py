"""One SVM as a model file holds it: some JSON and some arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from svmtune.kernels.builtin import Kernel, checked_parameter
from svmtune.kernels.catalogue import family, make_kernel, text_of, values_of
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.points import FeaturePoints, GivenPoints, Measure, Points
from svmtune.store.fields import Arrays, checked, checked_array, is_a, optional, require
from svmtune.svm.cells import Tree
from svmtune.svm.formulation import MAX_CLASSES
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import SVMModel
from svmtune.svm.solvers import Solver

_WHAT = "model"
_SPARSE_PARTS = ("data", "indices", "indptr")


def svm_to_file(svm: SVMModel) -> tuple[dict[str, Any], Arrays]:
    if not isinstance(kernel := svm.kernel, Kernel | FormulaKernel):
        raise ValueError(
            "A callable kernel is code, which a model file never holds. Use a formula."
        )
    svm = svm.compact
    arrays = _point_arrays(svm.points) | {
        "support": svm.support,
        "starts": svm.starts,
        "dual_coef": svm.dual_coef,
        "intercept": svm.intercept,
        "solver_steps": svm.steps,
    }
    if isinstance(svm, LocalSVM):
        arrays |= {f"cut_{name}": array for name, array in vars(svm.tree).items()}
        arrays |= {"members": svm.members, "cell_starts": svm.cell_starts}
    if svm.class_counts is not None:
        arrays["class_counts"] = svm.class_counts
    object_labels = None
    if svm.labels is not None and svm.labels.dtype == object:  # As an array they would be pickled.
        object_labels = [_plain_label(label) for label in svm.labels]
    elif svm.labels is not None:
        arrays["labels"] = svm.labels
    content = {
        "kernel": text_of(kernel),
        "kernel_values": values_of(kernel),
        "solver": solver_to_json(svm.solver),
        "converged": svm.converged,
        "n_targets": svm.n_targets,
        "is_multilabel": svm.is_multilabel,
        "object_labels": object_labels,
    }
    return content, arrays


def svm_from_file(content: dict[str, Any], arrays: Arrays, width: int) -> SVMModel:
    """The reverse of `svm_to_file`. It checks that the SVM takes `width` features."""
    labels = arrays.get("labels")
    if content["object_labels"] is not None:
        labels = np.array([*map(_plain_label, content["object_labels"])], object)
    has_classes = labels is not None and labels.ndim == 1 and 2 <= len(labels) <= MAX_CLASSES
    require(labels is None or has_classes, _WHAT, "labels")
    n_targets = int(content["n_targets"])
    require(n_targets == 1 or (n_targets > 1 and labels is None), _WHAT, "n_targets")
    n_classes = 2 if labels is None else len(labels)
    n_pairs = n_targets * n_classes * (n_classes - 1) // 2
    count = len(arrays["support"])
    support = checked_array(arrays, "support", "i", count)
    starts = checked_array(arrays, "starts", "i", n_classes + 1)
    is_ordered = starts[0] == 0 and starts[-1] == count and (np.diff(starts) >= 0).all()
    require(is_ordered, _WHAT, "starts")
    text = content["kernel"]
    values = {name: checked_parameter(name, v) for name, v in content["kernel_values"].items()}
    class_counts = None
    if "class_counts" in arrays:
        class_counts = checked_array(arrays, "class_counts", "i", n_classes)
    cells = _cells(arrays, count, width) if "members" in arrays else {}
    require(not cells or text != "precomputed", _WHAT, "members")
    n_terms, by_cell = (len(cells["members"]), [cells["tree"].n_cells]) if cells else (count, [])
    return (LocalSVM if cells else SVMModel)(
        labels=labels,
        kernel=make_kernel(text, values),
        points=_points(family(text).measure, arrays, support, width),
        support=support,
        starts=starts,
        dual_coef=checked_array(arrays, "dual_coef", "f", n_targets * (n_classes - 1), n_terms),
        intercept=checked_array(arrays, "intercept", "f", n_pairs, *by_cell),
        steps=checked_array(arrays, "solver_steps", "i", n_pairs),
        converged=bool(content["converged"]),
        class_counts=class_counts,
        solver=solver_from_json(content["solver"]),
        is_multilabel=bool(content["is_multilabel"]),
        **cells,
    )


def _cells(arrays: Arrays, n_vectors: int, width: int) -> dict[str, Any]:
    """What a local model has beyond any other. Every row must reach a cell, in a finite time."""
    n_cuts = len(arrays["cut_features"])
    features = checked_array(arrays, "cut_features", "i", n_cuts)
    require(bool(((features >= 0) & (features < width)).all()), _WHAT, "cut_features")
    children = checked_array(arrays, "cut_children", "i", n_cuts, 2)
    is_later = (children > np.arange(n_cuts)[:, None]) & (children < n_cuts)
    is_cell = (children < 0) & (children >= -1 - n_cuts)
    require(bool((is_later | is_cell).all()), _WHAT, "cut_children")
    members = checked_array(arrays, "members", "i", len(arrays["members"]))
    starts = checked_array(arrays, "cell_starts", "i", n_cuts + 2)
    is_ordered = starts[0] == 0 and starts[-1] == len(members) and (np.diff(starts) >= 0).all()
    require(is_ordered, _WHAT, "cell_starts")
    falls = np.flatnonzero(np.diff(members) <= 0) + 1
    is_inside = ((members >= 0) & (members < n_vectors)).all()
    require(bool(is_inside and np.isin(falls, starts).all()), _WHAT, "members")
    tree = Tree(features, checked_array(arrays, "cut_thresholds", "f", n_cuts), children)
    return {"tree": tree, "members": members, "cell_starts": starts}


def solver_to_json(solver: Solver) -> dict[str, Any]:
    return {"name": solver.name, "rank": solver.rank, "cell_rows": solver.cell_rows}


def solver_from_json(content: Any) -> Solver:
    checked(
        content, "solver", name=is_a(str), rank=optional(is_a(int)), cell_rows=optional(is_a(int))
    )
    return Solver(content["name"], content["rank"], content["cell_rows"])


def _plain_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise ValueError(
            f"Labels of type {type(label).__name__} cannot be saved. Use text or numbers."
        )
    return label


def _point_arrays(points: Points) -> Arrays:
    if isinstance(points, GivenPoints):
        return {"offset": np.array(points.offset)}
    if sparse.issparse(points.vectors):
        return {f"vectors_{part}": getattr(points.vectors, part) for part in _SPARSE_PARTS}
    return {"vectors": points.vectors, "origin": points.origin}


def _points(measure: Measure | None, arrays: Arrays, support: np.ndarray, width: int) -> Points:
    if measure is Measure.GIVEN:
        require(bool(((support >= 0) & (support < width)).all()), _WHAT, "support")
        return GivenPoints(np.empty((0, 0)), support, float(checked_array(arrays, "offset", "f")))
    if "vectors" in arrays:
        vectors = checked_array(arrays, "vectors", "f", len(support), width)
        return FeaturePoints(measure, vectors, checked_array(arrays, "origin", "f", width))
    checked_array(arrays, "vectors_data", "f", len(arrays["vectors_indices"]))
    parts = tuple(arrays[f"vectors_{part}"] for part in _SPARSE_PARTS)
    matrix = sparse.csr_matrix(parts, (len(support), width))
    matrix.check_format()  # Compiled code trusts the indices.
    return FeaturePoints(measure, matrix, np.zeros(width))
