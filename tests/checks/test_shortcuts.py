import csv

import cv2
import numpy as np
import pytest
from faults import crops, framed, image_set, resized, save
from sklearn.metrics import roc_auc_score

from cvlesson.checks.association import association
from cvlesson.checks.measurements import measure
from cvlesson.checks.shortcuts import find_shortcuts
from cvlesson.data.image_set import ImageSet


def grey(image):
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


PLANTS = {
    "size and aspect": lambda path, image: save(path, resized(image, 48, 44)),
    "file format": lambda path, image: save(path.with_suffix(".png"), image),
    "compression": lambda path, image: save(path, image, quality=40),
    "colour mode": lambda path, image: save(path, grey(image)),
    "border": lambda path, image: save(path, framed(image)),
}


def write(folder, plant=save, count=120):
    """Three classes that look alike. Nine in ten of class b are planted."""
    for number, image in enumerate(crops(count, side=48)):
        planted = number % 3 == 1 and number % 10
        (plant if planted else save)(folder / "abc"[number % 3] / f"{number}.jpg", image)


def show(cli, data, status):
    tables = cli.json(f"show --data {data} --group-by none --fail-on shortcut", status=status)["tables"]
    return tables["shortcuts"], next(gate for gate in tables["gates"] if gate["gate"] == "shortcut")


@pytest.mark.parametrize("feature", PLANTS)
def test_a_planted_shortcut_is_named_and_fails_the_gate(cli, tmp_path, feature):
    write(tmp_path / "set", PLANTS[feature])
    rows, gate = show(cli, "set", 1)
    assert [(row["feature"], row["class"]) for row in rows if row["verdict"] == "shortcut"] == [(feature, "b")]
    assert rows[0]["score"] > rows[0]["chance"] + 0.2
    assert not gate["passed"] and feature in gate["detail"]


def test_photos_with_no_shortcut_pass_the_gate(cli, tmp_path):
    write(tmp_path / "set")
    rows, gate = show(cli, "set", 0)
    assert {row["verdict"] for row in rows} == {"none"} and gate["passed"]


def test_the_gate_is_refused_where_too_few_images_could_show_a_shortcut(cli, tmp_path):
    write(tmp_path / "set", count=15)
    assert "too few" in cli("show --data set --fail-on shortcut", status=2).stderr


def test_columns_are_tried_but_not_row_numbers_or_the_label_restated(cli, tmp_path):
    write(tmp_path / "set")
    rng = np.random.default_rng(0)
    with (tmp_path / "set/labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "scanner", "age", "weight", "number", "class_code", "issue"])
        for number, path in enumerate(sorted((tmp_path / "set").glob("*/*.jpg"))):
            label = path.parent.name
            scanner = "old" if label == "a" else rng.choice(["new", "other"])
            age = "" if number % 9 == 0 else rng.integers(60, 80) if label == "c" else rng.integers(20, 62)
            table.writerow([f"{label}/{path.name}", label, scanner, age, rng.random(), number, ord(label), label])
    verdicts = {row["feature"]: row["verdict"] for row in show(cli, "set", 1)[0] if "column" in row["feature"]}
    assert verdicts == {"column scanner": "shortcut", "column age": "shortcut", "column weight": "none"}


def test_a_subject_that_fills_the_frame_is_context_and_no_shortcut():
    labels = np.arange(200) % 2
    pixels = np.array(crops(200, side=32)) // 2
    pixels[labels == 1, ..., 2] += 100
    images = ImageSet.of(pixels, labels)
    border = next(found for found in find_shortcuts(images, measure(images), 0) if found.feature == "border")
    assert border.score > 0.9 and border.verdict == "context"


@pytest.mark.parametrize("copies", [1, 6])
def test_shuffled_labels_rarely_raise_an_alarm_even_where_images_repeat(copies):
    rng, sources = np.random.default_rng(0), 240 // copies
    pixels, groups = np.repeat(crops(sources, side=16), copies, axis=0), np.arange(240) // copies
    columns = {
        "site": rng.choice(list("xyz"), sources)[groups],
        "age": rng.integers(9, size=sources).astype(str)[groups],
    }
    measured, alarms = measure(ImageSet.of(pixels)), 0
    for run in range(60):
        images = ImageSet.of(pixels, rng.permutation(sources)[groups] % 2, groups=groups, columns=columns)
        alarms += any(found.verdict != "none" for found in find_shortcuts(images, measured, run))
    assert alarms <= 3


def test_the_auc_is_scikit_learns_with_and_without_ties():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 300)
    noisy = labels[:, None] + rng.normal(size=(300, 2))
    for found in association([noisy, noisy > 1], labels, image_set(labels), 0):
        assert found.auc == pytest.approx([roc_auc_score(labels == k, found.scores[:, k]) for k in range(3)])
