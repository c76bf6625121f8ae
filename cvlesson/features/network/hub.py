"""The built-in networks: their weights are fetched once, checked, and kept as ONNX graphs."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cvlesson.features.network import dinov2, mobilenet
from cvlesson.features.network.runtime import OnnxNetwork
from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError
from cvlesson.utils.progress import task

WEIGHTS_FILE = "model.safetensors"
GRAPH_VERSION = 2  # raise it when a builder's output changes: stored graphs and cached features are keyed by it
_ANSWER_SECONDS = 10  # for the hub's first reply; a firewall that drops packets never refuses

_PAUSES = (0.5, 1, 2, 4)  # seconds, before a busy hub is asked again


class ModelUnavailable(InputError):
    """The weights are not on this machine, and could not be fetched."""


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
            if stored.name == _stored_name(key, file_digest(stored)):
                return OnnxNetwork(key, stored)

    from safetensors.numpy import load_file

    with tempfile.TemporaryDirectory(prefix="cvlesson-") as scratch:  # so a broken download leaves nothing
        graph = published.build(load_file(weights or _fetched(published, scratch)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, key)
            partial.write_bytes(graph)
            return OnnxNetwork(key, partial.replace(folder / _stored_name(key, file_digest(partial))))
    except OSError:  # a read-only home folder
        return OnnxNetwork(key, graph)


def _stored_name(key: str, digest: str) -> str:
    return f"{key}-{digest[:12]}.onnx"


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
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ModelUnavailable(f"could not download {published.repository} ({reason})", hint) from error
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
