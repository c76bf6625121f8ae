import os

import numpy as np
import pytest

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION
from cvlesson.utils.value_range import BYTE


def test_a_folder_per_class_gives_pixels_labels_and_relative_ids(put, tmp_path, pictures, names):
    paths = ["cat/1.png", "cat/deep/er/2.png", "dog/3.png"]
    put(*paths)
    loaded = load_path(tmp_path)
    rows = loaded.images
    assert np.array_equal(rows.pixels(), pictures[:3, :, :, None]) and rows.ids.tolist() == paths
    assert names(rows) == ["cat", "cat", "dog"]
    assert (rows.value_range, rows.splits, rows.groups, rows.default_size) == (BYTE, None, None, None)
    assert rows.pixels().dtype == np.uint8 and loaded.notes == []


def test_numeric_classes_sort_by_number_and_all_stay_text(put, tmp_path):
    put("10/a.png", "2/a.png", "007/a.png", "None/a.png", "NA/a.png")
    assert load_path(tmp_path).images.classes == ("2", "007", "10", "NA", "None")


@pytest.mark.parametrize(
    "folders",
    [
        ("train/{}", "val/{}", "test/{}"),
        ("set/Training Set/{}", "set/Validation/{}", "set/Testing/{}"),
        ("seg_train/seg_train/{}", "dev/images/{}", "seg_test/seg_test/{}"),
        ("{}/train", "{}/valid", "{}/test"),
    ],
)
def test_splits_share_one_class_map_in_any_usual_spelling(put, tmp_path, names, folders):
    rows_wanted = [(TRAIN, "a"), (TRAIN, "b"), (VALIDATION, "a"), (TEST, "b")]
    put(*(f"{folders[split].format(label)}/x.png" for split, label in rows_wanted))
    rows = load_path(tmp_path).images
    assert sorted(zip(rows.splits.tolist(), names(rows), strict=True)) == rows_wanted


def test_a_class_may_be_called_train(put, tmp_path):
    put("bus/1.png", "train/1.png", "freight_train/1.png")
    rows = load_path(tmp_path).images
    assert rows.classes == ("bus", "freight_train", "train") and rows.splits is None


def test_an_unlabelled_test_folder_is_skipped_with_a_count(put, tmp_path, codes):
    put("train/a/1.png", "train/b/1.png", "test/1.png", "test/2.png")
    loaded = load_path(tmp_path)
    assert len(loaded.images) == 2 and loaded.images.splits is None
    assert codes(loaded) == [("warning", "skipped")] and list(loaded.skipped.values()) == [["test/1.png", "test/2.png"]]


def test_litter_is_skipped_in_silence_and_other_files_are_counted(put, tmp_path):
    put("a/1.png", "b/1.png", "b/.ipynb_checkpoints/1.png", "__MACOSX/a/1.png")
    put("b/no-extension", format="PNG")
    put(".DS_Store", "a/._1.png", "a/Thumbs.db", "a/notes.txt", "LICENSE", content="text")
    loaded = load_path(tmp_path)
    assert loaded.images.ids.tolist() == ["a/1.png", "b/1.png", "b/no-extension"]
    assert loaded.skipped == {"not images": ["LICENSE", "a/notes.txt"]}


PHOTO = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
MASK = np.uint8(255) * (np.hypot(*np.ogrid[-12:12, -16:16]) < 9)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/1.jpg", "{}/1_mask.png"),
        ("{}/1.jpg", "{}/1.png"),
        ("{}/images/1.jpg", "{}/masks/1.jpg"),
        ("{}/images/1.png", "{}/masks/1.png"),
        ("images/{0}/{0}_1.jpg", "outlines/{0}/{0}_1.png"),
        ("{0}/{0}1.jpg", "annotations/trimaps/{0}1.png"),
        ("test/{}/0.png", "ground_truth/{}/0_mask.png"),
    ],
)
def test_a_mask_named_after_a_photo_is_left_out_with_a_warning(put, tmp_path, codes, photo, mask):
    put(*map(photo.format, "ab"), content=PHOTO)
    put(*map(mask.format, "ab"), content=MASK)
    skipping, keeping = load_path(tmp_path), load_path(tmp_path, ReadOptions(include=("*",), need_labels=False))
    assert skipping.images.ids.tolist() == list(map(photo.format, "ab")) and len(keeping.images) == 4
    assert skipping.images.classes == ("a", "b")
    assert ("warning", "skipped") in codes(skipping) and ("warning", "masks") in codes(keeping)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [("labels/1.jpg", PHOTO), ("photos/1.png", PHOTO), ("photos/1_mask.png", PHOTO), ("plans/1.png", MASK)],
)
def test_no_image_is_dropped_for_its_name_alone_or_its_pixels_alone(put, tmp_path, name, pixels):
    put("photos/1.jpg", "receipts/1.jpg", content=PHOTO[::-1])
    put(name, content=pixels)
    assert len(load_path(tmp_path).images) == 3


