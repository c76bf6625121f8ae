"""DINOv2-small (Oquab and others, 2023) as an ONNX graph with 8-bit matrix products. One pass gives three views.

The summary is the class token of the last block beside the mean patch token of the block before it, so the last block
has only one token to compute. The texture is the class, mean and largest token of a middle block. The layout is that
block's patches pooled to 4 × 4, which sees where things are.
"""

from collections.abc import Mapping

import numpy as np

from cvlesson.features.network.graph import INPUT, RUNTIME_DOMAIN, Graph
from cvlesson.utils.arrays import Array, floats

SIDES = (56, 112, 168, 224)  # that it takes
VIEWS = {"summary": (0, 768), "texture": (768, 1920), "layout": (1920, 3968)}  # columns
_PATCH, _WIDTH, _HEADS, _BLOCKS = 14, 384, 6, 12
_MIDDLE, _CELLS, _CELL_WIDTH = 8, 4, 128
HEAD_WIDTH = _WIDTH // _HEADS
_EPSILON = 1e-6
# Without VNNI, x86 adds two byte products in 16 bits. 2 x 255 x 64 fits, so no processor saturates.
_LARGEST_WEIGHT = 64


def build_dinov2(weights: Mapping[str, Array]) -> bytes:
    graph = Graph()
    grid = graph.add("Div", graph.add("Shape", INPUT, start=3), [_PATCH])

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

    after = [_embedded(graph, weights, grid)]
    for number in range(_BLOCKS):
        after.append(block(after[-1], number, class_only=number == _BLOCKS - 1))
    middle, late, last = (norm(after[number], "layernorm") for number in (_MIDDLE, -2, -1))
    patches, late_patches = (graph.add("Slice", tokens, [1], [1 << 20], [1]) for tokens in (middle, late))
    texture = class_token(middle), graph.add("ReduceMean", patches, [1]), graph.add("ReduceMax", patches, [1])
    per_cell = graph.add("Div", grid, [_CELLS])
    cells = patches.then("Reshape", graph.add("Concat", [1, _CELLS], per_cell, [_CELLS], per_cell, [_WIDTH], axis=0))
    # A fixed random projection keeps the distances. NumPy promises never to change the stream of `RandomState`.
    projection = floats(np.linalg.qr(np.random.RandomState(0).standard_normal((_WIDTH, _CELL_WIDTH))).Q)
    layout = graph.add("MatMul", graph.add("ReduceMean", cells, [2, 4], keepdims=0), projection)
    return graph.network(last, graph.add("ReduceMean", late_patches, [1]), *texture, layout)


def _embedded(graph: Graph, weights: Mapping[str, Array], grid: str) -> str:
    """The class token and a token for each patch, with their positions added."""
    positions = weights["embeddings.position_embeddings"][0]
    projection = "embeddings.patch_embeddings.projection"
    patches = graph.add("Reshape", INPUT, graph.add("Concat", [3], grid, [_PATCH], grid, [_PATCH], axis=0))
    patches = graph.add("Reshape", graph.add("Transpose", patches, perm=[1, 3, 0, 2, 4]), [1, -1, 3 * _PATCH**2])
    tokens = graph.add("MatMul", patches, weights[f"{projection}.weight"].reshape(_WIDTH, -1).T)
    # The positions for every side stand in one table, and those for the image's side are cut out of it.
    grids = np.array(SIDES) // _PATCH
    table = np.concatenate([_resampled(positions[1:], each) for each in grids.tolist()]) + weights[f"{projection}.bias"]
    starts = np.zeros(grids[-1] + 1, np.int64)
    starts[grids] = np.cumsum(grids**2) - grids**2
    start = graph.add("Gather", starts, grid)
    tokens += graph.add("Slice", table, start, start + graph.add("Mul", grid, grid))
    return graph.add("Concat", weights["embeddings.cls_token"] + positions[0], tokens, axis=1)


def _resampled(positions: Array, grid: int) -> Array:
    """Position embeddings for a smaller grid, by antialiased bicubic resampling, as timm does it."""
    from PIL import Image

    trained = round(len(positions) ** 0.5)
    planes = (Image.fromarray(plane.reshape(trained, trained)) for plane in np.ascontiguousarray(positions.T))
    resized = [np.asarray(plane.resize((grid, grid), Image.Resampling.BICUBIC)) for plane in planes]
    return np.reshape(resized, (_WIDTH, -1)).T
