"""A gate passes, and a check is reported as clean, only for what was looked at."""

import json
from pathlib import Path

import numpy as np
import pytest
from answers import finding
from PIL import Image
from samples import arrows
from scenes import clouds, codes, read_rows, save, shelve, weaves, write_rows

import cvlesson


@pytest.mark.parametrize("group", ["", "new-{}"])
def test_near_copies_added_to_a_saved_split_fail_the_leak_gate(cli, group):
    shelve("trees", clouds(90))
    cli("show --data trees --save-split split.csv --fail-on leak")
    rows = read_rows("split.csv")
    held_out = [row for row in rows if row["split"] == "test"]
    for n, row in enumerate(held_out):
        save(f"more/{n}.png", np.asarray(Image.open(row["path"])) + np.uint8(3))
        rows.append({**row, "path": f"more/{n}.png", "split": "train", "group": group.format(n)})
    write_rows("split.csv", rows)
    found = cli.json("show --data split.csv --fail-on leak", status=1)
    assert found["tables"]["groups"][0]["leaked_test"] == len(held_out)


def test_given_groups_stay_whole_while_near_copies_join_them():
    images, given = clouds(400), np.arange(400) // 4 * 2 + np.arange(400) % 2
    images[40] = images[0] + 2
    rows = cvlesson.show(cvlesson.load(images, given % 2, groups=given)).tables["duplicates"]
    group = {int(row["id"]): row["group"] for row in rows}
    assert sorted(n for n in group if group[n] == group[0]) == [0, 2, 40, 42]
    assert all(group[n] == group[n + 2] for n in range(0, 400, 4))


def test_a_large_jpeg_with_other_tags_is_an_exact_copy(cli):
    images = clouds(25, side=520)
    shelve("trees/train", images[:16], suffix=".jpg")
    shelve("trees/test", images[16:24], suffix=".jpg")
    save("trees/test/fir/again.jpg", images[0], comment="sent to a friend")
    rows = cli.json("show --data trees --fail-on leak", status=1)["tables"]["duplicates"]
    assert [(row["id"], row["match"]) for row in rows if row["leaked"]] == [("test/fir/again.jpg", "exact")]


def test_the_leak_gate_is_refused_where_images_are_too_small_to_compare(cli):
    images = np.random.default_rng(0).integers(0, 256, (60, 3, 3), np.uint8)
    np.savez("specks.npz", images=images, labels=np.arange(60) % 2)
    cli("show --data specks.npz")
    assert "leak" in cli("show --data specks.npz --fail-on leak", status=2).stderr


@pytest.mark.parametrize(("side", "is_measured"), [(14, False), (40, True)])
def test_blur_gets_an_all_clear_only_where_it_can_be_measured(side, is_measured):
    images = np.random.default_rng(0).integers(60, 200, (40, side, side), np.uint8)
    found = finding(cvlesson.show(cvlesson.load(images, np.arange(40) % 2)), "quality")
    assert (found.status, "blur" not in found.gaps) == ("clear", is_measured)


def test_frames_of_one_colour_are_listed_however_common_they_are():
    images = clouds(90)
    images[:32] = 128
    rows = cvlesson.show(cvlesson.load(images, np.arange(90) % 2)).tables["quality"]
    assert {int(row["id"]) for row in rows if row["issue"] == "blank"} == set(range(32))


def test_the_break_gate_is_refused_where_one_class_is_too_rare_to_judge(cli):
    images, labels = arrows(40)
    upright = labels != "left"
    np.savez("common.npz", images=images[upright], labels=labels[upright])
    cli("augment --data common.npz --try hflip --fail-on break")
    upright[40:46] = True
    np.savez("rare.npz", images=images[upright], labels=labels[upright])
    assert "left" in cli("augment --data rare.npz --try hflip --fail-on break", status=2).stderr


@pytest.mark.parametrize(("steps", "status"), [(1, 0), (8, 1)])
def test_the_break_gate_judges_what_transforms_do_together(cli, steps, status):
    labels = np.arange(120) % 2
    images = clouds(120, side=16) // 4 + (70 + 40 * labels).astype(np.uint8)[:, None, None, None]
    np.savez("shades.npz", images=images, labels=labels)
    policy = {
        **{"format": "cvlesson-policy", "version": 2, "written_by": "0.2.0", "classes": ["0", "1"]},
        **{"size": {"width": 16, "height": 16}, "levels": {"black": 0, "white": 255}},
        "transforms": [{"transform": "brightness:5"}] * steps,
    }
    Path("policy.json").write_text(json.dumps(policy))
    cli("augment --data shades.npz --policy policy.json --fail-on break", status=status)


def test_a_collapse_of_only_the_rare_classes_fails_against_the_baseline(cli):
    labels = np.repeat(np.arange(6), [200, 200, 15, 15, 15, 15])
    images, command = weaves(labels), "normalize --data cloth.npz --repr raw --probe kernel --group-by none"
    np.savez("cloth.npz", images=images, labels=labels)
    Path("before.json").write_text(json.dumps(cli.json(command)))
    cli(command, "--against before.json")
    images[labels > 1] = weaves(labels[labels > 1], seed=1, strength=0)
    np.savez("cloth.npz", images=images, labels=labels)
    cli(command, "--against before.json", status=1)


def test_a_class_that_validation_lacks_is_named(cli):
    labels = np.arange(120) % 3
    parts = np.repeat(["train", "validation", "test"], 40)
    parts[(parts == "validation") & (labels == 2)] = "train"
    np.savez("cloth.npz", images=weaves(labels), labels=np.array(["silk", "wool", "jute"])[labels], parts=parts)
    result = cli.json("sweep --data cloth.npz --repr raw --repr norm")
    assert "missing-class" in codes(result)
    assert any("jute" in note["text"] for note in result["notes"] if note["code"] == "missing-class")