def test_a_folder_of_masks_that_match_no_photo_is_kept_with_a_warning(put, tmp_path, codes):
    put("images/a.png", content=PHOTO)
    put("masks/b.png", content=MASK)
    loaded = load_path(tmp_path)
    assert len(loaded.images) == 2 and codes(loaded) == [("warning", "masks")]


def test_a_drive_that_gives_its_files_no_numbers_is_read(put, tmp_path, monkeypatch):
    put("a/1.png", "b/1.png")
    stat = os.stat
    monkeypatch.setattr(os, "stat", lambda *given, **options: os.stat_result((stat(*given, **options)[0], 0, *[1] * 8)))
    assert len(load_path(tmp_path).images) == 2


def test_classes_that_end_like_splits_stay_classes(put, tmp_path):
    put("freight_train/2023/1.png", "pregnancy_test/2024/1.png", "bus/2025/1.png")
    assert load_path(tmp_path).images.classes == ("bus", "freight_train", "pregnancy_test")


def test_a_second_test_set_is_not_merged_with_the_first(put, tmp_path):
    put(*(f"{split}/{label}/1.png" for split in ("ood_test", "test", "train") for label in "ab"))
    loaded = load_path(tmp_path)
    assert loaded.images.splits[::2].tolist() == [UNUSED, TEST, TRAIN] and loaded.notes[0].code == "other-splits"


def test_a_class_may_be_called_mask(put, tmp_path):
    put("mask/1.png", "no_mask/1.png")
    assert len(load_path(tmp_path).images) == 2


def test_a_regex_gives_labels_and_its_misses_are_counted(put, tmp_path, names):
    put("cat.1.png", "dog.2.png", "3.png")
    loaded = load_path(tmp_path, ReadOptions(label_regex=r"^([a-z]+)\."))
    assert names(loaded.images) == ["cat", "dog"] and list(loaded.skipped.values()) == [["3.png"]]


def test_globs_match_names_paths_and_folders(put, tmp_path):
    put("a/1.png", "a/old/2.png", "b/1.png", "b/2.bmp", "c [x]/1.png")
    reading = ReadOptions(include=("*.png",), exclude=("old", "c [x]/"))
    assert load_path(tmp_path, reading).images.ids.tolist() == ["a/1.png", "b/1.png"]


def test_groups_come_from_a_regex_or_from_sizes(put, tmp_path, pictures):
    put("a/p7_1.png", "a/p7_2.png", "b/other.png")
    put("b/p3_1.png", content=pictures[0, :4])
    by_regex = load_path(tmp_path, ReadOptions(group_regex=r"p(\d)"))
    assert by_regex.images.groups.tolist() == [1, 1, -1, 0] and by_regex.notes[0].code == "ungrouped"
    assert load_path(tmp_path, ReadOptions(group_by="size")).images.groups.tolist() == [1, 1, 1, 0]


def test_link_cycles_end(put, tmp_path):
    put("a/1.png", "b/1.png")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "b/self").symlink_to(tmp_path / "b/self")
    (tmp_path / "b/above").symlink_to(tmp_path.parent)
    assert len(load_path(tmp_path).images) == 2


def test_unlabelled_images_are_accepted_only_where_no_labels_are_needed(put, tmp_path, refusal):
    last = put("1.png", "2.png")
    assert "--label-regex" in refusal(tmp_path)
    assert load_path(tmp_path, ReadOptions(need_labels=False)).images.labels.tolist() == [-1, -1]
    assert load_path(last, ReadOptions(need_labels=False)).images.ids.tolist() == ["2.png"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": ("b",)}, "only one class, 'a'"),
        ({"include": ("*.gif",)}, "leave no file"),
        ({"label_regex": "("}, "not a regular expression"),
        ({"label_regex": "zebra"}, "matches no image"),
        ({"group_by": "patient"}, "no column 'patient'"),
        ({"label_column": "kind"}, "no manifest"),
    ],
)
def test_options_that_cannot_be_met_name_the_cause(put, tmp_path, refusal, options, cause):
    put("a/1.png", "b/1.png")
    assert cause in refusal(tmp_path, **options)


def test_a_missing_path_an_empty_folder_and_an_unknown_file_name_the_cause(put, tmp_path, refusal):
    assert "no file or folder" in refusal(tmp_path / "absent")
    assert "no images" in refusal(tmp_path)
    assert "unpack" in refusal(put("data.7z", content=b"7z"))
