"""What `augment` recommends, refuses and writes."""

import json
from pathlib import Path

import numpy as np
import pytest
from answers import blocks, finding, gate
from samples import arrows
from scenes import codes

import cvlesson
from cvlesson.data.image_set import ImageSet
from cvlesson.render.blocks import Gallery
from cvlesson.selection.standard_policy import light_variation
from cvlesson.utils.value_range import ValueRange

QUICK = "--probe kernel --group-by none"


def saved(images, labels):
    np.savez("data.npz", images=images, labels=labels)
    return f"augment --data data.npz {QUICK}"


def bars(lying, upright):
    """A quarter turn swaps the two classes."""
    rng = np.random.default_rng(0)
    images = rng.normal(70, 18, (lying + upright, 16, 16))
    for image in images:
        row, start = rng.integers(3, 11), rng.integers(1, 5)
        image[row : row + 2, start : start + rng.integers(8, 12)] += rng.uniform(90, 150)
    images[lying:] = images[lying:].transpose(0, 2, 1).copy()
    return images.clip(0, 255).astype(np.uint8), np.repeat(["lying", "upright"], [lying, upright])


def by_name(rows):
    return {row["transform"].split(":")[0]: row for row in rows}


def test_the_default_policy_relabels_a_swap_and_leaves_out_what_breaks(cli):
    tables = cli.tables(saved(*arrows(60)), "--save policy.json")
    used, left_out = by_name(tables["policy"]), {row["transform"]: row for row in tables["left_out"]}
    assert used["vflip"]["remap"] == "down -> up, up -> down"
    assert "color-jitter" in used
    assert not any(row["spare"] for row in used.values())
    assert {row["evidence"] for row in used.values()} <= {"measured to help", "standard, no harm found"}
    assert "rot90" in left_out
    assert "becomes" in {row["verdict"] for row in tables["labels"] if row["transform"] == "rot90"}
    assert not {row["transform"] for row in used.values()} & left_out.keys()
    assert json.loads(Path("policy.json").read_text())["version"] == 2


def test_where_no_way_is_up_every_symmetry_is_added(cli):
    rng = np.random.default_rng(0)
    labels = np.arange(160) % 2
    images = rng.normal(128, np.where(labels, 6, 30)[:, None, None], (160, 16, 16)).clip(0, 255).astype(np.uint8)
    command = saved(images, labels).replace("kernel", "conv:8:3:0:0.4:1")
    assert {"hflip", "vflip", "rot90"} <= by_name(cli.tables(command)["policy"]).keys()


def test_where_colour_is_the_label_the_policy_keeps_it(cli):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    images = rng.normal(0, 4, (200, 12, 12, 3)) + np.array([[150, 100, 100], [144, 103, 103]])[labels, None, None]
    tables = cli.tables(saved(images.astype(np.uint8), labels))
    assert "color-jitter:0.15:0.15:0.15:0.02" in [row["transform"] for row in tables["left_out"]]
    assert "hflip" in by_name(tables["policy"])


@pytest.mark.parametrize(
    ("dimmest", "classes_differ", "is_varied"), [(1, False, False), (0.2, False, True), (0.2, True, False)]
)
def test_strong_changes_of_tone_are_tried_only_where_light_varies_within_classes(
    cli, dimmest, classes_differ, is_varied
):
    images, labels = bars(60, 60)
    light = np.repeat([dimmest, 1], 60) if classes_differ else np.random.default_rng(0).uniform(dimmest, 1, 120)
    tables = cli.tables(saved((images * light[:, None, None]).astype(np.uint8), labels))
    tried = {row["transform"] for row in tables["labels"]}
    assert ("retone" in tried) == ("color-jitter:0.4:0.4:0.2:0.02" in tried) == is_varied


def test_light_variation_is_the_deviation_within_classes_over_the_mean():
    levels = np.array([10, 30, 70, 90], np.float32).reshape(4, 1, 1, 1) * np.ones((2, 2, 3), np.float32)
    labels = np.array([0, 0, 2, 2])
    assert light_variation(ImageSet.of(levels - 100, labels, value_range=ValueRange(-100, 100))) == pytest.approx(0.2)
    assert light_variation(ImageSet.of(np.zeros((4, 2, 2, 1), np.uint8), labels)) == 0


@pytest.mark.parametrize("tries", ["", "--try noise --try hflip --try jitter"])
def test_random_labels_get_no_policy(cli, tries):
    answer = cli.json(saved(arrows(40)[0], np.random.default_rng(1).permutation(120) % 2), tries)
    assert answer["tables"]["policy"] == []
    assert any("chance" in sentence for sentence in answer["summary"])


def test_a_named_swap_is_found_corrected_and_written(cli):
    command = saved(*arrows(45)), "--try vflip --train-size 12"
    tables = cli.tables(*command, "--save policy.json --out more.npz")
    assert [(row["class"], row["verdict"], row["becomes"]) for row in tables["labels"]] == [
        ("down", "becomes", "up"),
        ("left", "no-break-found", None),
        ("up", "becomes", "down"),
    ]
    assert tables["benefit"][0]["delta"] < 0
    assert tables["result"][0]["setup"] == "vflip:relabel"
    assert json.loads(Path("policy.json").read_text())["transforms"][0]["remap"] == {"down": "up", "up": "down"}
    with np.load("more.npz") as more:
        originals, copies = np.split(more["images"], 2)
        assert len(originals) == tables["data"][0]["train"]
        assert np.array_equal(copies, originals[:, ::-1])
        assert np.array_equal(*np.split(more["labels"], 2) * np.array([[1], [-1]]) + [[0], [2]])


