"""The pretrained networks: what they compute, and how they fail."""

import hashlib
import pickle
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from networks import photo_crops, write_network
from safetensors.numpy import save

from cvlesson.features.network import model as hub
from cvlesson.features.network.model import MOST_FOR_DINOV2, load_model
from cvlesson.features.network.runtime import normalised
from cvlesson.utils.errors import InputError
from cvlesson.utils.progress import listening


def cosines(left, right):
    return np.vecdot(left, right) / np.linalg.norm(left, axis=1) / np.linalg.norm(right, axis=1)


@pytest.fixture(scope="module")
def crops():
    images, _ = photo_crops(2)
    return np.stack([cv2.resize(image, (112, 112)) for image in images]).astype(np.float32) / 255


@pytest.mark.torch
@pytest.mark.network
def test_dinov2_gives_the_features_that_timm_gives(crops):
    import timm
    import torch

    model = load_model("auto")
    reference = timm.create_model(model.timm_name, pretrained=True, img_size=112).eval()
    with torch.inference_mode():
        inputs = torch.from_numpy(normalised(crops, model.mean, model.std))
        tokens, (patches,) = reference.forward_intermediates(inputs, [-2], norm=True)
    features = model.best.function(crops)
    assert cosines(features[:, :384], tokens[:, 0].numpy()).min() > 0.96
    assert cosines(features[:, 384:768], patches.mean((2, 3)).numpy()).min() > 0.98


@pytest.mark.torch
@pytest.mark.network
def test_mobilenet_gives_the_features_that_timm_gives_by_name_and_from_a_folder(crops, tmp_path):
    import timm
    import torch
    from timm.models import save_for_hf

    built_in = load_model("mobilenetv3-large")
    reference = timm.create_model(built_in.timm_name, pretrained=True).eval()
    by_name = load_model(built_in.timm_name)
    maps = by_name.best.function.module.forward_features
    with torch.inference_mode():
        expected = maps(torch.from_numpy(normalised(crops, built_in.mean, built_in.std))).mean((2, 3))
        head = reference.forward_head(expected[:, :, None, None], pre_logits=True)
    np.testing.assert_allclose(built_in.best.function(crops), torch.hstack([expected, head]), atol=1e-3)
    np.testing.assert_allclose(by_name.quick.function(crops), head, atol=1e-3)

    reference.classifier.bias.data += 1  # so that the file is not the built-in one
    save_for_hf(reference, tmp_path, safe_serialization=True)
    assert load_model(str(tmp_path)).digest == by_name.digest


@pytest.mark.torch
def test_a_mistyped_timm_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean resnet50"):
        load_model("resnett50.a1_in1k")


@pytest.mark.network
def test_features_depend_on_the_image_alone_and_grey_is_three_equal_channels(crops):
    model = load_model("auto")
    for extractor in (model.best, model.quick):
        assert np.array_equal(extractor.function(crops[:3])[1], extractor.function(crops[1:2])[0])
        grey = crops[:1, ..., :1]
        assert np.array_equal(extractor.function(grey), extractor.function(grey.repeat(3, axis=3)))


@pytest.mark.network
def test_auto_takes_the_cheaper_network_for_very_many_images():
    assert load_model("auto", MOST_FOR_DINOV2).name == "dinov2-small"
    assert load_model("auto", MOST_FOR_DINOV2 + 1).name == "mobilenetv3-large"


@pytest.mark.network
def test_a_folder_with_the_published_weights_gives_the_built_in_network(tmp_path, monkeypatch, crops):
    import huggingface_hub

    expected = load_model("mobilenetv3-large")
    weights = huggingface_hub.hf_hub_download(hub.MOBILENET.repository, hub.WEIGHTS_FILE)
    shutil.copy(weights, tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(hub, "_fetched", None)
    for _ in range(2):  # the second time, the stored graph is damaged
        model = load_model(str(tmp_path))
        assert (model.name, model.digest) == (expected.name, expected.digest)
        (graph,) = (tmp_path / "assets").rglob("*.onnx")
        assert graph.read_bytes() == expected.best.function.graph.read_bytes()
        graph.write_bytes(graph.read_bytes()[:1000])


@pytest.mark.parametrize("channels", [1, 3])
def test_an_onnx_file_gets_normalised_planes_and_its_maps_are_averaged(tmp_path, channels):
    kernel = write_network(tmp_path / "own.onnx", (1, channels, 24, 16), mean="0.5", std="0.25")
    model = load_model(str(tmp_path / "own.onnx"))
    assert model.best.size == (16, 24)
    features = model.best.function(np.full((2, 24, 16, 3), 0.75, np.float32))
    np.testing.assert_allclose(features, [np.maximum(kernel.sum(axis=(1, 2, 3)), 0)] * 2, atol=1e-4)


def test_a_pickled_network_needs_no_file(tmp_path):
    write_network(tmp_path / "own.onnx")
    function = load_model(str(tmp_path)).best.function
    on_disk = type(function)("on disk", tmp_path / "own.onnx")
    sent = pickle.dumps(on_disk)
    (tmp_path / "own.onnx").unlink()
    images = np.random.default_rng(0).random((2, 32, 32, 3), np.float32)
    assert np.array_equal(pickle.loads(sent)(images), function(images))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("missing.onnx", "does not exist"),
        ("truncated.onnx", "truncated"),
        ("empty.onnx", "truncated"),
        ("channels-last.onnx", "takes 1 x 32 x 32 x 3"),
        ("batched.onnx", "gives no features for one image"),
        ("bare", "holds no model"),
        ("cut", "model.safetensors is truncated"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_by_name(tmp_path, fault, words):
    write_network(tmp_path / "channels-last.onnx", (1, 32, 32, 3))
    write_network(tmp_path / "batched.onnx", (8, 3, 32, 32))
    (tmp_path / "truncated.onnx").write_bytes((tmp_path / "batched.onnx").read_bytes()[:500])
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "bare").mkdir()
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / "model.safetensors").write_bytes(save({"weight": np.ones(99)})[:-8])
    with pytest.raises(InputError, match=words) as refusal:
        load_model(str(tmp_path / fault))
    assert fault in refusal.value.cause


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    """A hub on this machine that serves `server.body`, with empty caches and an empty temporary folder."""
    import huggingface_hub

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            self.send_header("X-Repo-Commit", hub.DINOV2.revision)
            self.send_header("ETag", '"weights"')
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.body = 200, b"not the weights"
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
        monkeypatch.setattr(huggingface_hub.constants, name, str(tmp_path / name))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("status", "words"), [(200, "SHA-256 differs"), (403, "could not download")])
def test_a_broken_download_names_the_model_and_leaves_nothing(local_hub, tmp_path, status, words):
    local_hub.status = status
    with pytest.raises(hub.ModelUnavailable, match=words) as refusal:
        load_model("auto")
    assert "facebook/dinov2-small" in refusal.value.cause
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_download_reports_its_progress_and_is_needed_only_once(local_hub):
    local_hub.body = save({"weight": np.arange(5.0)})
    digest = hashlib.sha256(local_hub.body).hexdigest()
    published = hub.DINOV2._replace(digest=digest, build=lambda weights: weights["weight"].tobytes())
    totals, steps = [], []

    @contextmanager
    def listener(title, total):
        totals.append(total)
        yield steps.append

    with listening(listener):
        hub.published_network(published)
        local_hub.status = 403
        graph = hub.published_network(published).graph
    assert totals == [sum(steps)] == [len(local_hub.body)]
    assert Path(graph).read_bytes() == np.arange(5.0).tobytes()
