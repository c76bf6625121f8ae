"""Writes an ONNX graph one operator at a time."""

from typing import Any

import numpy as np

from cvlesson.utils.arrays import Array

INPUT = "images"
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators


class Graph:
    """Takes one normalised image, 1 x 3 x side x side, under the name `INPUT`. A side of None is any size."""

    def __init__(self, side: int | None) -> None:
        self._side = side
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Array | list[int], **attributes: Any) -> str:
        """Appends an operator and returns the name of its output. Inputs that are not names become constants."""
        from onnx.helper import make_node

        output = f"{operator}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Array | list[int]) -> str:
        from onnx.numpy_helper import from_array

        array = np.array(value, np.int64) if isinstance(value, list) else np.ascontiguousarray(value)
        name = f"constant_{len(self._constants)}"
        self._constants.append(from_array(array, name))
        return name

    def serialised(self, output: str, width: int) -> bytes:
        from onnx import TensorProto, helper

        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, self._side, self._side])]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, width])]
        graph = helper.make_graph(self._nodes, "features", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
