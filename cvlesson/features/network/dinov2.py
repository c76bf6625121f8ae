"""DINOv2-small (Oquab and others, 2023) as an ONNX graph with 8-bit matrix products.

The features are the class token of the last block beside the mean patch token of the block before it. The last block
then has only one token to compute.
"""

from collections.abc import Mapping

import numpy as np

from cvlesson.features.network.graph import INPUT, RUNTIME_DOMAIN, Graph
from cvlesson.utils.arrays import Array

SIDE = 112
_PATCH, _WIDTH, _HEADS, _BLOCKS = 14, 384, 6, 12
_GRID = SIDE // _PATCH
_EPSILON = 1e-6
# Without VNNI, x86 adds two byte products in 16 bits. 2 x 255 x 64 fits, so no processor saturates.
_LARGEST_WEIGHT = 64


def build_dinov2(weights: Mapping[str, Array]) -> bytes:
    graph = Graph(SIDE)

    def norm(tokens: str, name: str) -> str:
        scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return graph.add("LayerNormalization", tokens, scale, shift, epsilon=_EPSILON)

    def linear(tokens: str, name: str, layer_scale: str = "") -> str:
        gain = weights[f"{layer_scale}.lambda1"] if layer_scale else np.float32(1)
        matrix = weights[f"{name}.weight"].T * gain
        step = np.abs(matrix).max(axis=0) / _LARGEST_WEIGHT
        rounded, bias = np.rint(matrix / step).astype(np.int8), weights[f"{name}.bias"] * gain
        return graph.add("DynamicQuantizeMatMul", tokens, rounded, step, "", bias, domain=RUNTIME_DOMAIN)

    def class_token(tokens: str) -> str:
        return graph.add("Slice", tokens, [0], [1], [1])

    def block(tokens: str, number: int, class_only: bool = False) -> str:
        name = f"encoder.layer.{number}"
        normed = norm(tokens, f"{name}.norm1")
        keys, values = (linear(normed, f"{name}.attention.attention.{role}") for role in ("key", "value"))
        if class_only:
            tokens, normed = class_token(tokens), class_token(normed)
        queries = linear(normed, f"{name}.attention.attention.query")
        mixed = graph.add("MultiHeadAttention", queries, keys, values, domain=RUNTIME_DOMAIN, num_heads=_HEADS)
        tokens = graph.add("Add", tokens, linear(mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1"))
        hidden = graph.add("FastGelu", linear(norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"), domain=RUNTIME_DOMAIN)
        return graph.add("Add", tokens, linear(hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2"))

    tokens = _embedded(graph, weights)
    for number in range(_BLOCKS - 1):
        tokens = block(tokens, number)
    patches = graph.add("Slice", norm(tokens, "layernorm"), [1], [_GRID**2 + 1], [1])
    summary = norm(block(tokens, _BLOCKS - 1, class_only=True), "layernorm")
    both = graph.add("Concat", summary, graph.add("ReduceMean", patches, [1]), axis=2)
    return graph.serialised(graph.add("Flatten", both), 2 * _WIDTH)


def _embedded(graph: Graph, weights: Mapping[str, Array]) -> str:
    """The class token and a token for each patch, with their positions added."""
    positions = weights["embeddings.position_embeddings"][0]
    projection = "embeddings.patch_embeddings.projection"
    patches = graph.add("Reshape", INPUT, [3, _GRID, _PATCH, _GRID, _PATCH])
    patches = graph.add("Reshape", graph.add("Transpose", patches, perm=[1, 3, 0, 2, 4]), [1, _GRID**2, -1])
    tokens = graph.add("MatMul", patches, weights[f"{projection}.weight"].reshape(_WIDTH, -1).T)
    tokens = graph.add("Add", tokens, _resampled(positions[1:]) + weights[f"{projection}.bias"])
    return graph.add("Concat", weights["embeddings.cls_token"] + positions[0], tokens, axis=1)


def _resampled(positions: Array) -> Array:
    """Position embeddings for a smaller grid, by antialiased bicubic resampling, as timm does it."""
    from PIL import Image

    trained = round(len(positions) ** 0.5)
    planes = (Image.fromarray(plane.reshape(trained, trained)) for plane in np.ascontiguousarray(positions.T))
    resized = [np.asarray(plane.resize((_GRID, _GRID), Image.Resampling.BICUBIC)) for plane in planes]
    return np.reshape(resized, (_WIDTH, -1)).T
