"""MobileNetV3-large (Howard and others, 2019) as an ONNX graph. It gives its last map averaged, and its head."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvlesson.features.network.graph import INPUT, Graph
from cvlesson.utils.arrays import Array

# For each stage after the first: its blocks, the stride of its first block, and its activation.
_STAGES = ((2, 2, "Relu"), (3, 2, "Relu"), (4, 2, "HardSwish"), (2, 1, "HardSwish"), (3, 2, "HardSwish"))
VIEWS = {"summary": (0, 960), "head": (960, 2240)}  # columns
_EPSILON = 1e-5


def build_mobilenet(weights: Mapping[str, Array]) -> bytes:
    graph = Graph()

    def convolve(maps: str, name: str, norm: str, stride: int = 1) -> str:
        """A convolution with its batch norm folded in."""
        kernel = weights[f"{name}.weight"]
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        groups = len(kernel) if name.endswith("conv_dw") else 1
        layout: dict[str, Any] = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4, "group": groups}
        return graph.add("Conv", maps, kernel * gain[:, None, None, None], bias, **layout)

    def excite(maps: str, name: str) -> str:
        gate = graph.add("GlobalAveragePool", maps)
        gate = graph.add("Conv", gate, weights[f"{name}.conv_reduce.weight"], weights[f"{name}.conv_reduce.bias"])
        gate = graph.add("Relu", gate)
        gate = graph.add("Conv", gate, weights[f"{name}.conv_expand.weight"], weights[f"{name}.conv_expand.bias"])
        return graph.add("Mul", maps, graph.add("HardSigmoid", gate, alpha=1 / 6))

    def inverted_residual(maps: str, name: str, stride: int, activation: str) -> str:
        maps = graph.add(activation, convolve(maps, f"{name}.conv_pw", f"{name}.bn1"))
        maps = graph.add(activation, convolve(maps, f"{name}.conv_dw", f"{name}.bn2", stride))
        if f"{name}.se.conv_reduce.weight" in weights:
            maps = excite(maps, f"{name}.se")
        return convolve(maps, f"{name}.conv_pwl", f"{name}.bn3")

    stem = graph.add("HardSwish", convolve(INPUT, "conv_stem", "bn1", stride=2))
    maps = graph.add("Relu", convolve(stem, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    maps = graph.add("Add", stem, convolve(maps, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))
    for stage, (blocks, stride, activation) in enumerate(_STAGES, start=1):
        maps = inverted_residual(maps, f"blocks.{stage}.0", stride, activation)
        for number in range(1, blocks):
            maps = graph.add("Add", maps, inverted_residual(maps, f"blocks.{stage}.{number}", 1, activation))
    maps = graph.add("HardSwish", convolve(maps, "blocks.6.0.conv", "blocks.6.0.bn1"))
    pooled = graph.add("GlobalAveragePool", maps)
    head = graph.add("Conv", pooled, weights["conv_head.weight"], weights["conv_head.bias"])
    return graph.network(pooled, graph.add("HardSwish", head))