@pytest.mark.parametrize("upright", [6, 11])
def test_a_swap_never_keeps_the_label_of_a_rare_class(cli, upright):
    for row in cli.tables(saved(*bars(100, upright)), "--try rot90:relabel")["policy"]:
        assert row["remap"] == "lying -> upright, upright -> lying"


def test_a_transform_that_suits_only_some_classes_is_not_recommended(cli):
    """A quarter turn makes left into up and down into left, but up into nothing that is a class."""
    answer = cli.json(saved(*arrows(45)), "--try rot90:relabel --train-size 9")
    assert answer["tables"]["policy"] == []


def test_the_break_gate_fails_passes_or_is_refused(cli):
    command = saved(*arrows(45)), "--fail-on break"
    failed = gate(cli.json(*command, "--try vflip", status=1), "break")
    assert all(name in failed["detail"] for name in ("vflip", "down", "up"))
    cli(*command, "--try vflip:relabel --try noise")
    assert "--try" in cli.refusal(*command)
    assert "rot90" in cli.refusal(saved(*bars(8, 8)), "--try rot90 --fail-on break")


def test_a_passed_break_gate_names_the_classes_that_are_suspect(cli):
    """A mirrored left arrow is no class here."""
    answer = cvlesson.augment(cvlesson.load(*arrows(45), group_by="none"), "hflip", probe="kernel", fail_on="break")
    assert answer.passed
    assert finding(answer, "break").values["suspect"] == ["left"]
    assert "left" in answer.tables["gates"][0]["detail"]


def test_an_edited_policy_is_scored_and_gated_as_it_stands(cli):
    command = saved(*arrows(45))
    cli(command, "--try vflip --train-size 12 --save policy.json")
    stored = json.loads(Path("policy.json").read_text())
    stored["classes"].reverse()
    stored["transforms"].append({"transform": "noise:5", "probability": 0.3})
    Path("policy.json").write_text(json.dumps(stored))
    tables = cli.tables(command, "--policy policy.json --fail-on break")
    assert [(row["transform"], row["probability"]) for row in tables["policy"]] == [("vflip", 0.5), ("noise:5", 0.3)]
    assert tables["confirmation"][0]["verdict"] != "hurts"
    for remap, at_fault in (({}, "down"), ({"up": "down", "down": "up", "left": "up"}, "left")):
        stored["transforms"][0]["remap"] = remap
        Path("policy.json").write_text(json.dumps(stored))
        assert at_fault in gate(cli.json(command, "--policy policy.json --fail-on break", status=1), "break")["detail"]
    assert "lying" in cli.refusal(saved(*bars(20, 20)), "--policy policy.json")


def test_the_lessons_images_as_a_folder_show_the_swap_without_boxes(cli):
    cli("generate --out blocks")
    command = "augment --data blocks --try rot90 --try hflip --try vflip --try brightness --probe nearest"
    assert [row["verdict"] for row in cli.tables(command)["labels"]] == ["becomes"] * 2 + ["no-break-found"] * 6


def test_on_the_lesson_a_random_turn_is_relabelled_copy_by_copy(cli):
    tables = cli.tables("augment --try rotate:90 --try rotate:90:relabel --repeats 20")
    assert [row["examples"] for row in tables["slices"]] == [40, 80, 80]
    kept, relabelled = (row["delta"] for row in tables["benefit"])
    assert relabelled > kept


def test_the_written_set_has_the_size_that_was_chosen(cli, photos):
    cli("augment --repr resize:1 --repr resize:24 --probe kernel --try vflip --out more.npz --data", photos)
    assert np.load("more.npz")["images"].shape[1:] == (24, 24, 3)


def test_a_relabel_that_changes_no_label_says_so(cli):
    assert "no-relabel" in codes(cli.json(saved(*arrows(20)), "--try noise:relabel"))


def test_export_prints_only_code(cli):
    compile(cli("augment --export albumentations").stdout, "policy.py", "exec")


def test_a_report_shows_what_a_transform_does_to_each_class_that_it_breaks(photos):
    answer = cvlesson.report(cvlesson.load(photos, group_by="none"), ["vflip"])
    (gallery,) = [gallery for gallery in blocks(answer, Gallery) if "vflip" in gallery.title]
    assert [[picture.label.split()[-1] for picture in strip] for _, strip in gallery.strips] == [
        ["down", "vflip", "up"],
        ["up", "vflip", "down"],
    ]
    before, after, _ = gallery.strips[0][1]
    assert before.pixels.shape == (70, 90, 3)
    assert np.array_equal(after.pixels, before.pixels[::-1])


@pytest.mark.network
def test_with_the_network_a_swap_is_relabelled_too(cli, photos):
    tables = cli.tables("augment --model auto --data", photos)
    assert tables["result"][0]["probe"].startswith("pretrained")
    assert by_name(tables["policy"])["vflip"]["remap"] == "down -> up, up -> down"
