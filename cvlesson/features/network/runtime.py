"""Runs a network on images: an ONNX graph, built in or the user's own, or any timm model by PyTorch."""

import hashlib
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Size
from cvlesson.utils.errors import InputError, missing_extra, unknown

Colour = tuple[float, ...]
IMAGENET_MEAN: Colour = (0.485, 0.456, 0.406)
IMAGENET_STD: Colour = (0.229, 0.224, 0.225)
USUAL_SIDE = 224  # of ImageNet models; taken where a network leaves its size open
_CONTRACT = "it must take one float32 input of N x 3 x H x W (or N x 1 x H x W), and give features for each image"
_LARGEST_SIDE = 224  # some transformers are trained at 518, which takes a second an image on a CPU
_TRIED_SIDES = (56, 112, 168, 224)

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


def read_onnx(path: Path) -> tuple[OnnxNetwork, Size, bool]:
    """The network, whose key is its digest, the size to run it at, and whether it takes other sizes too."""
    import onnx

    try:
        graph = onnx.load(path).SerializeToString()  # brings in weights that lie in a file beside it
        session = open_session(graph)
    except Exception as error:  # protobuf, onnx and the runtime each have their own errors
        cause = f"{path} is truncated, or is not an ONNX model that can be run ({first_line(error)})"
        raise InputError(cause, "export or copy it again") from error

    inputs = session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 else []
    if len(shape) != 4 or (channels := shape[1] if isinstance(shape[1], int) else 3) not in (1, 3):  # open means RGB
        shapes = " and ".join(" x ".join(map(str, each.shape)) for each in inputs) or "nothing"
        raise InputError(f"{path} takes {shapes}", _CONTRACT)
    is_flexible = not all(isinstance(side, int) for side in shape[2:])
    height, width = (USUAL_SIDE, USUAL_SIDE) if is_flexible else shape[2:]

    metadata = session.get_modelmeta().custom_metadata_map
    mean = _colour(path, metadata.get("mean"), IMAGENET_MEAN, channels)
    std = _colour(path, metadata.get("std"), IMAGENET_STD, channels)
    network = OnnxNetwork(hashlib.sha256(graph).hexdigest(), graph, mean, std)
    try:
        features = network(np.full((1, height, width, 3), 0.5, np.float32))
    except Exception as error:
        raise InputError(f"{path} gives no features for one image ({first_line(error)})", _CONTRACT) from error
    if len(features) != 1 or not np.isfinite(features).all():
        raise InputError(f"{path} does not give one row of finite numbers for one image", _CONTRACT)
    return network, Size(width, height), is_flexible


def _colour(path: Path, text: str | None, default: Colour, channels: int) -> Colour:
    if text is None:
        return default if channels == 3 else (sum(default) / 3,)
    try:
        return tuple(np.broadcast_to(np.array(text.strip("[]() ").split(","), float), channels).tolist())
    except ValueError:
        raise InputError(f"{path} has {text!r} as its mean or std", "give a number for each channel") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


class ModelUnavailable(InputError):
    """The weights are not on this machine, and could not be fetched."""


@dataclass(frozen=True)
class TimmNetwork:
    """An extractor's function."""

    key: str  # the digest of its weights
    module: Any = field(repr=False)
    mean: Colour
    std: Colour

    def __call__(self, images: Floats) -> Floats:
        import torch

        torch.set_num_threads(1)  # images are spread over the cores instead
        with torch.inference_mode():  # one at a time, since PyTorch's rounding depends on the size of the batch
            inputs = (torch.from_numpy(normalised(image[None], self.mean, self.std)) for image in images)
            return np.concatenate([pooled(self.module(one).numpy()) for one in inputs])


def read_timm(name: str) -> tuple[TimmNetwork, Size, bool]:
    """As `read_onnx`, by name or from a folder."""
    if not find_spec("timm"):
        raise missing_extra(f"the model {name}", "timm")
    import timm

    is_folder = Path(name).is_dir()
    if not is_folder and ":" not in name and not timm.is_model(name):
        raise unknown("model", name, timm.list_pretrained())
    source = f"local-dir:{name}" if is_folder else name
    try:
        module = timm.create_model(source, pretrained=True, num_classes=0).eval()
    except Exception as error:  # timm passes on whatever the hub, safetensors or PyTorch raise
        cause = f"could not load the model {name} ({first_line(error)})"
        if is_folder:
            raise InputError(cause, "the folder needs timm's config.json and matching weights") from error
        raise ModelUnavailable(cause, "check the name and the connection") from error

    settings = module.pretrained_cfg
    _, height, width = settings["input_size"]
    is_flexible = not settings.get("fixed_input_size") and all(_takes(module, side) for side in _TRIED_SIDES)
    if max(height, width) > _LARGEST_SIDE and (is_flexible or hasattr(module, "set_input_size")):
        height = width = _LARGEST_SIDE
        if not is_flexible:
            module.set_input_size((height, width))
    if not _takes(module, height):
        raise InputError(f"the model {name} does not run at {height} pixels", "choose another")
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    network = TimmNetwork(digest.hexdigest(), module, tuple(settings["mean"]), tuple(settings["std"]))
    return network, Size(width, height), is_flexible


def _takes(module: Any, side: int) -> bool:
    """Some need a multiple of their stride or window, and their settings do not say so."""
    import torch

    try:
        with torch.inference_mode():
            module(torch.zeros(1, module.pretrained_cfg["input_size"][0], side, side))
    except RuntimeError, AssertionError:
        return False
    return True
