"""An ONNX graph of float64 arithmetic, put together one operator at a time."""

from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Operand = str | float | np.ndarray  # The name of a value in the graph, or a constant.
Shape = list[int | str]
ROWS = "rows"


class Graph:
    def __init__(self, name: str) -> None:
        self._name, self._numbers = name, count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def __call__(
        self, operator: str, *operands: Operand, n_results: int = 1, **attributes: Any
    ) -> str:
        """Apply an operator, and return the name of its first result."""
        names, results = [*map(self.value, operands)], [self._new_name() for _ in range(n_results)]
        self._nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0]

    def sum(self, value: str, axis: int, *, keep: bool = False) -> str:
        return self("ReduceSum", value, np.array([axis], np.int64), keepdims=int(keep))

    def take(self, value: Operand, indices: Any, axis: int = 1) -> str:
        return self("Gather", value, np.asarray(indices, np.int64), axis=axis)

    def input(self, name: str, shape: Shape, dtype: Any = np.float64) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: Shape, dtype: Any = np.float64) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def finished(self) -> GraphProto:
        return helper.make_graph(
            self._nodes, self._name, self._inputs, self._outputs, self._constants
        )

    def value(self, operand: Operand) -> str:
        """The name of an operand, which a constant gets here."""
        if isinstance(operand, str):
            return operand
        # onnxruntime merges a scalar factor into a neighbouring MatMul, rounded to float32. It
        # leaves a matrix of one cell alone.
        array = operand if isinstance(operand, np.ndarray) else np.full((1, 1), operand, float)
        self._constants.append(numpy_helper.from_array(array, name := self._new_name()))
        return name

    def _new_name(self) -> str:
        return f"{self._name}_{next(self._numbers)}"
