"""Any timm model, by name or from a folder, run by PyTorch."""

import hashlib
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.features.network.hub import ModelUnavailable
from cvlesson.features.network.runtime import Colour, normalised, pooled
from cvlesson.utils.arrays import Floats
from cvlesson.utils.errors import InputError, missing_extra, unknown

_LARGEST_SIDE = 224  # some transformers are trained at 518, which takes a second an image on a CPU

_TRIED_SIDES = (56, 112, 168, 224)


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


def read_timm(name: str) -> tuple[TimmNetwork, tuple[int, int], bool]:
    """The network, the height and width to run it at, and whether it takes other sizes too."""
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
        cause = f"could not load the model {name} ({str(error).splitlines()[0] if str(error) else repr(error)})"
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
    return network, (height, width), is_flexible


def _takes(module: Any, side: int) -> bool:
    """Some need a multiple of their stride or window, and their settings do not say so."""
    import torch

    try:
        with torch.inference_mode():
            module(torch.zeros(1, module.pretrained_cfg["input_size"][0], side, side))
    except RuntimeError, AssertionError:
        return False
    return True
