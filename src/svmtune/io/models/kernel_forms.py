"""A fitted kernel in the forms that the ONNX and C exports compute: weights, or a formula."""

from collections.abc import Collection

from svmtune.kernels.catalogue import WRITTEN_OUT, AnyKernel, values_of
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.formula.tree import Node
from svmtune.svm.model import SVMModel


def is_one_product(svm: SVMModel) -> bool:
    """Whether weights for each class pair can stand in for the support vectors."""
    return svm.kernel.name == "linear" or not len(svm.support)


def formula_of(kernel: AnyKernel, width: int, operations: Collection[str], to: str) -> Node:
    """The canonical form, if it has only leaves, sums over features and those `operations`."""
    if isinstance(kernel, FormulaKernel):
        form = kernel.form(width)
    else:
        form = canonical(parse_kernel(WRITTEN_OUT[kernel.name]).bind(values_of(kernel)))
    if unknown := form.operations - {"name", "number", "sum", *operations}:
        raise ValueError(
            f"The {to} export cannot compute {' or '.join(sorted(unknown))}, which the formula "
            f"{kernel.name!r} uses."
        )
    return form
