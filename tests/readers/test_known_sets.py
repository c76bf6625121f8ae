"""Small copies of the layouts of well-known data sets. A list that names the images is used, or a warning names it."""

import json

import numpy as np
import pytest

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.arrays import SPLIT_NAMES

STEMS = [f"{name}/{name}_{number}" for name in ("auk", "tern") for number in range(6)]
TRAINING, HELD_OUT = [stem for stem in STEMS if stem[-1] < "4"], [stem for stem in STEMS if stem[-1] >= "4"]
USUAL = {("train", "auk"): 4, ("train", "tern"): 4, ("test", "auk"): 2, ("test", "tern"): 2}


@pytest.fixture
def lines(put):
    return lambda name, rows: put(name, content="".join(f"{row}\n" for row in rows))


@pytest.fixture
def read(tmp_path):
    """The count of images by split and class, and the text of the warnings."""

    def counts(**options):
        loaded = load_path(tmp_path, ReadOptions(**options))
        images, found = loaded.images, {}
        for row, label in enumerate(images.labels):
            key = (None if images.splits is None else SPLIT_NAMES[images.splits[row]], images.classes[label])
            found[key] = found.get(key, 0) + 1
        return found, " ".join(note.text for note in loaded.notes if note.level == "warning")

    return counts


@pytest.mark.parametrize("top", ["", "CUB_200_2011/"])
def test_cub_assigns_splits_by_id(put, lines, read, top):
    put(*(f"{top}images/{stem}.jpg" for stem in STEMS))
    lines(f"{top}images.txt", (f"{number} {stem}.jpg" for number, stem in enumerate(STEMS, 1)))
    lines(f"{top}train_test_split.txt", (f"{number} {int(stem in TRAINING)}" for number, stem in enumerate(STEMS, 1)))
    lines(f"{top}bounding_boxes.txt", (f"{number} 1.0 2.0 3.0 4.0" for number in range(1, 13)))
    lines(f"{top}classes.txt", ["1 auk", "2 tern"])
    assert read() == (USUAL, "")


def test_food_101_lists_paths_without_extensions(put, lines, read):
    put(*(f"images/{stem}.jpg" for stem in STEMS))
    lines("meta/train.txt", TRAINING)
    lines("meta/test.txt", HELD_OUT)
    lines("meta/labels.txt", ["Auk", "Tern"])
    assert read() == (USUAL, "")
    assert set(read(split_column="none")[0]) == set(read(exclude=("meta",))[0]) == {(None, "auk"), (None, "tern")}


def test_dtd_has_ten_splits_of_which_the_first_is_used(put, lines, read):
    put(*(f"images/{stem}.jpg" for stem in STEMS))
    for number, (train, test) in {1: (TRAINING, HELD_OUT), 2: (HELD_OUT, TRAINING), 10: (HELD_OUT, TRAINING)}.items():
        lines(f"labels/train{number}.txt", (f"{stem}.jpg" for stem in train))
        lines(f"labels/test{number}.txt", (f"{stem}.jpg" for stem in test))
    lines("labels/labels_joint_anno.txt", (f"{stem}.jpg {stem.split('/')[0]} {stem[-1]}x" for stem in STEMS))
    counts, warned = read()
    assert counts == USUAL and "train2.txt" in warned and "joint" in warned


def test_oxford_pets_has_labels_in_its_lists_and_trimaps_beside_them(put, lines, read):
    rows = {stem: f"{stem.split('/')[1]} {1 + ('tern' in stem)} 1 1" for stem in STEMS}
    photo = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    put(*(f"images/{stem.split('/')[1]}.jpg" for stem in STEMS), content=photo)
    put(*(f"annotations/trimaps/{stem.split('/')[1]}.png" for stem in STEMS), content=photo[..., 0] % 3)
    lines("annotations/list.txt", ["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:37 Class ids", *rows.values()])
    lines("annotations/trainval.txt", map(rows.get, TRAINING))
    lines("annotations/test.txt", map(rows.get, HELD_OUT))
    assert read()[0] == {("train", "1"): 4, ("train", "2"): 4, ("test", "1"): 2, ("test", "2"): 2}
    assert read(label_regex=r"([a-z]+)_\d")[0] == USUAL


def test_tiny_imagenet_has_folders_for_training_and_a_list_for_validation(put, lines, read):
    put(*(f"train/{stem.replace('/', '/images/')}.JPEG" for stem in TRAINING), "test/images/test_0.JPEG")
    put(*(f"val/images/val_{number}.JPEG" for number in range(4)))
    lines("val/val_annotations.txt", (f"val_{n}.JPEG\t{('auk', 'tern')[n % 2]}\t0\t{n}\t44\t62" for n in range(4)))
    for name in ("auk", "tern"):
        lines(f"train/{name}/{name}_boxes.txt", (f"{name}_{n}.JPEG\t{n}\t1\t9\t9" for n in range(4)))
    lines("wnids.txt", ["auk", "tern"])
    assert read()[0] == {(split.replace("test", "validation"), name): count for (split, name), count in USUAL.items()}


