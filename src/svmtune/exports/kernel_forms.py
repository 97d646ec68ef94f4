"""A fitted kernel in the forms that the ONNX and C exports compute: weights, or a formula."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtune.kernels.catalogue import WRITTEN_OUT, AnyKernel, values_of
from svmtune.kernels.formula.blocks import rowwise
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.formula.tree import OF_NEIGHBOURS, Node
from svmtune.kernels.points import FeaturePoints
from svmtune.model.model import Model
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import SVMModel


def is_one_product(svm: SVMModel) -> bool:
    """Whether weights for each class pair can stand in for the support vectors."""
    return not isinstance(svm, LocalSVM) and (svm.kernel.name == "linear" or not len(svm.support))


def n_step_numbers(model: Model) -> int:
    """How many numbers the matrices of a model's steps hold. Vectors are small beside them."""
    parts = (part for step in model.steps for part in vars(step).values())
    return sum(part.size for part in parts if isinstance(part, np.ndarray) and part.ndim > 1)


class Map(NamedTuple):
    """A function of neighbouring features, applied to the row that is to be predicted."""

    op: str
    vector: Node
    sizes: tuple[float, ...]


class Formula(NamedTuple):
    """A canonical formula in which a leaf's `value` says which version of its row it means.

    Version 0 of x is the row, and version k the result of `maps[k - 1]`.
    """

    form: Node
    maps: list[Map]
    vectors: np.ndarray  # (support vectors, versions of y, features), worked out in advance.


def formula_of(
    kernel: AnyKernel, vectors: np.ndarray, operations: Collection[str], to: str
) -> Formula:
    """The kernel as a formula, if it has only leaves, sums over features and those `operations`."""
    if isinstance(kernel, FormulaKernel):
        form = kernel.form(vectors.shape[1])
    else:
        form = canonical(parse_kernel(WRITTEN_OUT[kernel.name]).bind(values_of(kernel)))
    if unknown := form.operations - {"name", "number", "sum", *operations}:
        raise ValueError(
            f"The {to} export cannot compute {' or '.join(sorted(unknown))}, which the formula "
            f"{kernel.name!r} uses."
        )
    maps: dict[Map, int] = {}
    versions: dict[Node, int] = {}

    def split(node: Node) -> Node:
        if node.name == "y" or (node.op in OF_NEIGHBOURS and "y" in node.sides):
            return Node("name", name="y", value=versions.setdefault(node, len(versions)))
        if node.op not in OF_NEIGHBOURS:
            return replace(node, args=tuple(map(split, node.args)))
        sizes = tuple(float(rowwise(size, vectors, vectors)) for size in node.args[1:])
        found = Map(node.op, split(node.args[0]), sizes)
        return Node("name", name="x", value=maps.setdefault(found, len(maps) + 1))

    with np.errstate(all="ignore"):
        form = split(form)
        stacked = np.stack([rowwise(node, vectors, vectors) for node in versions], axis=1)
    return Formula(form, [*maps], stacked)


def with_a_vector(svm: LocalSVM) -> LocalSVM:
    """Neither language has empty tables, so a model whose cells are all constant gets a vector."""
    if len(svm.support):
        return svm
    assert isinstance(svm.points, FeaturePoints)
    return replace(
        svm,
        points=replace(svm.points, vectors=np.zeros((1, len(svm.points.origin)))),
        support=np.zeros(1, int),
        starts=np.sign(np.arange(len(svm.starts))),
        dual_coef=np.zeros((len(svm.dual_coef), 1)),
        members=np.zeros(1, int),
        cell_starts=np.sign(np.arange(len(svm.cell_starts))),
    )
