"""Resizes, extractors and networks in standard ONNX operators. An image is a tensor of 1 × C × H × W."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.features import handcrafted
from cvlesson.features.extractor import Extractor
from cvlesson.features.handcrafted import HOG, HOG_CELLS, LAYOUT_CELLS, ORIENTATIONS, STROKE_CELLS, STROKES, soft_cells
from cvlesson.features.mixture import HANDCRAFTED
from cvlesson.features.network import dinov2
from cvlesson.features.network.graph import Tensor, Value
from cvlesson.features.network.runtime import OnnxNetwork, open_session
from cvlesson.features.patches import VARIANCE_FLOOR, PatchFeatures
from cvlesson.utils.arrays import Array, Size, floats
from cvlesson.utils.errors import InputError

FLOAT, INTEGER = 1, 7  # ONNX's numbers for float32 and int64
OPSET = 20


def sides_of(image: Tensor) -> Any:
    """Its height and width, as floats."""
    return image.then("Shape", start=2).then("Cast", to=FLOAT)


def resized(image: Tensor, size: Size | Tensor) -> Any:
    """As `imaging.resize`, by two matrices, since ONNX's own operator has no area average."""
    sides = size if isinstance(size, Tensor) else image.graph.add("Identity", floats(np.array(size[::-1])))
    matrices = []
    for axis in np.arange(2):
        old, new = (both.then("Gather", np.array(axis)) for both in (sides_of(image), sides))
        sources, targets = (image.graph.add("Range", 0, side, 1) for side in (old, new))
        step, targets = old / new, targets.then("Unsqueeze", [1])
        start, stop = ((edges * step - sources).then("Clip", 0, 1) for edges in (targets, targets + 1))
        centres = ((targets + 0.5) * step - 0.5).then("Clip", 0, old - 1)
        linear = (1 - (centres - sources).then("Abs")).then("Relu")
        matrices.append(step.then("Greater", 1).then("Where", (stop - start) / step, linear))
    return matrices[0] @ image @ matrices[1].then("Transpose")


def cropped(image: Tensor, size: Size) -> Any:
    sides, target = sides_of(image), floats(np.array(size[::-1]))
    kept = ((sides / target).then("ReduceMin") * target).then("Round").then("Max", 1)
    start = ((sides - kept) / 2).then("Floor")
    edges = (edge.then("Cast", to=INTEGER) for edge in (start, start + kept))
    return resized(image.then("Slice", *edges, [2, 3]), size)


def letterboxed(image: Tensor, size: Size) -> Any:
    sides, target = sides_of(image), floats(np.array(size[::-1]))
    inner = (sides / (sides / target).then("ReduceMax")).then("Round").then("Max", 1)
    content, before = resized(image, inner), ((target - inner) / 2).then("Floor")
    values = _sorted(content, inner.then("ReduceProd").then("Cast", to=INTEGER))
    middle = ((inner.then("ReduceProd") - floats(np.array([1, 0]))) / 2).then("Floor").then("Cast", to=INTEGER)
    median = values.then("Gather", middle, axis=2).then("ReduceMean", [2]).then("Unsqueeze", [3])
    pads = before.then("Concat", target - inner - before, axis=0).then("Cast", to=INTEGER)
    return (content - median).then("Pad", pads, 0, [2, 3]) + median


def _sorted(image: Tensor, count: Value) -> Any:
    """Each channel's values, as 1 × C × count."""
    return image.then("Reshape", [0, 0, -1]).then("TopK", count, largest=0, outputs=2)[0]


def extracted(extractor: Extractor, image: Tensor) -> Any:
    """All of an extractor's columns, of an image from 0 to 1 that has its size."""
    network = extractor.function
    if isinstance(network, OnnxNetwork):
        mean, std = (floats(np.array(values))[:, None, None] for values in (network.mean, network.std))
        return _inlined(network, ((image if len(mean) == 3 else image.then("ReduceMean", [1])) - mean) / std)
    if extractor not in HANDCRAFTED.values():
        raise InputError("a timm model cannot be written into an ONNX file", "export it, and give that to --model")
    assert extractor.size
    if extractor == STROKES:
        filters = handcrafted.stroke_filters()
        fired = _hog(image, extractor.size, STROKE_CELLS, handcrafted.STROKE_BLUR).then("Conv", filters).then("Relu")
        side = STROKE_CELLS - filters.shape[2] + 1
        return _pooled(fired, Size(side, side), handcrafted.STROKE_GRID).then("Sqrt").then("Flatten")
    return _hog(image, extractor.size).then("Flatten") if extractor == HOG else _colour(image, extractor.size)


def _pooled(maps: Tensor, size: Size, cells: int) -> Any:
    return soft_cells(size.height, cells).T @ maps @ soft_cells(size.width, cells)


def _hog(image: Tensor, size: Size, cells: int = HOG_CELLS, blur: float = 0) -> Any:
    grey = image.then("ReduceMean", [1])
    grey = grey - grey.then("Slice", [0, 0], [1, 1], [2, 3])
    (smooth_across, slope_across), (smooth_down, slope_down) = (handcrafted.slope_matrices(side, blur) for side in size)
    dy, dx = slope_down @ grey @ smooth_across.T, smooth_down @ grey @ slope_across.T
    angle = (dy / dx.then("Equal", 0).then("Where", 1e-20, dx)).then("Atan")
    position = (angle * (ORIENTATIONS / np.pi) + ORIENTATIONS).then("Mod", ORIENTATIONS, fmod=1)
    distance = (position - floats(np.arange(ORIENTATIONS))[:, None, None]).then("Abs")
    votes = (1 - distance.then("Min", ORIENTATIONS - distance)).then("Relu") * (dx * dx + dy * dy).then("Sqrt")
    histograms = _pooled(votes, size, cells)
    return (histograms / (histograms.then("ReduceSum") + 1e-6)).then("Sqrt")


