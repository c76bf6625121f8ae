"""A recipe as one ONNX file of standard operators, from an image's pixels to the probability of each class."""

import json
import operator
from collections.abc import Mapping
from functools import reduce
from itertools import permutations
from statistics import NormalDist
from typing import Any

import numpy as np

from cvlesson.export.onnx_features import FLOAT, cropped, extracted, letterboxed, patch_features, resized
from cvlesson.features.extractor import Extractor
from cvlesson.features.network.graph import Graph, Tensor
from cvlesson.features.patches import PatchFeatures
from cvlesson.ops.apply import Stage
from cvlesson.ops.classifier import UNFAMILIAR, UNFAMILIAR_CONFIDENCE, Classifier
from cvlesson.ops.probes import LazyLearner, Reaches
from cvlesson.ops.recipe import Recipe
from cvlesson.ops.registry import Call
from cvlesson.ops.stack import Stack
from cvlesson.utils.arrays import Array, flat, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.ridge import Regression, Scaling, indicators
from cvlesson.utils.value_range import BYTE
from cvlesson.utils.version import VERSION

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]
_RESIZES = {"resize": resized, "centre-crop": cropped, "letterbox": letterboxed}


def as_onnx(recipe: Recipe) -> bytes:
    from onnx import TensorProto, helper

    graph, classes = Graph(), recipe.classes_.tolist()
    values = graph.add("Cast", "image", to=FLOAT).then("Transpose", perm=[2, 0, 1]).then("Unsqueeze", [0])
    values = values * (recipe.levels.span / BYTE.white) + recipe.levels.black
    values = _grey(values) if recipe.shape[2] == 1 else values
    if recipe.resize and not recipe.pipeline.leading_resize:
        values = letterboxed(values, recipe.resize.options["size"])
    is_flat, is_grey = False, recipe.shape[2] == 1
    for stage in recipe.stages:
        values = values if is_grey and stage.call.name == "gray" else _step(stage, values, is_flat)
        is_flat, is_grey = is_flat or stage.call.operation.flattens, is_grey or stage.call.name == "gray"
    assert recipe.classifier
    views = _views(recipe, recipe.classifier, values, is_flat)
    _probabilities(recipe.classifier, views, _scores(recipe.classifier.scorer, views))

    given = helper.make_tensor_value_info("image", TensorProto.UINT8, ["height", "width", 3])
    model = graph.model(given, helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [len(classes)]))
    helper.set_model_props(model, {"classes": json.dumps(classes), "written_by": f"cvlesson {VERSION}"})
    if sum(len(each.raw_data) for each in graph.constants.values()) >= 2 << 30:
        raise InputError("the classifier is over the 2 GiB that an ONNX file can hold", "save it as .npz")
    return model.SerializeToString()


def _refusal(call: Call) -> InputError:
    return InputError(f"the {call.kind} {call.name} cannot be written into an ONNX file", "drop it, or save as .npz")


def _grey(image: Tensor) -> Any:
    return (image * _LUMA).then("ReduceSum", [1])


def _row(values: Tensor, is_flat: bool) -> Any:
    """In NumPy's order, with a pixel's channels side by side."""
    return values if is_flat else values.then("Transpose", perm=[0, 2, 3, 1]).then("Flatten")


