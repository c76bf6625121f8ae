"""Reads the user's own network from an ONNX file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cvlesson.core.errors import InputError
from cvlesson.features.network.runtime import IMAGENET_MEAN, IMAGENET_STD, Colour, OnnxNetwork, open_session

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
