"""A split is judged as the user will train on it, and a leak is shown and repaired."""

import csv
from pathlib import Path

import numpy as np
import pytest
from answers import finding
from samples import arrows, reshot, write_folder, write_leaky

import cvlesson


def read_split(path="split.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_layout(held_out, copies=10, noise=0):
    """Train has 60 textures. The held-out folder has 20 of its own, after copies of the first training images."""
    images, labels = reshot(80, 1)
    copied = (images[:copies] + np.random.default_rng(0).normal(0, noise, (copies, 20, 20))).clip(0, 255)
    write_folder(Path("data/train"), images[:60, ..., None], labels[:60])
    held = np.concatenate([copied.astype(np.uint8), images[60:]])
    write_folder(Path("data", held_out), held[..., None], np.r_[labels[:copies], labels[60:]])


def test_reshots_cannot_leak_by_default(cli):
    images, labels = reshot(200, 4)
    np.savez("shots.npz", images=images, labels=labels)
    command = "normalize --data shots.npz --repr norm --probe nearest"
    found = cli.json(command, "--fail-on leak")
    assert found["tables"]["accuracy"][0]["nearest"] < 0.7
    assert cli.tables(command, "--group-by none")["accuracy"][0]["nearest"] > 0.95
    (row,) = found["tables"]["groups"]
    assert row["score_ungrouped"] > 0.95 > 0.6 > row["score_grouped"]
    assert (row["images"], row["groups"]) == (800, 200)


def test_an_all_clear_says_what_was_checked(cli):
    write_layout("test", copies=0)
    answer = cvlesson.show(cvlesson.load("data"), fail_on="leak")
    assert answer.passed
    assert finding(answer, "leak").status == "clear"
    assert all(any(kind in sentence for sentence in answer.summary) for kind in ("copies", "likeness", "names"))


@pytest.mark.parametrize(
    ("folder", "split", "options"),
    [("val", "validation", ""), ("val", "validation", "--split 60/20/20"), ("test", "test", "--repeats 2")],
)
def test_a_layout_is_checked_as_it_lies(cli, folder, split, options):
    write_layout(folder)
    found = cli.json("sweep --data data --repr raw --probe nearest --fail-on leak", options, status=1)
    assert found["tables"]["groups"][0][f"leaked_{split}"] == 10
    assert "leak" in [note["code"] for note in found["notes"]]
    assert "leak" in [problem["code"] for problem in found["problems"]]


@pytest.mark.parametrize(("noise", "match"), [(0, "exact"), (3, "likely")])
def test_the_duplicates_table_names_both_sides_and_how_sure_it_is(cli, noise, match):
    write_layout("test", noise=noise)
    rows = cli.tables("show --data data")["duplicates"]
    assert sorted((row["split"], Path(row["id"]).stem, row["leaked"], row["match"]) for row in rows) == [
        (split, f"{number:03}", split == "test", match) for split in ("test", "train") for number in range(10)
    ]
    assert len({(row["group"], Path(row["id"]).stem) for row in rows}) == 10


@pytest.mark.parametrize(("copies", "noise", "status"), [(1, 3, 0), (20, 3, 1), (1, 0, 1)])
def test_the_gate_tolerates_a_negligible_effect_but_no_exact_copy(cli, copies, noise, status):
    images, labels = reshot(500, 1)
    images[-copies:] = (images[:copies] + np.random.default_rng(0).normal(0, noise, (copies, 20, 20))).clip(0, 255)
    labels[-copies:] = labels[:copies]
    np.savez("own.npz", x_train=images[:250], y_train=labels[:250], x_test=images[250:], y_test=labels[250:])
    (gate,) = cli.json("show --data own.npz --fail-on leak", status=status)["tables"]["gates"]
    assert gate["value"] == pytest.approx(copies / 250 * 0.5, rel=0.2)  # the labels are random


def test_exact_copies_leak_across_named_groups_too_but_blank_frames_do_not(cli):
    images, labels = arrows(10)
    images[[0, 4]] = 0
    known = {"labels": labels, "patient": np.arange(30), "parts": np.resize(["train"] * 4 + ["test"], 30)}
    np.savez("blank.npz", images=images, **known)
    cli("show --group-by patient --fail-on leak --data blank.npz")
    images[9] = images[8]
    np.savez("copied.npz", images=images, **known)
    cli("show --group-by patient --fail-on leak --data copied.npz", status=1)


@pytest.mark.parametrize("command", ["show", "generate --out out.npz", "sweep --repr raw --probe nearest"])
def test_every_command_reports_one_picture_under_two_labels(cli, command):
    images, labels = arrows(10)
    images[25] = images[2]
    np.savez("twins.npz", images=images, labels=labels)
    found = cli.json(command, "--data twins.npz")
    assert found["tables"]["conflicts"] == [{"ids": "2, 25", "classes": "down, up"}]
    assert ("warning", "conflict") in [(note["level"], note["code"]) for note in found["notes"]]


@pytest.mark.parametrize("options", ["", "--repeats 2"])
def test_the_saved_split_keeps_test_whole_and_leaves_out_what_leaks_into_it(cli, options):
    write_layout("test", noise=3)
    cli("sweep --repr raw --probe nearest --data data --save-split split.csv", options)
    rows = read_split()
    assert all((row["split"] == "test") == ("/test/" in row["path"]) for row in rows)
    assert sorted(int(Path(row["path"]).stem) for row in rows if row["split"] == "unused") == list(range(10))
    assert {row["split"] for row in rows} == {"train", "validation", "test", "unused"}
    cli("show --data split.csv --fail-on leak")


def test_a_new_group_in_the_saved_split_does_not_hide_a_near_copy(cli):
    write_layout("test", noise=3)
    cli("show --data data --save-split split.csv")
    rows = read_split()
    for row in rows:
        if row["split"] == "unused":
            row.update(split="train", group=row["path"])
    with Path("split.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    assert cli.json("show --data split.csv --fail-on leak", status=1)["tables"]["groups"][0]["leaked_test"] == 10


def test_a_split_that_leaks_throughout_cannot_be_repaired(cli):
    write_leaky("leaky.npz")
    assert "--split 60/20/20" in cli.refusal("show --data leaky.npz --save-split split.csv")
    cli("show --data leaky.npz --save-split split.csv --split 60/20/20")
    cli("show --data split.csv --fail-on leak")