def _filtered(image: Tensor, down: Array, across: Array) -> Any:
    planes = image.then("Transpose", perm=[1, 0, 2, 3]).then("Pad", [len(down) // 2] * 4, "", [2, 3], mode="reflect")
    return planes.then("Conv", floats(np.outer(down, across))[None, None]).then("Transpose", perm=[1, 0, 2, 3])


def _step(stage: Stage, values: Tensor, is_flat: bool) -> Any:
    import cv2

    options, (black, white) = stage.call.options, stage.value_range
    if stage.projection:
        mean, scale, axes, turns_back = stage.projection
        row = _row(values, is_flat) - mean
        row = row if axes is None else row @ axes
        row = row if scale is None else row * scale
        row = row @ axes.T if axes is not None and turns_back else row
        if is_flat or stage.call.operation.flattens:
            return row
        shape = values.then("Shape").then("Gather", [0, 2, 3, 1])
        return row.then("Reshape", shape).then("Transpose", perm=[0, 3, 1, 2])
    match stage.call.name:
        case name if name in _RESIZES:
            return _RESIZES[name](values, options["size"])
        case "gray":
            return _grey(values)
        case "scale":
            return (values - black) / (white - black)
        case "invert":
            return black + white - values
        case "norm":
            centred = values - values.then("ReduceMean")
            return centred / ((centred * centred).then("ReduceMean").then("Sqrt") + 1e-6 * (white - black))
        case "pool":
            return values.then("AveragePool", kernel_shape=[options["size"]] * 2, strides=[options["size"]] * 2)
        case "blur":
            return _filtered(values, *[cv2.getGaussianKernel(options["size"], 0)] * 2)
        case "gradient":
            dx, dy = (_filtered(values, *taps) for taps in permutations([np.array([1, 2, 1]), np.array([-1, 0, 1])]))
            return (dx * dx + dy * dy).then("Sqrt")
    raise _refusal(stage.call)


def _scaled(scaling: Scaling, row: Tensor) -> Any:
    centred = row - scaling.mean
    return (centred / (centred.then("ReduceL2") + 1e-9) if scaling.is_length else centred) * scaling.factor


def _views(recipe: Recipe, classifier: Classifier, values: Tensor, is_flat: bool) -> dict[str, Any]:
    """The features, as `as_views` names them."""
    features = classifier.features
    if isinstance(features, Reaches):  # for rows, then columns: the least of the brightest before and after each line
        side = max(recipe.steps_only.transform(np.zeros((1, *recipe.shape), np.uint8)).shape[1:3])
        before, reaches = floats(np.where(np.tri(side), 0, -1e30)), []
        for axis in (3, 2):
            peaks = values.then("ReduceMax", [1, axis], keepdims=0)
            peaks = peaks.then("Pad", [0, 0, 0, side], -1e30).then("Slice", [0], [side], [1])
            earlier, later = ((peaks + each).then("ReduceMax", [1]) for each in (before, before.T))
            reaches.append(earlier.then("Min", later))
        row = values.graph.add("Concat", *reaches, axis=0).then("Reshape", [1, -1])
        return {"": row.then("Less", -1e29).then("Where", 0, row), "reaches": row.then("Reshape", [1, 2, -1])}
    if isinstance(features, PatchFeatures):
        views = {name: _scaled(own, patch_features(features, name, values)) for name, own in features.scalings.items()}
    elif recipe.mixture:
        (black, white), passes, views = recipe.steps_only.output_range, dict[Extractor, Any](), {}
        for kind, extractor, scaling in recipe.mixture.components:
            whole, start = extractor._replace(columns=(0, None)), extractor.columns[0]
            if whole not in passes:
                assert extractor.size
                image = (cropped if extractor.crops else resized)(values, extractor.size)
                image = image.then("Round") if recipe.eight_bit and not recipe.stages else image  # bytes stay bytes
                passes[whole] = extracted(whole, (image - black) / (white - black))
            views[kind] = _scaled(scaling, passes[whole].then("Slice", [start], [start + len(scaling.mean)], [1]))
        if classifier.is_stack:
            return views
    else:
        views = {"": _row(values, is_flat)}
    row = values.graph.add("Concat", *views.values(), axis=1)
    return {"": _scaled(features, row) if isinstance(features, Scaling) else row}


def _squared_distances(row: Tensor, references: Array) -> Any:
    references = flat(references) if references.dtype == np.float16 else floats(flat(references))
    products = row.graph.add("Gemm", row, row.graph.add("Cast", references, to=FLOAT), transB=1, alpha=-2.0)
    return products + floats(np.square(references, dtype=np.float64).sum(axis=1)) + row.then("ReduceSumSquare")


def _scores(scorer: object, views: Mapping[str, Any]) -> Any:
    if isinstance(scorer, Stack):
        terms = (_scores(ridge, {"": views[kind]}) * scorer.weights[kind] for kind, ridge in scorer.ridges.items())
        return reduce(operator.add, terms) + scorer.bias
    row = views[""]
    if isinstance(scorer, Regression):
        columns = row if scorer.centres is None else (_squared_distances(row, scorer.centres) * -1).then("Exp")
        return columns @ scorer.coefficients + scorer.intercept
    assert isinstance(scorer, LazyLearner)
    if scorer.probe.name == "threshold":
        is_lit = views["reaches"].then("GreaterOrEqual", scorer.probe.options["level"])
        return is_lit.then("Cast", to=FLOAT).then("ReduceSum", [2], keepdims=0)
    if scorer.probe.name != "nearest":
        raise _refusal(scorer.probe)
    apart = _squared_distances(row, scorer.train.values)
    _, nearest = apart.then("TopK", [scorer.probe.options["k"]], largest=0, outputs=2)
    votes = row.graph.add("Gather", indicators(scorer.train.labels, scorer.train.classes), nearest)
    return votes.then("ReduceSum", [1], keepdims=0)


def _probabilities(classifier: Classifier, views: Mapping[str, Any], scores: Any) -> None:
    """As `Classifier.__call__`."""
    known, even = classifier.calibration, 1 / len(classifier.classes)
    shares = (scores * known.sharpness).then("Softmax")
    top = shares.then("ReduceMax")
    odds = (top / (1 - top).then("Max", 1e-6)).then("Log")
    apart = (_squared_distances(views[kind], classifier.references[kind]) * w for kind, w in classifier.weights.items())
    nearest = reduce(operator.add, apart).then("ReduceMin")
    novelty = (nearest - known.means[1]) / known.deviations[1] - (odds - known.means[0]) / known.deviations[0]
    is_familiar = novelty.then("Less", NormalDist(0, known.novelty_deviation).inv_cdf(UNFAMILIAR))
    confidence = (odds * known.slopes[0] + nearest * known.slopes[1] + known.intercept).then("Sigmoid")
    confidence = confidence.then("Min", is_familiar.then("Where", 1, UNFAMILIAR_CONFIDENCE))
    kept = ((confidence - even) / (top - even + 1e-9)).then("Clip", 0.01, 1)
    ((shares - even) * kept + even).then("Reshape", [-1])