def _colour(image: Tensor, size: Size) -> Any:
    def soft_bins(plane: Tensor, bins: int) -> Any:
        return (1 - (plane.then("Flatten") * (bins - 1) - floats(np.arange(bins))[:, None]).then("Abs")).then("Relu")

    colour = image.then("Clip", 0, 1).then("Expand", [1, 3, 1, 1])
    red, green, blue = (soft_bins(colour.then("Gather", [n], axis=1), handcrafted.COLOUR_BINS) for n in range(3))
    joint = (red.then("Unsqueeze", [1]) * green) @ blue.then("Transpose") / math.prod(size)
    brightness = soft_bins(colour.then("ReduceMean", [1]), handcrafted.GREY_BINS).then("ReduceMean", [1])
    parts = joint.then("Sqrt"), brightness.then("Sqrt"), _pooled(colour, size, LAYOUT_CELLS) / LAYOUT_CELLS
    return image.graph.add("Concat", *(part.then("Reshape", [1, -1]) for part in parts), axis=1)


def patch_features(features: PatchFeatures, name: str, image: Tensor) -> Any:
    """As `PatchFeatures.kind`."""
    image, size, (mean, deviation) = resized(image, features.size), features.size, features.moments
    planes, unit = (image - mean) / deviation, (image - features.value_range.black) / features.value_range.span
    if name in ("hog", "colour"):
        return _hog(unit, size).then("Flatten") if name == "hog" else _colour(unit, size)
    if name == "pixels":
        return planes.then("ReduceMean", [1]).then("Flatten")
    if name == "tones":
        return _sorted(planes, [math.prod(size)]).then("Gather", features.ranks, axis=2).then("Flatten")
    filters, window = features.filters, np.full_like(features.filters[:1], 1 / features.filters[0].size)
    variance = (planes * planes).then("Conv", window) - planes.then("Conv", window).then("Pow", 2)
    centred = filters - filters.mean(axis=(1, 2, 3), keepdims=True)
    responses = planes.then("Conv", centred) / (variance + VARIANCE_FLOOR).then("Sqrt")
    signs = responses.then("Concat", responses * -1, axis=0).then("Max", features.threshold).then("Reshape", [0, 0, -1])
    fired = (signs @ features.pooling - (features.threshold + 1e-5)).then("Relu").then("Sqrt")
    fired = fired + fired.then("Gather", [1, 0]) * (features.slack / (2 - features.slack))
    return (fired + fired.then("ReduceMean", [2]) * features.slack).then("Reshape", [1, -1])


def _inlined(network: OnnxNetwork, image: Tensor) -> Any:
    """The network's own operators, with ONNX Runtime's fused ones spelled out."""
    import onnx

    stored = network.graph.read_bytes() if isinstance(network.graph, Path) else network.graph
    model = onnx.load_from_string(stored)
    if any(opset.version != OPSET for opset in model.opset_import if not opset.domain):
        model = onnx.version_converter.convert_version(model, OPSET)
    known: dict[str, Any] = {"": "", model.graph.input[0].name: image}
    known |= {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        inputs = [known[name] for name in node.input]
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type not in _FUSED and (node.domain or node.op_type in ("If", "Loop", "Scan")):
            raise InputError(f"the model's operator {node.op_type} cannot be written into an ONNX file", "use another")
        write = _FUSED.get(node.op_type) or partial(image.graph.add, node.op_type, outputs=len(node.output))
        outputs = write(*inputs, **options)
        known |= zip(node.output, outputs if isinstance(outputs, list) else [outputs], strict=True)
    output = open_session(stored).get_outputs()[0]
    axes = {3: [1], 4: [2, 3]}.get(len(output.shape))
    return known[output.name].then("ReduceMean", axes, keepdims=0) if axes else known[output.name]


def _quantized_product(values: Tensor, weights: Array, step: Array, _: str, bias: Array) -> Any:
    """In the order that ONNX Runtime fuses again as it loads the file."""
    rounded, scale, zero = values.then("DynamicQuantizeLinear", outputs=3)
    return rounded.then("MatMulInteger", weights, zero).then("Cast", to=FLOAT) * (scale * step) + bias


def _attention(queries: Tensor, keys: Tensor, values: Tensor, num_heads: int) -> Any:
    def heads(tokens: Tensor, *order: int) -> Any:
        return tokens.then("Reshape", [0, 0, num_heads, -1]).then("Transpose", perm=order)

    shares = (heads(queries, 0, 2, 1, 3) @ heads(keys, 0, 2, 3, 1) * dinov2.HEAD_WIDTH**-0.5).then("Softmax")
    return (shares @ heads(values, 0, 2, 1, 3)).then("Transpose", perm=[0, 2, 1, 3]).then("Reshape", [0, 0, -1])


_FUSED: dict[str, Callable[..., Any]] = {
    "DynamicQuantizeMatMul": _quantized_product,
    "MultiHeadAttention": _attention,
    "FastGelu": lambda values: values.then("Gelu", approximate="tanh"),
}
