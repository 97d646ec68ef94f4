"""A formula with values for its constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from svmtune.kernels.formula.blocks import Block, Strip
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.parser import written_out
from svmtune.kernels.formula.tree import N_FEATURES, Node
from svmtune.kernels.points import FeaturePoints, Matrix, Rows, dense
from svmtune.kernels.storage import TILE

MAX_FEATURES = 100_000


@dataclass(frozen=True)
class FormulaKernel:
    """A kernel given as a formula."""

    shape: Node
    values: Mapping[str, float] = field(default_factory=dict)  # Of its constants.
    text: str = field(default="", compare=False)  # As the user wrote it.

    # Nothing in the text promises it, so a winner is always scored again by fresh fits.
    is_convex = False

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
