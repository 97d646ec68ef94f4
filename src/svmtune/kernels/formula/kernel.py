"""A formula with values for its constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.formula.blocks import Block, Strip, rowwise
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.parser import parse_kernel, written_out
from svmtune.kernels.formula.tree import N_FEATURES, Node
from svmtune.kernels.points import FeaturePoints, Matrix, Rows, dense
from svmtune.kernels.storage import TILE

MAX_FEATURES = 100_000
_DISTANCES = {
    name: canonical(written_out(parse_kernel(text)))
    for name, text in (("rbf", "sum((x - y)**2)"), ("laplacian", "norm1(x - y)"))
}


def _is_multiple(node: Node, distance: Node) -> bool:
    """Whether the node is the distance times something that depends on neither row."""
    if node == distance:
        return True
    varying = [arg for arg in node.args if arg.sides]
    is_scaled = node.op in ("neg", "*") or (node.op == "/" and not node.args[1].sides)
    return is_scaled and len(varying) == 1 and _is_multiple(varying[0], distance)


@dataclass(frozen=True)
class FormulaKernel:
    """A kernel given as a formula."""

    shape: Node
    values: Mapping[str, float] = field(default_factory=dict)  # Of its constants.
    text: str = field(default="", compare=False)  # As the user wrote it.

    @property
    def is_convex(self) -> bool:
        """Whether that is certain. If not, a search scores its winner again by fresh fits."""
        return self.built_in is not None

    @cached_property
    def built_in(self) -> Kernel | None:
        """The RBF or the Laplacian kernel, if the formula is a way to write one."""
        form = canonical(written_out(self.tree))
        for name, distance in _DISTANCES.items():
            if (
                form.op == "exp"
                and N_FEATURES not in form.names
                and _is_multiple(form.args[0], distance)
            ):
                with np.errstate(all="ignore"):
                    gamma = -rowwise(form.args[0], np.ones((1, 1)), np.zeros((1, 1))).item()
                return Kernel(name, gamma) if 0 < gamma < np.inf else None
        return None

    @property
    def tree(self) -> Node:
        return self.shape.bind(self.values)

    @cached_property
    def name(self) -> str:
        return str(self.tree)

    def form(self, n_features: int) -> Node:
        """The canonical form, which is what the evaluators take."""
        if n_features > MAX_FEATURES:
            raise ValueError(
                f"A formula takes {MAX_FEATURES:,} features at most, not {n_features:,}."
            )
        return canonical(written_out(self.tree).bind({N_FEATURES: n_features}))

    def block(self, points: FeaturePoints, rows: Rows, columns: Rows) -> np.ndarray:
        return self.between(points.vectors[rows], points.vectors[columns])

    def against(self, points: FeaturePoints, X: Matrix) -> np.ndarray:
        return self.between(X, points.vectors)

    def between(self, left: Matrix, right: Matrix) -> np.ndarray:
        form, strip = self.form(left.shape[1]), Strip(dense(left))
        result = np.empty((len(strip.rows), right.shape[0]))
        for start in range(0, right.shape[0], TILE):
            columns = slice(start, start + TILE)
            result[:, columns] = Block(strip, Strip(dense(right[columns]))).evaluate(form)
        return result
