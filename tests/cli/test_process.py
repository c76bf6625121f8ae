"""What only a real process shows: terminals, pipes, signals, limits and files."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from samples import arrows, write_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's terminals and limits")


def in_terminal(line, **environment):
    import pty

    reader, writer = pty.openpty()
    variables = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80"} | environment
    process = subprocess.Popen(line, stdin=writer, stdout=writer, stderr=writer, env=variables)
    os.close(writer)
    output = b""
    try:
        while chunk := os.read(reader, 1 << 16):
            output += chunk
    except OSError:  # how Linux says that the other end has closed
        os.close(reader)
    assert process.wait() == 0
    return output


def limited(name, amount):
    import resource

    return lambda: resource.setrlimit(getattr(resource, name), (amount, amount))


def test_a_terminal_gets_pixels_unless_it_cannot_show_them(cli):
    ramp = b":-:..::::::."
    assert "▀".encode() in in_terminal(cli.line("show 0"))
    assert ramp in in_terminal(cli.line("show 0 --ascii"))
    plain = in_terminal(cli.line("show 0"), NO_COLOR="1")
    assert ramp in plain
    assert b"38;" not in plain
    ascii_only = in_terminal(cli.line("report"), PYTHONIOENCODING="ascii")
    assert ramp in ascii_only
    assert ascii_only.isascii()
    assert b"\\u" not in ascii_only


def test_progress_shows_only_once_the_work_is_long(cli):
    def line(patience, options=""):
        script = f"from cvlesson.cli import session, app; session.PATIENCE_SECONDS = {patience}; app.build()()"
        return [sys.executable, "-c", script, *f"normalize --repeats 99 --probe kernel {options}".split()]

    assert b"Repeating" in in_terminal(line(0))
    assert b"Repeating" not in in_terminal(line(1000)) + in_terminal(line(0, "--quiet"))


def test_a_narrow_terminal_crops_no_number(cli):
    wide, narrow = (
        cli.process("normalize", env={"COLUMNS": width}, text=True).stdout.split() for width in ("200", "24")
    )
    assert {word for word in wide if word[-1].isdigit()} <= set(narrow)


def test_a_negative_index_is_out_of_range_and_not_an_option(cli):
    assert "from 0 to 399" in cli.process("show -1 --seed -2", text=True).stderr


def test_a_closed_pipe_is_no_fault(cli):
    process = subprocess.Popen(cli.line("report"), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_closed_stream_is_no_fault(cli):
    assert cli.process("show 0", preexec_fn=lambda: os.close(2)).stdout == cli("show 0").stdout_bytes
    assert cli.process("show 0", preexec_fn=lambda: os.close(1)).returncode == 0


@pytest.mark.parametrize(("command", "status"), [("show 0", 0), ("sweep --min-score 0.99", 1), ("show 999", 2)])
def test_the_status_holds_when_nobody_reads_either_stream(cli, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(cli.line(command), stdout=writer, stderr=writer).returncode == status


def test_too_little_memory_is_no_failed_gate(cli, photos):
    result = cli.process("sweep --data", photos, preexec_fn=limited("RLIMIT_AS", 250 << 20))
    assert result.returncode not in (0, 1)


def test_a_pipe_gets_utf_8_whatever_the_systems_code_page(cli):
    write_folder(Path("data"), arrows(4)[0], np.resize(["कि", "b"], 12))
    assert "कि".encode() in cli.process("show --data data --format csv", env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_help_obeys_no_color_in_github_actions(cli):
    for words in ("--help", "sweep --nonsense"):
        result = cli.process(words, env={"GITHUB_ACTIONS": "true", "NO_COLOR": "1"})
        assert b"Usage" in result.stdout + result.stderr
        assert b"\x1b" not in result.stdout + result.stderr


def test_the_lesson_loads_no_heavy_library(cli):
    loaded = cli.process(
        "report --seed 1 --try hflip --format table", env={"PYTHONPROFILEIMPORTTIME": "1"}, text=True
    ).stderr
    names = {line.split("|")[-1].strip() for line in loaded.split("\n")}
    assert "numpy" in names
    assert not names & {"cv2", "scipy", "PIL", "matplotlib", "jinja2", "onnxruntime", "huggingface_hub"}


@pytest.mark.parametrize("command", ["report --repeats 100", "sweep --repr norm,zca --repr raw --probe conv/kernel"])
def test_the_count_of_cores_changes_no_byte(cli, digits, command):
    data = () if "repeats" in command else ("--data", digits)
    one, two = (cli.process(command, *data, "--format json --jobs", jobs, check=True).stdout for jobs in (1, 2))
    assert one == two


def test_a_file_is_replaced_only_with_force_and_the_input_never(cli):
    cli("generate --out data.npz")
    before = Path("data.npz").read_bytes()
    assert "--force" in cli.refusal("generate --seed 1 --out data.npz")
    Path("link.npz").symlink_to("data.npz")
    for name in ("data.npz", "link.npz"):
        assert "replace the input" in cli.refusal("normalize --data data.npz --repr norm --force --out", name)
    assert Path("data.npz").read_bytes() == before
    cli("generate --seed 1 --out data.npz --force")
    assert Path("data.npz").read_bytes() != before


def test_force_spares_folders_and_images_that_are_not_cvlessons_to_replace(cli):
    cli("generate --count 20 --out blocks")
    cli("generate --count 30 --out blocks --force")
    image = next(Path("blocks").rglob("*.png"))
    assert len(list(Path("blocks").rglob("*.png"))) == 30
    assert "replace the input" in cli.refusal("show 0 --data blocks/manifest.csv --force --out", image)
    assert "inside the data" in cli.refusal("normalize --data blocks --repr raw --out blocks/more")
    Path("blocks/notes.txt").write_text("mine")
    assert "notes.txt" in cli.refusal("generate --out blocks --force")
    for name in ("notes.txt", ".cvlesson"):
        Path("blocks", name).unlink()
    assert "did not write" in cli.refusal("generate --out blocks --force")


def started(line, number, action=signal.SIG_DFL):
    return subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, action))


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None
        time.sleep(0.002)


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}, sorted(Path().iterdir())


@pytest.mark.parametrize(("number", "name"), [("SIGINT", "out.csv"), ("SIGTERM", "out.npz"), ("SIGHUP", "out")])
def test_an_interrupt_leaves_no_half_written_file(cli, number, name):
    number = signal.Signals[number]
    cli("generate --count 20 --out", name)
    before = contents()
    process = started(cli.line("generate --count 400000 --force --out", name), number)
    wait_for(process, lambda: any(Path().glob("**/.cvlesson-*/draft*")) or any(Path().glob(".cvlesson-*/images")))
    process.send_signal(number)
    assert (process.stderr.read(), process.wait(), contents()) == (b"", 128 + number, before)


def test_a_signal_that_the_caller_ignores_stays_ignored(cli):
    process = started(cli.line("generate --count 300000 --out out.npz"), signal.SIGHUP, signal.SIG_IGN)
    wait_for(process, lambda: any(Path().iterdir()))
    process.send_signal(signal.SIGHUP)
    assert (process.stderr.read(), process.wait(), len(np.load("out.npz")["labels"])) == (b"", 0, 300000)


def repeating(cli):
    """The process and one of its workers."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core needs no workers")
    process = started(cli.line("report --repeats 10000 --jobs 2"), signal.SIGINT)

    def workers():
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"PPid:\t{process.pid}\n" in status.read_text():
                    yield int(status.parent.name)

    def has_worked(worker):
        return int(Path(f"/proc/{worker}/stat").read_text().split()[13]) > 20  # clock ticks

    wait_for(process, lambda: sum(map(has_worked, workers())) == 2)
    return process, next(workers())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_command(cli, number):
    process, _ = repeating(cli)
    process.send_signal(number)
    assert process.communicate(timeout=60)[1] == b""  # the pipe closes only when the workers are gone


