"""Runs an ONNX graph on images: a built-in one, or the user's own from a file."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.utils.arrays import Array, Floats
from cvlesson.utils.errors import InputError

Colour = tuple[float, ...]
IMAGENET_MEAN: Colour = (0.485, 0.456, 0.406)
IMAGENET_STD: Colour = (0.229, 0.224, 0.225)

_sessions: dict[str, Any] = {}
_opening = threading.Lock()


def normalised(images: Floats, mean: Colour, std: Colour) -> Floats:
    """N x H x W x C in 0..1, as the N x C x H x W that a network takes. Grey fills every channel."""
    planes = np.moveaxis(images, -1, 1)
    if len(mean) == 1:
        planes = planes.mean(axis=1, keepdims=True)
    shift, scale = (np.array(values, np.float32)[:, None, None] for values in (mean, std))
    return np.ascontiguousarray((planes - shift) / scale, np.float32)


def pooled(output: Array) -> Floats:
    """One vector for each image: maps (N x K x H x W) and tokens (N x T x K) are averaged."""
    axes = {2: (), 3: (1,), 4: (2, 3)}[output.ndim]
    return output.mean(axis=axes, dtype=np.float32)


def open_session(graph: Path | bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # images are spread over the cores instead
    options.log_severity_level = 4  # failures are raised, so they need not be printed too
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class OnnxNetwork:
    """An extractor's function. The runtime is loaded at the first call, so a run from the cache does without it."""

    key: str  # equal for equal graphs
    graph: Path | bytes = field(repr=False)
    mean: Colour = IMAGENET_MEAN
    std: Colour = IMAGENET_STD

    def __call__(self, images: Floats) -> Floats:
        with _opening:
            if self.key not in _sessions:
                _sessions[self.key] = open_session(self.graph)
        session = _sessions[self.key]
        name, output = session.get_inputs()[0].name, session.get_outputs()[0].name
        # One at a time: 8-bit products take their scale from the whole input, and no image may affect another.
        inputs = (normalised(image[None], self.mean, self.std) for image in images)
        return np.concatenate([pooled(session.run([output], {name: one})[0]) for one in inputs])

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled copy carries the graph, since a cluster's workers may not see this disk."""
        graph = self.graph.read_bytes() if isinstance(self.graph, Path) else self.graph
        return OnnxNetwork, (self.key, graph, self.mean, self.std)


USUAL_SIDE = 224  # of ImageNet models; taken where a network leaves its size open
_CONTRACT = "it must take one float32 input of N x 3 x H x W (or N x 1 x H x W), and give features for each image"


def read_onnx(path: Path) -> tuple[OnnxNetwork, tuple[int, int] | None]:
    """The network, whose key is its digest, and the height and width that it requires, if it does."""
    import onnx

    try:
        graph = onnx.load(path).SerializeToString()  # brings in weights that lie in a file beside it
        session = open_session(graph)
    except Exception as error:  # protobuf, onnx and the runtime each have their own errors
        cause = f"{path} is truncated, or is not an ONNX model that can be run ({_first_line(error)})"
        raise InputError(cause, "export or copy it again") from error

    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or _channels(inputs[0].shape) not in (1, 3):
        shapes = " and ".join(" x ".join(map(str, each.shape)) for each in inputs) or "nothing"
        raise InputError(f"{path} takes {shapes}", _CONTRACT)
    channels, (height, width) = _channels(inputs[0].shape), inputs[0].shape[2:]
    required = (height, width) if isinstance(height, int) and isinstance(width, int) else None

    metadata = session.get_modelmeta().custom_metadata_map
    mean = _colour(path, metadata.get("mean"), IMAGENET_MEAN, channels)
    std = _colour(path, metadata.get("std"), IMAGENET_STD, channels)
    network = OnnxNetwork(hashlib.sha256(graph).hexdigest(), graph, mean, std)
    try:
        features = network(np.full((1, *(required or (USUAL_SIDE, USUAL_SIDE)), 3), 0.5, np.float32))
    except Exception as error:
        raise InputError(f"{path} gives no features for one image ({_first_line(error)})", _CONTRACT) from error
    if len(features) != 1 or not np.isfinite(features).all():
        raise InputError(f"{path} does not give one row of finite numbers for one image", _CONTRACT)
    return network, required


def _channels(shape: Sequence[object]) -> int:
    """An axis that is left open takes RGB."""
    return shape[1] if isinstance(shape[1], int) else 3


def _colour(path: Path, text: str | None, default: Colour, channels: int) -> Colour:
    if text is None:
        return default if channels == 3 else (sum(default) / 3,)
    try:
        return tuple(np.broadcast_to(np.array(text.strip("[]() ").split(","), float), channels).tolist())
    except ValueError:
        raise InputError(f"{path} has {text!r} as its mean or std", "give a number for each channel") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
