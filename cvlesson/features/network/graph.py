"""Writes an ONNX graph one operator at a time."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import numpy as np

from cvlesson.utils.arrays import Array

INPUT = "images"
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators


Value = str | Array | list[int] | float  # the name of an output, or a constant


def _operator(name: str, *, is_reflected: bool = False) -> Callable[[Tensor, Value], Any]:
    return lambda self, other: self.graph.add(name, *((other, self) if is_reflected else (self, other)))


class Tensor(str):
    """The name of an output. Arithmetic on it appends operators to its graph, and so does a call of `.then`."""

    graph: Graph
    __array_ufunc__ = None  # so that NumPy leaves `array @ tensor` to us
    __add__, __sub__, __mul__, __truediv__, __matmul__ = map(_operator, ("Add", "Sub", "Mul", "Div", "MatMul"))  # type: ignore[assignment]
    __rsub__, __rmatmul__ = (_operator(name, is_reflected=True) for name in ("Sub", "MatMul"))

    def then(self, operator: str, *inputs: Value, **attributes: Any) -> Any:
        return self.graph.add(operator, self, *inputs, **attributes)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}

    def add(self, operator: str, *inputs: Value, outputs: int = 1, **attributes: Any) -> Any:
        """Appends an operator and returns its output, or a list of several."""
        from onnx.helper import make_node

        tensors = [Tensor(f"{operator}_{len(self.nodes)}_{number}") for number in range(outputs)]
        for tensor in tensors:
            tensor.graph = self
        self.nodes.append(make_node(operator, list(map(self._named, inputs)), tensors, **attributes))
        return tensors[0] if outputs == 1 else tensors

    def _named(self, value: Value) -> str:
        """A list holds whole numbers, and a number is a float. Equal constants are stored once."""
        from onnx.numpy_helper import from_array

        if isinstance(value, str):
            return value
        dtype = value.dtype if isinstance(value, np.ndarray) else np.int64 if isinstance(value, list) else np.float32
        array = np.array(value, dtype, order="C")
        name = f"constant_{sha256(f'{array.dtype}{array.shape}'.encode() + array.tobytes()).hexdigest()[:16]}"
        self.constants[name] = from_array(array, name)
        return name

    def model(self, given: Any, output: Any, *domains: str) -> Any:
        """`given` and `output` describe the one input, and the last operator's output."""
        from onnx import helper

        self.nodes[-1].output[0] = output.name
        graph = helper.make_graph(self.nodes, "cvlesson", [given], [output], list(self.constants.values()))
        opsets = [helper.make_opsetid("", 20), *(helper.make_opsetid(domain, 1) for domain in domains)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def network(self, *views: str) -> bytes:
        """It takes one normalised image of any size as `INPUT`, and gives these outputs side by side in one row."""
        from onnx import TensorProto, helper

        self.add("Concat", *(self.add("Flatten", view) for view in views), axis=1)
        given = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, None, None])
        output = helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, None])
        return self.model(given, output, RUNTIME_DOMAIN).SerializeToString()
