"""What `--model` names: a network to see originals with, and a cheap one for the many copies.

The weights of the built-in networks are fetched once, checked, and kept as ONNX graphs.
"""

import hashlib
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cvlesson.features.extractor import Extractor
from cvlesson.features.network import dinov2, mobilenet
from cvlesson.features.network.runtime import (
    USUAL_SIDE,
    Colour,
    ModelUnavailable,
    OnnxNetwork,
    TimmNetwork,
    first_line,
    read_onnx,
    read_timm,
)
from cvlesson.utils.arrays import Array, Size
from cvlesson.utils.errors import InputError
from cvlesson.utils.progress import task

SIDE = 112  # at which every image is seen
MOST_FOR_DINOV2 = 50_000  # images, about 16 core-minutes; past it `auto` takes MobileNet, nine times as fast
_LEAST_SIDE = 32  # most networks halve their input five times
WEIGHTS_FILE = "model.safetensors"
GRAPH_VERSION = 2  # raise it when a builder's output changes: stored graphs and cached features are keyed by it
_ANSWER_SECONDS = 10  # for the hub's first reply; a firewall that drops packets never refuses
_PAUSES = (0.5, 1, 2, 4)  # seconds, before a busy hub is asked again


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
        for name in columns if side else ():
            views[f"{name}@{side}"] = views[name]._replace(size=Size(side, side), crops=True)
        if self.name == DINOV2.name and self.takes_any_size:
            views["mobilenet"] = self.quick_at(USUAL_SIDE)._replace(columns=mobilenet.VIEWS["head"])
        return views


def load_model(name: str, image_count: int = 0) -> Model:
    """`auto`, a built-in name, a timm name, a folder or an ONNX file. Only `auto` depends on the count of images."""
    if name == "auto":
        name = DINOV2.name if image_count <= MOST_FOR_DINOV2 else MOBILENET.name
    if name in _BUILT_IN:
        return _built_in(dict.fromkeys([name, MOBILENET.name]))
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(path.resolve())
    if path.is_file():
        return _own(str(path.resolve()))
    if path.suffix.lower() == ".onnx" or (len(path.parts) > 1 and not name.startswith("hf-hub:")):
        raise InputError(f"the model {name} does not exist", "give a folder, an ONNX file or a model's name")
    return _own(name, timm_name=name)


def _built_in(weights: Mapping[str, Path | None]) -> Model:
    """From the files of these networks, or the hub's. The first is the best, and the last the quick one."""
    extractors, best = [], _BUILT_IN[next(iter(weights))]
    for name, path in weights.items():
        network = published_network(_BUILT_IN[name], path)
        extractors.append(Extractor(network.key, Size(SIDE, SIDE), network, columns=_BUILT_IN[name].views["summary"]))
    name, digest, any_size = best.name, best.digest, MOBILENET.name in weights
    return Model(name, digest, extractors[0], extractors[-1], network.mean, network.std, best.timm_name, any_size)


def _own(name: str, timm_name: str | None = None) -> Model:
    """An ONNX file or a timm model. It is its own quick network, at a smaller size where it allows that."""
    network, size, any_size = read_timm(name) if timm_name else read_onnx(Path(name))
    variant = f"{type(network.module)} {network.mean} {network.std}" if isinstance(network, TimmNetwork) else ""
    best = Extractor(network.key, size, network, variant=variant)
    quick = best._replace(size=Size(SIDE, SIDE)) if any_size and min(size) > SIDE else best
    return Model(name, network.key, best, quick, network.mean, network.std, timm_name, any_size)


def _from_folder(folder: Path) -> Model:
    from safetensors import SafetensorError, safe_open

    weights = {file_digest(path): path for path in sorted(folder.rglob("*.safetensors"))}
    if known := {name: weights[each.digest] for name, each in _BUILT_IN.items() if each.digest in weights}:
        return _built_in(known)
    for path in weights.values():
        try:
            safe_open(path, "numpy")
        except SafetensorError as error:
            raise InputError(f"{path} is truncated or damaged ({error})", "download or copy it again") from error
    try:
        is_timm = "architecture" in json.loads((folder / "config.json").read_bytes())
    except OSError, ValueError:
        is_timm = False
    if is_timm:
        return _own(str(folder), timm_name=f"local-dir:{folder}")
    if len(graphs := list(folder.glob("*.onnx"))) == 1:
        return _own(str(graphs[0]))
    hint = f"it needs the weights of {DINOV2.repository}, a timm model with its config.json, or one ONNX file"
    raise InputError(f"{folder} holds no model that can be used", hint)


