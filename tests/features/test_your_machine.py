"""What cvlesson asks of the machine, the hub and other libraries. The hub here is a mock on 127.0.0.1."""

import json
import os
import runpy
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from networks import write_network
from scenes import clouds, shelve

import cvlesson

COUNT_THREADS = """
import json, os, pathlib, sys, threading

files, read_text, start, alive = json.loads(sys.argv[1]), pathlib.Path.read_text, threading.Thread.start, [0]

def contained(path, *args, **options):
    if not path.is_relative_to("/sys/fs/cgroup"):
        return read_text(path, *args, **options)
    if path.name not in files:
        raise FileNotFoundError(path)
    return files[path.name]

def counted(thread):
    start(thread)
    alive.append(threading.active_count() - 1)

pathlib.Path.read_text, threading.Thread.start, os.process_cpu_count = contained, counted, lambda: 8
import cvlesson
cvlesson.load("trees", cache="none")
print(max(alive))
"""

WATCH_IMPORT = """
import os, sys

def watch(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
import cvlesson
cvlesson.load("trees", model="own.onnx")
"""


def printed(script, *arguments, env=None):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=env).stdout.strip()


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.cfs_quota_us": "20000\n", "cpu.cfs_period_us": "20000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
    ],
)
def test_a_container_with_a_quota_of_one_core_gets_no_more_threads(cli, files, is_limited):
    shelve("trees", clouds(70, side=210), suffix=".jpg")
    assert (int(printed(COUNT_THREADS, json.dumps(files))) <= 1) == is_limited


def test_the_cache_keeps_no_write_ahead_log_which_a_network_disk_would_corrupt(cli):
    shelve("trees", clouds(12, side=210))
    cli("show --data trees --cache kept")
    (path,) = [path for path in Path("kept").rglob("*") if path.read_bytes().startswith(b"SQLite")]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() != ("wal",)


def test_telemetry_is_off_before_onnx_runtime_is_imported(cli):
    shelve("trees", clouds(12))
    write_network("own.onnx")
    assert printed(WATCH_IMPORT, env=os.environ | {"ORT_DISABLE_TELEMETRY": "0"}) == "1"


def test_an_onnx_file_with_an_open_channel_axis_is_given_rgb(cli):
    import onnx

    write_network("own.onnx")
    network = onnx.load("own.onnx")
    network.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "channels"
    onnx.save(network, "own.onnx")
    shelve("trees", clouds(12))
    assert cli.json("show --data trees --model own.onnx")["run"]["model"]


class Hub(BaseHTTPRequestHandler):
    """Gives the server's `refusals` first, and 401 to any token. What it then serves are not the true weights."""

    def do_HEAD(self):
        status = 404
        if self.path.endswith(".safetensors"):
            status = 401 if self.headers["Authorization"] else next(self.server.refusals, 200)
        self.send_response(status)
        for name, value in {"ETag": "x", "X-Repo-Commit": self.path.split("/")[-2], "Content-Length": "1"}.items():
            self.send_header(name, value)
        self.end_headers()
        return status

    def do_GET(self):
        self.server.downloads += self.do_HEAD() == 200
        self.wfile.write(b"x")


@pytest.fixture
def ask_hub(cli, tmp_path):
    """Runs a command against the mock. Gives the count of downloads, and the warning that there is no network."""
    shelve("trees", clouds(12))
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def ask(refusals=(), token=""):
            server.refusals, server.downloads = iter(refusals), 0
            env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0", "HF_TOKEN": token}
            env |= {name: str(tmp_path / name) for name in ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE")}
            env |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
            notes = json.loads(cli.process("show --data trees --model auto --format json", env=env).stdout)["notes"]
            return server.downloads, next(note["text"] for note in notes if note["code"] == "no-network")

        yield ask
        server.shutdown()


def test_a_busy_hub_is_asked_again(ask_hub):
    downloads, warning = ask_hub([502, 429])
    assert downloads == 1
    assert "SHA-256" in warning


def test_an_expired_token_does_not_stop_a_public_download(ask_hub):
    downloads, _ = ask_hub(token="hf_not_a_real_token")
    assert downloads == 1


def test_the_warning_says_why_the_hub_gave_no_weights(ask_hub):
    downloads, warning = ask_hub([404])
    assert downloads == 0
    assert "404" in warning


def test_exported_albumentations_code_refuses_another_version(cli, monkeypatch):
    import albumentations

    cli("augment --try jitter --export albumentations --save transforms.py")
    assert runpy.run_path("transforms.py")["eval_transform"]
    monkeypatch.setattr(albumentations, "__version__", "2.1.0")
    with pytest.raises(ImportError, match=r"2\.0\.8"):
        runpy.run_path("transforms.py")


@pytest.mark.torch
def test_a_timm_model_that_takes_only_some_sizes_is_run_at_one_of_them(cli):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    Path("net").mkdir()
    network = timm.create_model("hrnet_w18_small")
    save_file(network.state_dict(), "net/model.safetensors")
    config = {"architecture": "hrnet_w18_small", "pretrained_cfg": network.pretrained_cfg}
    Path("net/config.json").write_text(json.dumps(config))
    data = cvlesson.load(clouds(10), np.arange(10) % 2, model="net", group_by="none")
    assert cvlesson.augment(data, "hflip").tables["benefit"]
