"""Data sets as they are downloaded, exported or carried over from another machine."""

import json
import unicodedata

import pytest

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.arrays import TEST, TRAIN, VALIDATION

SPLITS = {"train": TRAIN, "valid": VALIDATION, "test": TEST}
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200)
RECORDS = "".join(json.dumps({"file_name": f"{n}.png", "label": c}) + "\n" for n, c in enumerate(["cat", "dog"]))


@pytest.mark.parametrize("top", ["", "archive/data/"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("{0}/_classes.csv", "filename, Unlabeled, cat, dog\n0.png, 0, 1, 0\n1.png, 0, 0, 1\n"),
        ("{0}/metadata.csv", "file_name,label\n0.png,cat\n1.png,dog\n"),
        ("{0}/metadata.jsonl", RECORDS),
        ("{0}.txt", "SPLIT/0.png cat\nSPLIT/1.png  dog\n"),
        ("{0}.csv", "id,label\n0,cat\n1,dog\n"),
    ],
)
def test_a_table_for_each_split_is_found_in_its_usual_places(put, tmp_path, names, top, name, text):
    paths = [f"{top}{split}/{index}.png" for split in SPLITS for index in (0, 1)]
    put(*paths)
    for split in SPLITS:
        put(top + name.format(split), content=text.replace("SPLIT", split))
    loaded = load_path(tmp_path)
    assert (loaded.images.ids.tolist(), names(loaded.images), loaded.skipped) == (paths, ["cat", "dog"] * 3, {})
    assert loaded.images.splits.tolist() == [split for split in SPLITS.values() for _ in range(2)]


def test_a_manifests_paths_give_the_split_and_unlisted_images_are_counted(put, tmp_path):
    put("train/0.png", "train/1.png", "test/0.png", "test/9.png")
    put("metadata.csv", content="file_name,label\ntrain/0.png,a\ntrain/1.png,b\ntest/0.png,a\n")
    loaded = load_path(tmp_path)
    assert loaded.images.splits.tolist() == [TRAIN, TRAIN, TEST] and list(loaded.skipped.values()) == [["test/9.png"]]
    assert load_path(tmp_path, ReadOptions(split_column="none")).images.splits is None


def test_captions_are_not_classes(put, tmp_path):
    put(*(paths := [f"{'ab'[index % 2]}/{index}.png" for index in range(12)]))
    put("metadata.csv", content="file_name,text\n" + "".join(f"{path},A view of {path}.\n" for path in paths))
    assert load_path(tmp_path).images.classes == ("a", "b")


def test_the_shards_of_a_download_are_not_classes(put, tmp_path, refusal):
    put("images_part_1/x.png", "images_part_2/y.png")
    put("metadata.csv", content="image_id,dx,age\nx,a,30\ny,b,40\n")
    assert "--label-column" in refusal(tmp_path)
    assert load_path(tmp_path, ReadOptions(label_column="dx")).images.classes == ("a", "b")


@pytest.mark.parametrize(
    "cells",
    [
        ("D:\\Old\\Pictures\\bär\\1.png", "D:\\Old\\Pictures\\cat\\1.png"),
        ("/home/me/set/images/bär/1.png", "/home/me/set/images/cat/1.png"),
        ("Images/BÄR/1.PNG", "images/cat/1.png"),
        ("images/bär/1.png", "images/cat/1.png"),
    ],
)
def test_paths_from_another_machine_find_their_files(put, pictures, cells):
    put(unicodedata.normalize("NFD", "images/bär/1.png"), "images/cat/1.png")
    rows = load_path(put("a.csv", content="path,label\n{},a\n{},b\n".format(*cells))).images
    assert (rows.pixels()[..., 0] == pictures[:2]).all()


def test_a_manifest_may_lie_in_a_folder_beside_the_images(put):
    put("images/0.png", "images/1.png")
    assert len(load_path(put("lists/a.csv", content="path,label\nimages/0.png,a\nimages/1.png,b\n")).images) == 2


def test_a_namesake_does_not_stand_in_for_a_missing_file(put, refusal):
    put("train/0.png", "train/1.png")
    assert "test/0.png" in refusal(put("a.csv", content="path,label\ntest/0.png,a\ntest/1.png,b\n"))


def test_splits_may_spell_a_class_differently(put, tmp_path):
    put(unicodedata.normalize("NFD", "train/bär/1.png"), "train/cat/1.png", "test/bär/1.png", "test/Cat/1.png")
    assert len(load_path(tmp_path).images.classes) == 2


@pytest.mark.parametrize("folder", ["test/unknown", "test/test_images", "train/unlabeled"])
def test_a_folder_of_unlabelled_images_is_no_class(put, tmp_path, folder):
    put("train/a/1.png", "train/b/1.png", "val/a/1.png", f"{folder}/1.png")
    loaded = load_path(tmp_path)
    assert loaded.images.classes == ("a", "b") and loaded.skipped == {"no label": [f"{folder}/1.png"]}


@pytest.mark.parametrize(("name", "kind"), [("2.dcm", "DICOM"), ("2.jpg", "DICOM"), ("2", "DICOM"), ("2.dng", "raw")])
def test_photos_that_cannot_be_decoded_are_unreadable_and_not_passed_over(put, tmp_path, refusal, name, kind):
    put("a/1.png", "b/1.png")
    put(f"a/{name}", **({"format": "TIFF"} if kind == "raw" else {"content": bytes(128) + b"DICM"}))
    assert f"{kind} files must be converted" in refusal(tmp_path)
    assert load_path(tmp_path, ReadOptions(skip_unreadable=True)).notes[0].level == "warning"


def test_an_original_beside_its_converted_copy_is_passed_over(put, tmp_path):
    put("a/1.jpg", "b/1.jpg")
    put("a/1.HEIC", "b/1.dng", content=HEIC)
    assert load_path(tmp_path).images.ids.tolist() == ["a/1.jpg", "b/1.jpg"]


@pytest.mark.parametrize(("name", "move"), [("a.rar", "unpack"), ("a.xlsx", "as CSV"), ("data_batch_1", "savez")])
def test_other_containers_are_refused_with_the_next_move(put, tmp_path, refusal, name, move):
    assert move in refusal(put(name, content=b"\x1f\x8b\x08")) and move in refusal(tmp_path)


def test_faulty_json_lines_name_the_line(put, refusal):
    assert "line 3" in refusal(put("a.jsonl", content=RECORDS + "[1]\n"))


def test_a_table_for_test_alone_does_not_hide_the_training_folders(put, tmp_path):
    put("train/a/1.png", "train/b/1.png", "test/1.png", "test/2.png")
    put("test/answers.csv", content="file,label\n1.png,a\n2.png,b\n")
    assert load_path(tmp_path).images.ids.tolist() == ["train/a/1.png", "train/b/1.png", "test/1.png", "test/2.png"]