class Published(NamedTuple):
    name: str
    repository: str
    revision: str
    digest: str  # SHA-256 of the weights file
    build: Callable[[Mapping[str, Array]], bytes]
    timm_name: str
    views: Mapping[str, tuple[int, int]]


DINOV2 = Published(
    "dinov2-small",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    dinov2.build_dinov2,
    "vit_small_patch14_dinov2.lvd142m",
    dinov2.VIEWS,
)
MOBILENET = Published(
    "mobilenetv3-large",
    "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    mobilenet.build_mobilenet,
    "mobilenetv3_large_100.ra_in1k",
    mobilenet.VIEWS,
)
_BUILT_IN = {published.name: published for published in (DINOV2, MOBILENET)}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def published_network(published: Published, weights: Path | None = None) -> OnnxNetwork:
    """The network, built from `weights` if they are given, and otherwise from the hub's."""
    from huggingface_hub import constants

    key = f"{published.name}-{published.digest[:12]}-v{GRAPH_VERSION}"
    folder = Path(constants.HF_ASSETS_CACHE, "cvlesson")
    for stored in folder.glob(f"{key}-*.onnx"):
        with suppress(OSError):  # a damaged graph is built again, and so is another user's
            if stored.name == f"{key}-{file_digest(stored)[:12]}.onnx":
                return OnnxNetwork(key, stored)

    from safetensors.numpy import load_file

    with tempfile.TemporaryDirectory(prefix="cvlesson-") as scratch:  # so a broken download leaves nothing
        graph = published.build(load_file(weights or _fetched(published, scratch)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, key)
            partial.write_bytes(graph)
            return OnnxNetwork(key, partial.replace(folder / f"{key}-{file_digest(partial)[:12]}.onnx"))
    except OSError:  # a read-only home folder
        return OnnxNetwork(key, graph)


def _fetched(published: Published, scratch: str) -> Path:
    """The weights, from Hugging Face's own cache if they lie there, or else downloaded into `scratch`."""
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    source: dict[str, Any] = {"repo_id": published.repository, "filename": WEIGHTS_FILE, "revision": published.revision}
    cached = hub.try_to_load_from_cache(**source)
    if isinstance(cached, str) and file_digest(Path(cached)) == published.digest:
        return Path(cached)

    hint = f"connect once, or name a folder that holds {published.repository} with --model"
    url, path = hub.hf_hub_url(**source), Path(scratch, WEIGHTS_FILE)
    try:
        size, token = _asked(url)  # first, since that fails quickly where there is no network
        headers, patience = build_hf_headers(token=token), hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
        with (
            hub.get_session().stream("GET", url, headers=headers, timeout=patience) as response,
            task(f"Downloading {published.name}", size or 0) as advance,
            path.open("wb") as file,
        ):
            for chunk in response.raise_for_status().iter_bytes():
                advance(file.write(chunk))
    except Exception as error:  # the HTTP library's errors share no base class with the hub's
        raise ModelUnavailable(f"could not download {published.repository} ({first_line(error)})", hint) from error
    if file_digest(path) != published.digest:
        raise ModelUnavailable(f"the download of {published.repository} is damaged: its SHA-256 differs", hint)
    return path


def _asked(url: str) -> tuple[int | None, bool | None]:
    """The file's size, and the token to fetch it with: none, where the user's is refused, since the file is public."""
    import huggingface_hub as hub

    token: bool | None = None
    for pause in _PAUSES:
        try:
            return hub.get_hf_file_metadata(url, token=token, timeout=_ANSWER_SECONDS).size, token
        except hub.errors.HfHubHTTPError as error:
            status = error.response.status_code
            if status in (401, 403) and token is None:
                token = False
            elif status == 429 or status >= 500:
                time.sleep(pause)
            else:
                raise
    return hub.get_hf_file_metadata(url, token=token, timeout=_ANSWER_SECONDS).size, token
