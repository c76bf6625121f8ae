import csv
import re
from pathlib import Path

import numpy as np
import pytest
from answers import finding
from faults import crops, save
from networks import write_network
from samples import arrows, write_folder
from skimage.data import astronaut

import cvlesson

WRONG, BLANK = "left/018.png", "up/170.png"


@pytest.fixture
def spoiled(tmp_path):
    images, labels = arrows(60, size=(32, 32), colour=True)
    labels[18], images[170] = "left", 230
    return write_folder(tmp_path / "set", images, labels)


def test_findings_are_saved_with_the_split_and_go_once_they_are_corrected(cli, tmp_path, spoiled):
    tables = cli.tables("show --data set --save-split split.csv")
    assert [(row["id"], row["label"], row["suggested"]) for row in tables["mislabelled"]] == [(WRONG, "left", "down")]
    assert [(row["id"], row["issue"]) for row in tables["quality"]] == [(BLANK, "blank")]
    with (tmp_path / "split.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    marked = {row["path"]: (row["label"], row["issue"]) for row in rows if row["issue"]}
    assert marked == {f"set/{WRONG}": ("left", "mislabelled"), f"set/{BLANK}": ("up", "blank")}

    with (tmp_path / "split.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        fixed = [row | {"label": "down"} if row["issue"] == "mislabelled" else row for row in rows]
        table.writerows(row for row in fixed if row["issue"] != "blank")
    tables = cli.tables("show --data split.csv")
    assert tables["mislabelled"] == tables["quality"] == []


def test_the_page_has_a_picture_of_each_flagged_image_with_its_name(cli, spoiled):
    cli("report --try noise --out report.html --data", spoiled)
    pictured = re.findall(r'<img data-row="\d+" alt="(.*?)"', Path("report.html").read_text(encoding="utf-8"))
    assert {WRONG, BLANK} <= set(pictured)


def test_clean_simple_sets_have_no_findings(cli, digits):
    cli("generate --out blocks")
    for data in (digits, "blocks"):
        tables = cli.tables(f"show --data {data} --fail-on shortcut")
        assert tables["quality"] == []
        assert len(tables["mislabelled"]) <= (data == digits)  # the sixth digit is a 5 that looks like a 9


def test_an_empty_table_keeps_its_header(cli, digits):
    assert cli(f"show --data {digits} --format csv --table quality").stdout.split() == ["id,issue,value,measure"]


def test_a_classifier_that_is_too_weak_gives_no_all_clear():
    found = finding(cvlesson.show(cvlesson.load(np.array(crops(120, side=16)), np.arange(120) % 3)), "mislabelled")
    assert (found.status, found.gaps) == ("not checked", ["weak"])


def shifts(cli, train, test, train_labels, test_labels):
    np.savez("set.npz", x_train=train, y_train=train_labels, x_test=test, y_test=test_labels)
    return {row["feature"] for row in cli.tables("show --data set.npz")["shift"] if row["verdict"] == "shift"}


def test_a_shift_is_found_and_named_only_where_there_is_one(cli):
    (train, labels), (test, _) = arrows(50, size=(24, 24)), arrows(50, size=(24, 24), seed=1)
    assert shifts(cli, train, test, labels, labels) == set()
    assert shifts(cli, train, test // 2, labels, labels) >= {"exposure"}
    assert "content" in shifts(cli, train, test[:, :, ::-1], labels, labels)
    uneven = np.r_[0:50, 50:56, 100:106]
    assert shifts(cli, train, test[uneven], labels, labels[uneven]) == {"class shares"}


@pytest.mark.parametrize("shape", [(6, 8, 8), (40, 1, 30), (40, 5, 5)])
def test_tiny_and_constant_sets_are_examined_without_a_finding(cli, shape):
    for images in (np.random.default_rng(0).integers(0, 256, shape, np.uint8), np.zeros(shape, np.uint8)):
        np.savez("set.npz", images=images[..., None], labels=np.arange(len(images)) % 2)
        tables = cli.tables("show --data set.npz --group-by none")
        assert tables["mislabelled"] == tables["quality"] == []


@pytest.mark.network
def test_the_network_finds_a_photo_among_drawings(cli, tmp_path):
    write_folder(tmp_path / "set", *arrows(15, size=(64, 64), colour=True))
    save(tmp_path / "set/up/stranger.png", astronaut()[:256:4, 100:356:4])
    found = cli.tables("show --data set --model auto")["quality"]
    assert [(row["id"], row["issue"]) for row in found] == [("up/stranger.png", "off-topic")]


def test_pixel_features_take_over_where_the_network_is_blind(cli, spoiled):
    write_network("blind.onnx", (1, 3, 32, 32))
    assert [row["id"] for row in cli.tables("show --data set --model blind.onnx")["mislabelled"]] == [WRONG]
