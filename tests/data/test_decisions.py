"""A person's decisions, laid over the data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import arrows, write_folder
from scenes import clouds, codes, read_rows, save, shelve, weaves, write_rows

import cvlesson

QUICK = "--repr raw --probe kernel"


@pytest.fixture
def rows(cli):
    """Writes the folder `data`, and gives its saved split by id."""
    shelve("data", clouds(40))
    return split_of(cli)


def split_of(cli, options=""):
    cli("generate --data data --save-split split.csv --force", options)
    return {row["path"].removeprefix("data/"): row for row in read_rows("split.csv")}


def decided(cli, *records):
    write_rows("decisions.csv", records)
    return split_of(cli, "--decisions decisions.csv")


def column(rows, name):
    return {key: row[name] for key, row in rows.items()}


def test_labels_drops_and_new_classes_apply_and_move_no_other_image(cli, rows):
    files = {path: path.read_bytes() for path in Path("data").rglob("*.png")}
    after = decided(
        cli,
        {"path": "fir/000.png", "label": "oak", "split": ""},
        {"path": "fir/002.png", "label": "yew", "split": ""},
        {"path": "oak/001.png", "label": "", "split": "unused"},
        {"path": "oak/003.png", "label": "", "split": ""},
    )
    assert column(after, "label") == column(rows, "label") | {"fir/000.png": "oak", "fir/002.png": "yew"}
    assert column(after, "split") == column(rows, "split") | {"oak/001.png": "unused"}
    assert files == {path: path.read_bytes() for path in Path("data").rglob("*.png")}
    assert cvlesson.load("data", decisions="decisions.csv").classes == ("fir", "oak", "yew")


@pytest.mark.parametrize("name", ["NaN", "null"])
def test_a_class_may_be_named_like_an_empty_cell(cli, name):
    shelve("data", clouds(40))
    Path("data/oak").rename(f"data/{name}")
    after = decided(cli, {"path": "fir/000.png", "label": name}, {"path": "fir/002.png", "label": "#N/A"})
    assert [after[f"fir/00{n}.png"]["label"] for n in (0, 2)] == [name, "fir"]


@pytest.mark.parametrize(
    "command", ["generate", "show", f"normalize {QUICK}", f"sweep {QUICK}", "augment --try hflip", "report --try hflip"]
)
def test_every_command_takes_them_and_names_the_rows_that_match_no_image(cli, rows, command):
    write_rows("decisions.csv", [{"path": path, "label": "yew"} for path in ("fir/000.png", "gone.png")])
    result = cli.json(command, "--data data --decisions decisions.csv")
    assert result["tables"]["data"][0]["classes"] == 3
    assert ["gone.png" in note["text"] for note in result["notes"] if note["code"] == "unmatched"] == [True]
    assert "--decisions decisions.csv" in result["run"]["command"]


def test_predict_takes_labels_drops_and_reviews(cli, rows):
    cli("sweep --data data --save recipe.npz", QUICK)
    shelve("new", clouds(4, seed=1), classes=["."])
    Path("decisions.csv").write_text("path,label,split,reviewed\n000.png,oak,,\n001.png,,unused,\n002.png,,,yes\n")
    found = cli.tables("predict recipe.npz --data new --decisions decisions.csv")["predictions"]
    wanted = [("000.png", "oak", True), ("002.png", None, False), ("003.png", None, True)]
    assert [(row["id"], row["label"], row["review"]) for row in found] == wanted


def test_a_decision_follows_its_image_through_a_renaming(cli, rows):
    Path("data/fir/000.png").rename("data/fir/renamed.png")
    Path("data/fir/002.png").rename("data/fir/000.png")
    after = decided(cli, {"digest": rows["fir/000.png"]["digest"], "path": "fir/000.png", "label": "oak"})
    assert (after["fir/renamed.png"]["label"], after["fir/000.png"]["label"]) == ("oak", "fir")


@pytest.mark.parametrize("name", ["copy", "renamed"])
def test_dropping_one_of_two_identical_files_keeps_the_other(cli, rows, name):
    shutil.copy("data/fir/000.png", f"data/fir/{name}.png")
    digest = rows["fir/000.png"]["digest"]
    kept = {"digest": digest, "path": "fir/000.png", "split": "", "reviewed": "yes"}
    after = decided(cli, kept, kept | {"path": "fir/copy.png", "split": "unused"})
    assert [key for key, row in after.items() if row["split"] == "unused"] == [f"fir/{name}.png"]


def test_the_later_file_wins_and_its_empty_cells_change_nothing(cli, rows):
    Path("first.csv").write_text("path,label,split\nfir/000.png,oak,test\nfir/002.png,oak,unused\n")
    Path("second.csv").write_text("path,label,split\nfir/000.png,fir,#N/A\nfir/002.png,,train\n")
    after = split_of(cli, "--decisions first.csv --decisions second.csv")
    found = [(after[key]["label"], after[key]["split"]) for key in ("fir/000.png", "fir/002.png")]
    assert found == [("fir", "test"), ("oak", "train")]


def test_images_without_labels_join_once_they_have_one(cli):
    paths = shelve("data", clouds(24), classes=["."])
    write_rows("labels.csv", [{"path": path, "label": "ab"[n % 2]} for n, path in enumerate(paths[:20])])
    result = cli.json("sweep --data data --decisions labels.csv", QUICK)
    assert [result["tables"]["data"][0][name] for name in ("images", "classes")] == [20, 2]
    assert result["tables"]["decisions"][0]["labelled"] == 20
    assert "skipped" in codes(result)


def test_rows_of_arrays_are_named_by_number(tmp_path):
    (tmp_path / "decisions.csv").write_text("id,label,split\n0,1,test\n1.0,,unused\n")
    data = cvlesson.load(clouds(30), np.arange(30) % 2, decisions=tmp_path / "decisions.csv")
    assert data.part("test")[1][data.ids("test") == 0].tolist() == [1]
    assert not any(1 in data.ids(name) for name in ("train", "validation", "test"))


def test_a_group_joins_images_and_adds_to_those_that_were_detected(cli, rows):
    shutil.copy("data/fir/000.png", "data/fir/copy.png")
    joined = [f"fir/{n:03}.png" for n in range(0, 12, 2)]
    after = decided(cli, *({"path": path, "group": "one tree"} for path in joined))
    assert len({(after[key]["group"], after[key]["split"]) for key in [*joined, "fir/copy.png"]}) == 1


def test_a_dropped_image_stays_out_of_every_repeat(cli, rows):
    write_rows("decisions.csv", [{"path": key, "split": "unused"} for key in list(rows)[::4]])
    dataset = cvlesson.load("data", decisions="decisions.csv", repeats=3).dataset
    for number in range(3):
        assert dataset.repeat(number).split.part(3).ids.tolist() == list(rows)[::4]


def test_a_reviewed_image_leaves_the_queue(cli):
    labels = np.arange(90) % 2
    write_folder(Path("data"), weaves(labels)[..., None], np.where(np.arange(90) < 2, 1 - labels, labels))
    assert {row["id"] for row in cli.tables("show --data data")["review"][:2]} == {"1/000.png", "0/001.png"}
    write_rows("decisions.csv", [{"path": "1/000.png", "reviewed": "yes"}])
    queue = [row["id"] for row in cli.tables("show --data data --decisions decisions.csv")["review"]]
    assert (queue[0], "1/000.png" in queue) == ("0/001.png", False)


def test_with_a_saved_split_old_images_keep_their_side_and_new_shots_join_their_source(cli, rows):
    Path("split.csv").rename("saved.csv")
    for number, image in enumerate(clouds(20, seed=1)):
        save(f"data/{('fir', 'oak')[number % 2]}/new{number}.png", image)
    sources = {row["split"]: key for key, row in rows.items()}
    for key in sources.values():
        save(f"data/{key}".replace(".png", "-again.png"), clouds(40)[int(Path(key).stem)] + 2)
    assert not column(rows, "split").items() <= column(split_of(cli), "split").items()
    after = column(split_of(cli, "--decisions saved.csv"), "split")
    assert column(rows, "split").items() <= after.items()
    assert {after[key.replace(".png", "-again.png")]: key for key in sources.values()} == sources
    assert {side for key, side in after.items() if "new" in key} == {"train", "validation", "test"}


def test_a_saved_split_as_decisions_changes_no_result(cli):
    images, labels = arrows(20)
    write_folder(Path("data"), images.repeat(2, axis=0), labels.repeat(2))
    before = cli.tables("sweep --data data --save-split saved.csv", QUICK)
    after = cli.tables("sweep --data data --decisions saved.csv", QUICK)
    assert after["result"] == before["result"]
    assert after["data"] == before["data"]


def test_right_labels_are_a_gain_and_dropping_hard_test_images_is_none(cli):
    truth = np.arange(300) % 3
    given = np.where(np.arange(300) % 10 < 3, (truth + 1) % 3, truth)
    np.savez("data.npz", images=weaves(truth), labels=given)
    line, wrong = "sweep --data data.npz --group-by none --repr raw --probe nearest", np.flatnonzero(given != truth)
    write_rows("fixed.csv", [{"id": row, "label": truth[row]} for row in wrong])
    (fixed,) = cli.tables(line, "--decisions fixed.csv")["decisions"]
    assert (fixed["relabelled"], fixed["after"], fixed["verdict"]) == (90, 1, "helps")

    hard = np.intersect1d(wrong, cvlesson.load("data.npz", group_by="none").ids("test"))
    write_rows("dropped.csv", [{"id": row, "split": "unused"} for row in hard])
    (dropped,) = cli.tables(line, "--decisions dropped.csv")["decisions"]
    assert dropped["after"] > cli.tables(line)["result"][0]["test"] + 0.05
    assert (dropped["dropped_from_test"], dropped["delta"]) == (len(hard), 0)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Path;Label;Split;Reviewed\r\nfir\\000.png;OAK;Test;TRUE\r\n;;;\r\n", "utf-8-sig"),
        ("sep=;\npath;label;split;reviewed\n./fir/000.png; oak ;TEST;x\n", "cp1252"),
        ("My decisions\n\npath\tnote\tlabel\tsplit\treviewed\ndata/fir/000.png\tcafé\tOak\ttest\t1.0\n", "utf-16"),
    ],
)
def test_they_are_read_as_spreadsheets_save_them(cli, rows, text, encoding):
    Path("decisions.csv").write_bytes(text.encode(encoding))
    row = split_of(cli, "--decisions decisions.csv")["fir/000.png"]
    assert (row["label"], row["split"], row["reviewed"]) == ("oak", "test", "yes")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("path,split\nfir/000.png,tset\n", "line 2"),
        ("path,reviewed\nfir/000.png,perhaps\n", "line 2"),
        ("path,label\nfir/000.png,oak,fir\n", "line 2"),
        ("label,split\noak,test\n", "digest or path"),
        ("", "decisions.csv"),
    ],
)
def test_a_table_that_cannot_be_understood_is_refused(cli, rows, text, named):
    Path("decisions.csv").write_text(text)
    assert named in cli.refusal("generate --data data --decisions decisions.csv")


@pytest.mark.parametrize(("split", "empty"), [("unused", "train"), ("test", "train"), ("train", "test")])
def test_decisions_that_empty_a_split_are_refused(cli, rows, split, empty):
    write_rows("decisions.csv", [{"path": key, "split": split} for key in rows])
    assert f"no image in {empty}" in cli.refusal("show --data data --decisions decisions.csv")


def test_saving_again_loses_no_file_of_the_users(cli, rows):
    line = "report --data data --try hflip --save ready"
    cli(line)
    own = {"notes.txt": "mine", "runs/1.log": "mine too", "decisions.csv": "path,label\nfir/000.png,oak\n"}
    edited = {name: Path("ready", name).read_text() + "\n" for name in ("train.py", "split.csv")}
    Path("ready/runs").mkdir()
    for name, text in (own | edited).items():
        Path("ready", name).write_text(text)
    assert "--force" in cli.refusal(line)
    for _ in range(2):
        cli(line, "--force --decisions ready/split.csv --decisions ready/decisions.csv")
    kept = own | {name.replace(".", "-edited-1."): text for name, text in edited.items()}
    assert {name: Path("ready", name).read_text() for name in kept} == kept
    written = {".cvlesson", "classifier.onnx", "policy.json", "recipe.npz", "split.csv", "train.py"}
    assert {path.relative_to("ready").as_posix() for path in Path("ready").rglob("*.*")} == written | kept.keys()
    assert read_rows("ready/split.csv")[0]["label"] == "oak"
    cli("predict ready --data data")


def test_no_output_replaces_the_decisions(cli, rows):
    write_rows("decisions.csv", [{"path": "gone.png", "label": "oak"}])
    for option in ("--out", "--save-split"):
        assert "replace" in cli.refusal(
            "generate --data data --decisions decisions.csv --force", option, "decisions.csv"
        )
    split_of(cli, "--decisions split.csv")  # a saved split grows in place
