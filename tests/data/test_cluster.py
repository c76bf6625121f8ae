import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from networks import write_network

from cvlesson.data.workers import distribute, using_cluster
from cvlesson.utils.errors import InputError

distributed = pytest.importorskip("distributed")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler that cannot import cvlesson and two workers, on loopback, each in a folder of its own."""
    address, bare = free_address(), tmp_path_factory.mktemp("scheduler")
    (bare / "cvlesson.py").write_text("raise ImportError")
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]

    def start(folder, *words):
        line = [sys.executable, "-m", "dask", *words, *local]
        return subprocess.Popen(line, stderr=subprocess.DEVNULL, cwd=folder)

    worker = ("worker", address, "--nthreads", "1", "--no-nanny")
    processes = [start(bare, "scheduler", "--port", address.split(":")[-1])]
    processes += [start(tmp_path_factory.mktemp("worker"), *worker) for _ in range(2)]
    try:
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def executed(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def started(cli, client, *words):
    """The command, once every worker has done some of its tasks."""
    before = executed(client)
    command = subprocess.Popen(cli.line(*words), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while min(now - then for now, then in zip(executed(client), before, strict=True)) < 5:
        assert command.poll() is None
        time.sleep(0.02)
    return command


def test_a_cluster_gives_the_same_bytes_with_no_shared_disk_and_when_a_worker_dies(cli, cluster, digits, photos):
    address, client, (scheduler, worker, _) = cluster
    line = ("sweep --repr norm,pca:4/8/16 --format json --data", digits)
    assert cli(*line, "--cluster", address).stdout == cli(*line).stdout
    assert "160 training images" in cli.refusal("sweep --probe nearest:200 --cluster", address)

    # The workers refuse every path that the command reads, as other machines would.
    def hide(*folders):
        def refuse(event, arguments):
            if event == "open" and os.path.realpath(str(arguments[0])).startswith(folders):
                raise FileNotFoundError(arguments[0])

        sys.addaudithook(refuse)

    client.run(hide, str(photos), str(Path.cwd()))
    shutil.copytree(photos, "photos")
    write_network("tiny.onnx", (1, 3, 32, 32))
    line = ("sweep --data photos --model tiny.onnx --probe pretrained:hog=1 --cache none --format json",)
    before = sum(executed(client))
    assert cli(*line, "--cluster", address).stdout == cli(*line).stdout
    assert sum(executed(client)) > before + 90 / 16
    stack = "sweep --data photos --model tiny.onnx --save recipe.npz --force"
    for line in (f"{each} --cache none --format json" for each in (stack, "predict recipe.npz --data photos")):
        before = sum(executed(client))
        assert cli(line, "--cluster", address).stdout == cli(line).stdout
        assert sum(executed(client)) > before

    line = "sweep --repeats 150 --format json"
    command = started(cli, client, line, "--cluster", address)
    worker.kill()
    assert command.poll() is None
    assert command.communicate(timeout=200)[0] == cli(line).stdout

    command = started(cli, client, "sweep --repeats 5000 --cluster", address)
    scheduler.kill()
    errors = command.communicate(timeout=200)[1]
    assert (command.returncode, "Traceback" in errors) == (2, False), errors
    assert errors.startswith(f"error: the cluster at {address}")


def test_a_scheduler_that_dies_while_tasks_are_sent_is_named(cluster):
    address, _, (scheduler, *_) = cluster
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that the client's thread and this one interleave
    try:
        with pytest.raises(InputError, match=f"the cluster at {address}"), using_cluster(address):
            threading.Timer(1.5, scheduler.kill).start()
            distribute(max, 0, range(30_000), "")
    finally:
        sys.setswitchinterval(usual)


def test_an_unreachable_scheduler_is_named(cli):
    address = free_address()
    assert f"cannot reach a Dask scheduler at {address}" in cli.refusal("sweep --cluster", address)