def test_a_killed_worker_is_an_error_and_not_a_hang(cli):
    process, worker = repeating(cli)
    os.kill(worker, signal.SIGKILL)
    assert process.communicate(timeout=60)[1].startswith(b"error: a worker process was killed")
    assert process.returncode == 2


@pytest.mark.parametrize("name", ["out.npz", "out"])
def test_a_full_disk_leaves_no_half_written_file(cli, name):
    result = cli.process("generate --out", name, preexec_fn=limited("RLIMIT_FSIZE", 5000), text=True)
    assert (result.returncode, list(Path().iterdir())) == (2, [])
    assert "cannot write" in result.stderr


def test_a_missing_extra_gives_the_line_that_installs_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[cluster]"' in cli.refusal("sweep --cluster tcp://127.0.0.1:1")


def odd_data():
    rng = np.random.default_rng(0)
    two = np.arange(40) % 2
    return {
        "1x1": ((two * 100 + rng.integers(0, 90, 40)).reshape(-1, 1, 1), two, 1.0),
        "1000x10": (rng.integers(0, 99, (40, 10, 1000)) + two[:, None, None] * np.linspace(0, 150, 1000), two, 1.0),
        "two a class": (rng.integers(0, 255, (6, 8, 8)), np.arange(6) // 2, None),
        "500 classes": (
            rng.integers(0, 200, (500, 6, 6)).repeat(2, 0) + rng.integers(0, 30, (1000, 6, 6)),
            np.arange(1000) // 2,
            None,
        ),
        "constant": (np.zeros((40, 8, 8)) + (two * 120 + np.arange(40))[:, None, None], two, 1.0),
    }


@pytest.mark.parametrize(("images", "labels", "score"), odd_data().values(), ids=list(odd_data()))
def test_odd_data_gets_a_whole_report_under_a_memory_cap(cli, images, labels, score):
    np.savez("odd.npz", images=images.astype(np.uint8), labels=labels)
    command = "report --data odd.npz --try rot90 --try noise" + (f" --min-score {score}" if score else "")
    result = cli.process(command, preexec_fn=limited("RLIMIT_AS", 4 << 30), text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert "nan" not in result.stdout


def test_identical_images_cannot_be_split(cli):
    write_folder(Path("same"), arrows(1)[0][:1].repeat(20, axis=0), np.arange(20) % 2)
    assert "only 1 source" in cli.refusal("report --data same")
