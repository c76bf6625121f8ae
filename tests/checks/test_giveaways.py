"""What gives a class away is reported, and what belongs to the subject is not."""

from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
from scenes import clouds, codes, read_rows, shelve, write_rows

import cvlesson

LABELS = np.arange(80) % 2


def shortcuts(tables):
    return {row["feature"] for row in tables["shortcuts"] if row["verdict"] == "shortcut"}


def judged(images):
    return cvlesson.show(cvlesson.load(images, LABELS, group_by="none"), fail_on="shortcut")


def with_column(name, values):
    paths = shelve("trees", clouds(80, side=16))
    rows = [{"path": path, "label": path.split("/")[1], name: value} for path, value in zip(paths, values, strict=True)]
    write_rows("trees.csv", rows)
    return "show --data trees.csv --fail-on shortcut"


def stamped(rows, place):
    images = clouds(80, side=96)
    for row in rows:
        cv2.putText(images[row], "HQ", place, cv2.FONT_HERSHEY_PLAIN, 0.8, (250, 250, 20))
    return images


@pytest.mark.parametrize(("place", "feature"), [((4, 17), "top left corner"), ((40, 89), "bottom edge")])
def test_a_mark_on_one_class_is_a_shortcut_and_its_place_is_named(place, feature):
    answer = judged(stamped(np.flatnonzero(LABELS), place))
    assert not answer.passed
    assert shortcuts(answer.tables) == {feature}


def test_a_mark_on_every_class_alike_is_no_shortcut():
    assert judged(stamped(range(40), (4, 17))).passed


@pytest.mark.parametrize(("cloth", "is_shortcut"), [(LABELS, True), (np.arange(80) // 40, False)])
def test_a_backdrop_is_a_shortcut_where_it_goes_with_the_class(cloth, is_shortcut):
    rng = np.random.default_rng(0)
    images = np.array([[20, 90, 30], [215, 200, 160]])[cloth][:, None, None] + rng.normal(0, 1.5, (80, 56, 56, 3))
    images[:, 14:42, 14:42] = clouds(80, side=28)
    answer = judged(images.astype(np.uint8))
    assert ("backdrop" in shortcuts(answer.tables)) == is_shortcut
    assert answer.passed != is_shortcut


def test_a_subject_that_fills_the_frame_is_no_shortcut():
    tints = np.array([[1, 0.5, 0.3], [0.4, 1, 0.4]])[LABELS][:, None, None]
    slices, depth = clouds(80, side=64), np.minimum(np.arange(64), np.arange(64)[::-1])
    is_pith = np.isin(np.minimum.outer(depth, depth), range(6, 16))[..., None]  # only rind and flesh tell the fruit
    answer = judged(np.where(is_pith, slices, slices * tints).astype(np.uint8))
    assert answer.passed
    assert {row["feature"]: row["verdict"] for row in answer.tables["shortcuts"]}["border"] == "context"


def moments(form, weeks):
    hours = np.random.default_rng(0).permutation(80)
    times = [datetime(2024, 4, 2) + timedelta(weeks=int(w), hours=int(h)) for w, h in zip(weeks, hours, strict=True)]
    return [time.strftime(form) if form else (time - datetime(1970, 1, 1)) // timedelta(seconds=1) for time in times]


@pytest.mark.parametrize("form", [None, "%Y-%m-%dT%H:%M:%S", "%Y:%m:%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_capture_times_that_part_the_classes_are_a_shortcut_however_they_are_written(cli, form):
    result = cli.json(with_column("shot", moments(form, 9 * LABELS)), status=1)
    assert shortcuts(result["tables"]) == {"column shot"}
    assert "shortcut" in codes(result, "problems")


def test_capture_times_that_mingle_are_no_shortcut(cli):
    cli(with_column("shot", moments("%Y-%m-%d %H:%M", 0 * LABELS)))


def test_the_labels_from_before_a_correction_are_no_shortcut(cli):
    cli(with_column("was", ["oak", "fir", "oak", *["oak", "fir"] * 38, "oak"]))


def test_a_saved_split_keeps_the_column_that_gave_the_class_away(cli):
    forests = ["upland" if label or n < 6 else "valley" for n, label in enumerate(LABELS)]
    cli(with_column("forest", forests), "--save-split saved.csv", status=1)
    assert [row["forest"] for row in read_rows("saved.csv")] == forests
    assert shortcuts(cli.json("show --data saved.csv --fail-on shortcut", status=1)["tables"]) == {"column forest"}
