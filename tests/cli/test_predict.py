"""The command that classifies new images."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from answers import gate
from PIL import Image
from samples import HEADINGS, arrows, write_folder
from scenes import codes, save, write_rows

import cvlesson

SIZE = (40, 48)
IMAGES, LABELS = arrows(4, size=SIZE, colour=True, seed=1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("trained") / "old", *arrows(30, size=SIZE, colour=True))
    cvlesson.search(cvlesson.load(folder, group_by="none"), "raw", "stack").save(folder.with_name("recipe.npz"))
    return folder


@pytest.fixture(autouse=True)
def _files(cli, trained):
    shutil.copy(trained.with_name("recipe.npz"), "recipe.npz")
    write_folder(Path("new"), IMAGES, LABELS)


def column(result, name):
    return [row[name] for row in result["tables"]["predictions"]]


def test_labelled_images_are_classified_and_scored(cli):
    Path("new/down/000.png").rename("new/up/000.png")
    result = cli.json("predict recipe.npz --data new")
    rows, (batch,), (score,) = (result["tables"][name] for name in ("predictions", "batch", "result"))
    assert [row["predicted"] for row in rows] == [LABELS[int(Path(row["id"]).stem)] for row in rows]
    assert all(row["runner_up"] in set(HEADINGS) - {row["predicted"]} for row in rows)
    assert all(0 <= row["unfamiliarity"] <= 1 and row["review"] == (row["confidence"] < 0.8) for row in rows)
    assert (score["test"], score["images"], batch["images"]) == (pytest.approx(11 / 12), 12, 12)
    assert batch["low"] < batch["expected_accuracy"] <= batch["high"]
    assert batch["expected_accuracy"] == pytest.approx(np.mean(column(result, "confidence")))
    assert batch["to_review"] == sum(column(result, "review"))
    assert cvlesson.predict("recipe.npz", "new").tables["predictions"] == rows


@pytest.mark.parametrize("path", ["flat/{n:02}.png", "days/day{half}/{n:02}.png", "deep/{half}/{deep}{n:02}.png"])
def test_a_folder_needs_no_labels_and_may_be_nested(cli, path):
    for n, image in enumerate(IMAGES):
        save(path.format(n=n, half=n // 6, deep="x/y/" * (n % 6 > 2)), image)
    result = cli.json("predict recipe.npz --data", path.split("/")[0])
    assert column(result, "predicted") == LABELS.tolist()
    assert "result" not in result["tables"]
    assert not [note for note in result["notes"] if note["level"] == "warning"]


def test_a_file_an_npz_a_manifest_and_a_pixel_table_are_read(cli):
    assert column(cli.json("predict recipe.npz --data new/up/011.png"), "predicted") == ["up"]
    np.savez("bare.npz", images=IMAGES)
    write_rows("list.csv", [{"path": path.as_posix()} for path in sorted(Path("new").rglob("*.png"))])
    squares = [np.asarray(Image.fromarray(image).convert("L").resize((28, 28))) for image in IMAGES]
    write_rows("pixels.csv", [{f"pixel{n}": value for n, value in enumerate(each.ravel())} for each in squares])
    for data in ("bare.npz", "list.csv", "pixels.csv"):
        assert column(cli.json("predict recipe.npz --data", data), "predicted") == LABELS.tolist()


def test_an_image_gets_the_same_answer_whatever_lies_beside_it(cli):
    photo = Image.fromarray(IMAGES[0])
    Path("mixed").mkdir()
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        photo.convert(mode).save(f"mixed/{mode}.png")
    photo.resize((300, 250)).save("mixed/large.jpg")
    result = cli.json("predict recipe.npz --data mixed")
    assert column(result, "predicted") == ["down"] * 6
    for row in result["tables"]["predictions"]:
        (alone,) = cli.tables(f"predict recipe.npz --data mixed/{row['id']}")["predictions"]
        assert alone == pytest.approx(row, abs=1e-3)


def test_an_unreadable_file_is_listed_and_stops_nothing(cli):
    Path("new/up/cut.png").write_bytes(Path("new/up/011.png").read_bytes()[:300])
    result = cli.json("predict recipe.npz --data new")
    assert len(column(result, "id")) == 12
    assert "skipped" in codes(result)
    assert ["up/cut.png" in row.values() for row in result["tables"]["skipped"]] == [True]
    assert cvlesson.predict("recipe.npz", sorted(Path("new/up").iterdir())).tables["batch"][0]["images"] == 4
    assert "cut.png" in cli.refusal("predict recipe.npz --data new/up/cut.png")


def test_a_class_that_it_does_not_know_is_named_and_not_scored(cli):
    Path("new/up").rename("new/sideways")
    result = cli.json("predict recipe.npz --data new")
    assert "unknown-class" in codes(result)
    assert (result["tables"]["result"][0]["images"], column(result, "label").count("sideways")) == (8, 4)


def test_images_that_it_was_trained_on_are_known_by_content_and_left_out_of_the_score(cli, trained):
    assert "trained-on" not in codes(cli.json("predict recipe.npz --data new --fail-on leak"))
    for number, name in enumerate(cvlesson.load(trained, group_by="none").ids("train")[:3]):
        shutil.copy(trained / name, f"new/up/renamed{number}.png")  # they point down
    result = cli.json("predict recipe.npz --data new --fail-on leak --min-score 0.9", status=1)
    assert "trained-on" in codes(result)
    assert (gate(result, "leak")["passed"], gate(result, "min-score")["value"]) == (False, 1)
    assert [result["tables"]["result"][0][name] for name in ("test", "test_clean")] == [12 / 15, 1]


def test_gates_judge_the_labels_and_are_refused_without_them(cli):
    write_folder(Path("many"), *arrows(20, size=SIZE, colour=True, seed=2))
    Path("before.json").write_text(cli("predict recipe.npz --data many --min-score 0.9 --format json").stdout)
    cli("predict recipe.npz --data many --against before.json")
    images, labels = arrows(20, size=SIZE, colour=True)
    np.savez("swapped.npz", images=images, labels=labels[::-1])
    cli("sweep --data swapped.npz --repr raw --probe stack --group-by none --save worse.npz")
    for name, option in {"min-score": "--min-score 0.9", "against": "--against before.json"}.items():
        assert gate(cli.json("predict worse.npz --data many", option, status=1), name)["passed"] is False
    assert "no labels" in cli.refusal("predict recipe.npz --data new/up --min-score 0.9")
    for option in ("--fail-on shortcut", "--split 60/20/20", "--repeats 3", "--recipe recipe.npz"):
        cli("predict recipe.npz --data new", option, status=2)


def test_only_a_recipe_of_the_lesson_needs_no_data(cli):
    assert "--data" in cli.refusal("predict recipe.npz")
    (swept,) = cli.tables("sweep --save lesson.npz")["result"]
    assert cli.tables("predict lesson.npz")["result"][0]["test"] == swept["test"]


def test_every_format_gives_the_predictions(cli):
    line = "predict recipe.npz --data new"
    ids = column(cli.json(line), "id")
    rows = list(csv.DictReader(cli(line, "--format csv").stdout.splitlines()))
    assert [(row["id"], row["predicted"]) for row in rows] == list(zip(ids, LABELS, strict=True))
    assert {"confidence", "runner_up", "unfamiliarity", "review"} < rows[0].keys()
    assert cli(line, "--format csv --table batch").stdout.startswith("images,expected_accuracy,low,high,to_review")
    printed = cli(line).stdout, cli(line, "--format markdown").stdout, cli(line, "--out new.html").stdout
    assert all(name in text for name in ids for text in printed)
    assert ids[0] in Path("new.html").read_text(encoding="utf-8")


def test_a_terminal_of_80_columns_shows_an_image_a_line(cli):
    name = "dandelion/14614655810_9910e6dbd6_n.png"
    save(f"new/{name}", IMAGES[0])
    (line,) = [line for line in cli("predict recipe.npz --data new").stdout.splitlines() if "dandelion/" in line]
    assert line.split()[:2] == [name, "down"]


def test_the_command_that_it_records_runs_as_it_is(cli):
    result = cli.json("predict recipe.npz --data new --exclude 'up/*' --metric balanced")
    assert cli.json(result["run"]["command"].removeprefix("cvlesson")) == result