def test_places_has_lists_of_different_forms(put, lines, read):
    put(*(f"data_256/{stem[0]}/{stem}.jpg" for stem in TRAINING), "val_256/val_1.jpg", "val_256/val_2.jpg")
    lines("places365_train_standard.txt", (f"/{stem[0]}/{stem}.jpg {int('tern' in stem)}" for stem in TRAINING))
    lines("places365_val.txt", ["val_1.jpg 1", "val_2.jpg 0"])
    assert read() == ({("train", "0"): 4, ("train", "1"): 4, ("validation", "0"): 1, ("validation", "1"): 1}, "")


def test_a_list_of_boxes_gives_its_split_and_no_labels(put, lines, read):
    put(*(f"{stem}.jpg" for stem in STEMS))
    for name, stems in (("anno_train.csv", TRAINING), ("anno_test.csv", HELD_OUT)):
        lines(name, (f"{stem}.jpg,{min(row, 2) + 39},116,569,375" for row, stem in enumerate(stems)))
    assert read() == (USUAL, "")


def test_flags_beside_class_folders_are_no_classes(put, lines, tmp_path):
    put(*(f"{stem}.jpg" for stem in STEMS))
    lines("shots.csv", ["file,flash,indoors", *(f"{stem}.jpg,1,{row % 2}" for row, stem in enumerate(STEMS))])
    assert list(load_path(tmp_path).images.columns) == ["flash", "indoors"]


def test_a_listed_path_may_start_with_a_number_and_a_space(put, lines, read):
    put("01 auk/1.jpg", "02 tern/1.jpg")
    lines("train.txt", ["01 auk/1.jpg", "02 tern/1.jpg"])
    assert read() == ({(None, "01 auk"): 1, (None, "02 tern"): 1}, "")


def test_a_partition_list_gives_splits_and_not_labels(put, lines, read):
    put(*(f"img/{stem}.jpg" for stem in STEMS))
    lines("list_eval_partition.txt", (f"{stem.split('/')[1]}.jpg {max(0, int(stem[-1]) - 3)}" for stem in STEMS))
    assert [count for (_, name), count in read()[0].items() if name == "auk"] == [4, 1, 1]


def test_a_list_of_test_files_leaves_the_others_to_train_on(put, lines, read):
    put(*(f"{stem}.jpg" for stem in STEMS))
    lines("testing_list.txt", (f"{stem}.jpg" for stem in HELD_OUT))
    assert read() == (USUAL, "")


def test_labels_from_one_table_and_splits_from_lists(put, lines, read):
    files = {stem: f"{stem.split('/')[1]}.png" for stem in STEMS}
    put(*(f"images/{file}" for file in files.values()))
    lines("Data_Entry.csv", ["Image Index,Finding,Age", *(f"{files[s]},{s.split('/')[0]},40" for s in STEMS)])
    lines("train_val_list.txt", map(files.get, TRAINING))
    lines("test_list.txt", map(files.get, HELD_OUT))
    assert read(label_column="finding") == (USUAL, "")


@pytest.mark.parametrize("options", [{}, {"label_column": "species"}])
def test_a_competition_has_no_labels_for_its_test_files(put, lines, read, options):
    put(*(f"{folder}_images/{number:04}.jpg" for folder in ("train", "test") for number in range(4)))
    lines("train.csv", ["id,species", *(f"{number},{'ab'[number % 2]}" for number in range(4))])
    lines("test.csv", ["id", *range(4)])
    lines("sample_submission.csv", ["id,species", *(f"{number},a" for number in range(4))])
    counts, warned = read(**options)
    assert counts == {(None, "a"): 2, (None, "b"): 2} and "test_images/0000.jpg" in warned


def test_a_table_of_other_facts_describes_the_images_and_relabels_none(put, lines, tmp_path):
    put(*(f"{stem}.jpg" for stem in STEMS))
    lines("credits.csv", ["file,author", *(f"{stem}.jpg,{'XYZ'[int(stem[-1]) % 3]}" for stem in STEMS[:-1])])
    images = load_path(tmp_path).images
    assert (
        images.classes == ("auk", "tern") and "".join(images.columns["author"]) == "XYZXYZXYZXY" and len(images) == 12
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations.json", json.dumps([{"file_name": f"{stem}.jpg"} for stem in STEMS])),
        ("results/predictions.csv", "path,label\n" + "".join(f"{stem}.jpg,{stem[-1]}\n" for stem in STEMS)),
        ("auk/boxes.txt", "".join(f"auk_{number}.jpg 1 2 3 4\n" for number in range(6))),
        ("labels.xlsx", "PK"),
        ("labels.csv", "id,label\n1,a\n2,b\n"),
        ("folds.json", json.dumps({"first": STEMS})),
    ],
)
def test_a_list_that_is_not_used_is_named(put, read, name, text):
    put(*(f"{stem}.jpg" for stem in STEMS))
    put(name, content=text)
    counts, warned = read()
    assert counts == {(None, "auk"): 6, (None, "tern"): 6} and name in warned


def test_rival_lists_of_labels_are_refused(put, lines, tmp_path, refusal):
    put(*(f"images/{number}a.jpg" for number in range(4)))
    for kind in ("family", "variant"):
        lines(f"images_{kind}_train.txt", (f"{number}a {kind} {number % 2}" for number in range(4)))
    assert "several manifests" in refusal(tmp_path)
    assert load_path(tmp_path, ReadOptions(exclude=("*family*",))).images.classes == ("variant 0", "variant 1")
