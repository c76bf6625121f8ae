"""What `--model` names: a network to see originals with, and a cheap one for the many copies."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cvlesson.features.extractor import Extractor
from cvlesson.features.network import dinov2, mobilenet
from cvlesson.features.network.hub import DINOV2, MOBILENET, file_digest, published_network
from cvlesson.features.network.runtime import IMAGENET_MEAN, IMAGENET_STD, USUAL_SIDE, Colour, OnnxNetwork, read_onnx
from cvlesson.features.network.timm_models import TimmNetwork, read_timm
from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError

SIDE = 112  # at which every image is seen
MOST_FOR_DINOV2 = 50_000  # images, about 16 core-minutes; past it `auto` takes MobileNet, nine times as fast
_LEAST_SIDE = 32  # most networks halve their input five times
_BUILT_IN = {published.name: published for published in (DINOV2, MOBILENET)}


class Model(NamedTuple):
    name: str  # as `load_model` takes it
    digest: str  # SHA-256 of the weights of `best`
    best: Extractor
    quick: Extractor
    mean: Colour
    std: Colour
    timm_name: str | None  # of `best`
    takes_any_size: bool  # whether `quick` does

    def quick_at(self, side: int) -> Extractor:
        """The quick network at another input size."""
        if self.quick.size == (side, side):
            return self.quick
        if not self.takes_any_size:
            raise InputError(f"the model {self.name} takes only images of {self.quick.size} pixels", "drop size=")
        if side < _LEAST_SIDE:
            raise InputError(f"a network cannot see images of {side} pixels", f"give size={_LEAST_SIDE} or more")
        return self.quick._replace(size=Size(side, side))

    def views(self, side: int) -> dict[str, Extractor]:
        """What one pass at the usual size gives, and one more on the middle square at `side`, unless that is 0."""
        if self.name not in _BUILT_IN:
            return {"network": self.best}
        if side not in (0, *dinov2.SIDES):
            raise InputError(f"{self.name} cannot see images of {side} pixels", f"give size as one of {dinov2.SIDES}")
        columns = dinov2.VIEWS if self.name == DINOV2.name else {"head": mobilenet.VIEWS["head"]}
        views = {name: self.best._replace(columns=own) for name, own in columns.items()}
        if side:
            views |= {
                f"{name}@{side}": view._replace(size=Size(side, side), crops=True) for name, view in views.items()
            }
        if self.name == DINOV2.name and self.takes_any_size:
            views["mobilenet"] = self.quick_at(USUAL_SIDE)._replace(columns=mobilenet.VIEWS["head"])
        return views


def load_model(name: str, image_count: int = 0) -> Model:
    """`auto`, a built-in name, a timm name, a folder or an ONNX file. Only `auto` depends on the count of images."""
    if name == "auto":
        name = DINOV2.name if image_count <= MOST_FOR_DINOV2 else MOBILENET.name
    if name in _BUILT_IN:
        return _built_in({each: published_network(_BUILT_IN[each]) for each in dict.fromkeys([name, MOBILENET.name])})
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(path.resolve())
    if path.is_file():
        return _from_onnx(path.resolve())
    if path.suffix.lower() == ".onnx" or (len(path.parts) > 1 and not name.startswith("hf-hub:")):
        raise InputError(f"the model {name} does not exist", "give a folder, an ONNX file or a model's name")
    return _from_timm(name, name)


def _extractor(network: OnnxNetwork | TimmNetwork, height: int, width: int) -> Extractor:
    variant = f"{type(network.module)} {network.mean} {network.std}" if isinstance(network, TimmNetwork) else ""
    return Extractor(network.key, Size(width, height), network, variant=variant)


def _built_in(networks: Mapping[str, OnnxNetwork]) -> Model:
    """The first is the best, and the last the quick one."""
    published = [_BUILT_IN[name] for name in networks]
    best, quick = (
        _extractor(networks[each.name], SIDE, SIDE)._replace(columns=each.views["summary"])
        for each in (published[0], published[-1])
    )
    name, _, _, digest, _, timm_name, _ = published[0]
    return Model(name, digest, best, quick, IMAGENET_MEAN, IMAGENET_STD, timm_name, MOBILENET.name in networks)


def _own(
    name: str, network: OnnxNetwork | TimmNetwork, shape: tuple[int, int], any_size: bool, timm_name: str | None
) -> Model:
    """The user's network is its own quick one, at a smaller size where it allows that."""
    best = _extractor(network, *shape)
    quick = _extractor(network, SIDE, SIDE) if any_size and min(shape) > SIDE else best
    return Model(name, network.key, best, quick, network.mean, network.std, timm_name, any_size)


def _from_onnx(path: Path) -> Model:
    network, required = read_onnx(path)
    return _own(str(path), network, required or (USUAL_SIDE, USUAL_SIDE), required is None, None)


def _from_timm(name: str, timm_name: str) -> Model:
    return _own(name, *read_timm(name), timm_name)


def _from_folder(folder: Path) -> Model:
    weights = {file_digest(path): path for path in sorted(folder.rglob("*.safetensors"))}
    known = [published for published in _BUILT_IN.values() if published.digest in weights]
    if known:
        return _built_in({each.name: published_network(each, weights[each.digest]) for each in known})
    for path in weights.values():
        _check_safetensors(path)
    if _is_timm_folder(folder):
        return _from_timm(str(folder), f"local-dir:{folder}")
    graphs = list(folder.glob("*.onnx"))
    if len(graphs) == 1:
        return _from_onnx(graphs[0])
    hint = f"it needs the weights of {DINOV2.repository}, a timm model with its config.json, or one ONNX file"
    raise InputError(f"{folder} holds no model that can be used", hint)


def _check_safetensors(path: Path) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        safe_open(path, "numpy")
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or damaged ({error})", "download or copy it again") from error


def _is_timm_folder(folder: Path) -> bool:
    try:
        return "architecture" in json.loads((folder / "config.json").read_bytes())
    except OSError, ValueError:
        return False
