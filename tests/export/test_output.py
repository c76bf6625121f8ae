"""Nothing of the user's is lost, and a run's outputs appear together or not at all."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from cvlesson.export.output import FOLDER, Outputs
from cvlesson.utils.errors import InputError

ANY = (FOLDER, ".csv", ".json", ".npz", ".html", ".py")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names, text="new", force=True, inputs=(), option="--save"):
    outputs = Outputs(force, map(Path, inputs))
    added = [outputs.add(Path(name), option, ANY) for name in names]
    with outputs.writing():
        for output in added:
            if output.suffix == FOLDER:
                (output.draft / "cat").mkdir(parents=True)
                (output.draft / f"cat/{text}.png").write_text(text)
            else:
                output.draft.write_text(text)


def contents():
    return {str(path): path.is_dir() or path.read_bytes() for path in Path().rglob("*")}


def test_an_output_is_replaced_only_by_force_and_keeps_its_permissions():
    write("a.json", "out", text="old")
    os.chmod("a.json", 0o600)  # noqa: PTH101
    for name in ("a.json", "out"):
        with pytest.raises(InputError, match="--force"):
            write(name, force=False)
    write("a.json", "out")
    assert set(contents()) == {"a.json", "out", "out/.cvlesson", "out/cat", "out/cat/new.png"}
    assert Path("a.json").read_text() == "new" and Path("a.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("out/cat/mine.png").write_text("mine"),
        lambda: Path("out/cat/old.png").write_text("odd"),
        lambda: Path("out/.notes").write_text("mine"),
        lambda: Path("out/dog").mkdir(),
        lambda: Path("out/link").symlink_to("cat"),
        lambda: Path("out/.cvlesson").write_text(""),  # as 0.1.0 left it
        lambda: Path("out/.cvlesson").unlink(),
    ],
)
def test_force_deletes_only_what_was_written_and_is_unchanged(change):
    write("out", text="old")
    change()
    before = contents()
    with pytest.raises(InputError):
        write("out", option="--out")
    assert contents() == before

    theirs = {held for name, held in before.items() if name != "out/.cvlesson"} - {b"old"}
    with suppress(InputError):  # a folder of --save is shared with the user
        write("out")
    assert theirs <= set(contents().values())


def test_a_file_added_during_the_work_is_safe_too():
    outputs = Outputs(True, [])
    output = outputs.add(Path("out"), "--out", ANY)
    with pytest.raises(InputError, match="mine"), outputs.writing():
        output.draft.mkdir()
        Path("out").mkdir()
        Path("out/mine").touch()
    assert set(contents()) == {"out", "out/mine"}


def test_an_empty_folder_is_filled_even_with_a_shell_inside(monkeypatch):
    Path("out").mkdir(0o700)
    monkeypatch.chdir("out")
    write(".", force=False)
    assert Path("cat/new.png").exists() and Path().stat().st_mode & 0o777 == 0o700


def test_a_page_may_lie_in_a_folder_of_the_same_run():
    for _ in range(2):
        write("ready-v1.2", "ready-v1.2/report.html")
    assert Path("ready-v1.2/report.html").read_text() == "new"


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), SystemExit(143)])
@pytest.mark.parametrize("failing", range(8))
def test_a_failure_at_any_step_of_publishing_changes_nothing(monkeypatch, error, failing):
    write("a.json", "out", text="old")
    before, rename, calls = contents(), Path.rename, []

    def flaky(source, target):
        calls.append(source)
        if len(calls) == failing + 1:
            raise error
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises((InputError, SystemExit)):
        write("b.csv", "a.json", "out", "c.py")
    assert contents() == before


def test_inputs_are_never_replaced_nor_joined_by_images():
    Path("data").mkdir()
    Path("data/labels.csv").write_text("path,label\n")
    for name in ("data", ".", "data/labels.csv"):
        with pytest.raises(InputError, match="replace the input"):
            write(name, inputs=["data"])
    with pytest.raises(InputError, match="inside the data"):
        write("data/more", inputs=["data"], option="--out")
    for _ in range(2):
        write("data/split.csv", "data/policy.json", text="path,label,split,group,issue\n", inputs=["data"])

    write("out", text="old")
    outputs = Outputs(True, [])
    outputs.add(Path("out"), "--out", ANY)
    with pytest.raises(InputError, match="replace the input"):
        outputs.guard([Path("out/cat/old.png")])
