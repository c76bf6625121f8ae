import numpy as np
import pytest

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION
from cvlesson.utils.errors import InputError

LABELS = ["größe", "007", "None", "=wide, flat"] * 2
SPLITS = ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
PATHS = [f"images/{index}.png" for index in range(8)]
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "semicolons": lambda text: text.replace(",", ";").replace("; ", ", ").encode(),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", ").encode(),
    "excel": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "title": lambda text: f"Pictures; by path,,\n\n{text}".encode(),
    "title in Chinese": lambda text: f"糠苯斧辟\n{text}".encode(),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n").encode(),
    "capitals": lambda text: text.replace("label", "LABEL").replace("train", "Train").encode(),
    "slips": lambda text: text.replace("train", "Train.", 1).replace("test", "ｔｅｓｔ set", 1).encode(),
    "total": lambda text: f"{text}Total,8,8\n".encode(),
    "joined": lambda text: (text + text.partition("\n")[0]).encode(),
}


def table(header, firsts, lasts=("",) * 8):
    cells = [label if label[0] != "=" else f'"\'{label}"' for label in LABELS]
    rows = (
        f"{first},{cell},{split}{last}" for first, cell, split, last in zip(firsts, cells, SPLITS, lasts, strict=True)
    )
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(put, pictures, names, form):
    put(*PATHS)
    rows = load_path(put("list.csv", content=SAVED_AS[form](table("path,label,split", PATHS)))).images
    assert np.array_equal(rows.pixels()[..., 0], pictures[:8])
    assert (rows.ids.tolist(), names(rows)) == (PATHS, LABELS)
    assert rows.splits.tolist() == [TRAIN] * 4 + [VALIDATION] * 2 + [TEST] * 2


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_pixel_table_reads_the_same_however_it_was_saved(put, pictures, names, form):
    squares = pictures[:8, :3, :3]
    header = "id,label,split," + ",".join(f"pixel{index}" for index in range(9))
    text = table(header, range(10, 18), ["".join(f",{value}" for value in one.ravel()) for one in squares])
    rows = load_path(put("pixels.csv", content=SAVED_AS[form](text))).images
    assert rows.pixels().dtype == np.uint8 and np.array_equal(rows.pixels()[..., 0], squares)
    assert (rows.ids.tolist(), names(rows), rows.splits[-1]) == (list(range(10, 18)), LABELS, TEST)


def test_pixel_columns_go_by_their_numbers_and_keep_fractions(put):
    rows = load_path(put("a.csv", content="pixel3,pixel1,label,pixel2,pixel0\n4,2,a,3,-0.5\n0,0,b,0,0\n")).images
    assert rows.pixels()[0].ravel().tolist() == [-0.5, 2, 3, 4]


def test_a_pixel_table_needs_no_header(tmp_path, pictures):
    np.savetxt(tmp_path / "a.csv", np.column_stack([np.arange(12) % 2, pictures[:, :5, :5].reshape(12, -1)]), "%e", ",")
    rows = load_path(tmp_path / "a.csv").images
    assert rows.classes == ("0", "1") and np.array_equal(rows.pixels()[..., 0], pictures[:, :5, :5])


@pytest.mark.parametrize(
    "text",
    [
        "images/0.png,a\nimages/1.png,b\n",
        "photo,animal\nimages\\0.png,a\n./images/1.png,b\n",
        "id,breed\n0,a\n1,b\n",
        "id;label;age\n0;a;1,5\n1;b;2,5\n",
        "path,label,split,group,issue\nimages/0.png,a,train,0,x; y\nimages/1.png,b,test,1,x; y\n",
        ",File Name,Class\n0,0.png,a\n1,1.png,b\n",
        "path,label\nC:\\data\\images\\0.png,a\nC:\\data\\images\\1.png,b\n",
    ],
)
def test_a_folder_is_read_through_its_manifest_in_the_usual_styles(put, tmp_path, names, text):
    put(*PATHS)
    put("labels.csv", content=text)
    rows = load_path(tmp_path).images
    assert (rows.ids.tolist(), names(rows)) == (PATHS[:2], ["a", "b"])


def test_a_manifest_for_each_split_gives_the_split(put, tmp_path, refusal):
    put(*PATHS)
    put("train.csv", content="path,label\nimages/0.png,a\nimages/1.png,b\n")
    put("test.csv", content="path,label\nimages/2.png,b\n")
    assert load_path(tmp_path).images.splits.tolist() == [TRAIN, TRAIN, TEST]
    put("train_clean.csv", content="path,label\nimages/2.png,b\n")
    assert "several manifests" in refusal(tmp_path)


def test_a_manifest_may_start_with_a_column_of_digests(put, tmp_path, names):
    put(*PATHS[:2])
    put("labels.csv", content="digest,path,label\n5f3a,images/0.png,a\n07c1,images/1.png,b\n")
    assert names(load_path(tmp_path).images) == ["a", "b"]


def test_a_table_of_something_else_leaves_class_folders_alone(put, tmp_path):
    put("a/1.png", "b/1.png")
    put("classes.csv", content="id,name\n0,apple\n1,bean\n")
    assert load_path(tmp_path).images.classes == ("a", "b")


@pytest.mark.parametrize("name", ["decisions.csv", "decisions (1).csv"])
def test_decisions_inside_the_data_are_not_its_manifest_and_draw_no_warning(put, tmp_path, names, codes, name):
    put(*(paths := [f"{label}/{label}{number}.png" for label in ("cat", "dog") for number in range(3)]))
    cells = ["dog,,,yes", ",,,yes", ",unused,,yes", "cat,,,no"]
    rows = "".join(f"d{row:016x},{paths[row]},{rest}\n" for row, rest in enumerate(cells))
    put(name, content=f"digest,path,label,split,group,reviewed\n{rows}")
    loaded = load_path(tmp_path)
    assert (loaded.images.ids.tolist(), names(loaded.images)) == (paths, ["cat"] * 3 + ["dog"] * 3)
    assert loaded.images.splits is None and not loaded.images.columns
    assert codes(loaded) == [("info", "skipped")] and loaded.skipped == {"not images": [name]}


def test_a_second_test_set_in_a_column_is_not_merged_with_the_first(put):
    put(*PATHS)
    rows = "".join(
        f"{PATHS[row]},{'ab'[row % 2]},{split}\n" for row, split in enumerate(["train", "id_test", "ood_test"])
    )
    loaded = load_path(put("a.csv", content=f"path,label,split\n{rows}"))
    assert loaded.images.splits.tolist() == [TRAIN, TEST, UNUSED] and loaded.notes[0].code == "other-splits"


def test_options_name_the_columns(put, names):
    put(*PATHS)
    rows = "".join(f"{PATHS[i]},x,{'ab'[i % 2]},{SPLITS[2 * i]},{who}\n" for i, who in enumerate(["p", "p", "", "q"]))
    path = put("a.csv", content=f"shot,label,kind,fold,who\n{rows}")
    loaded = load_path(path, ReadOptions(path_column="shot", label_column="KIND", split_column="fold", group_by="who"))
    assert names(loaded.images) == list("abab") and loaded.images.splits.tolist() == [TRAIN, TRAIN, VALIDATION, TEST]
    assert loaded.images.groups.tolist() == [0, 0, -1, 1] and loaded.notes[0].code == "ungrouped"


def test_a_group_column_is_used_unless_grouping_is_off(put):
    put(*PATHS)
    path = put("a.csv", content="path,label,group\nimages/0.png,a,7\nimages/1.png,b,7\n")
    assert load_path(path).images.groups.tolist() == [0, 0]
    assert load_path(path, ReadOptions(group_by="none")).images.groups is None


def labelled(put, labels, encoding="utf-8"):
    put(*(paths := [f"{index}.png" for index in range(len(labels))]))
    rows = "".join(f"{path},{label}\n" for path, label in zip(paths, labels, strict=True))
    return put("a.csv", content=f"path,label\n{rows}".encode(encoding))


@pytest.mark.parametrize("slip", ["Sea Lion", "SEA LION", "Sea lion", "sea  lion", "sea lion.", "ｓｅａ lion"])
def test_a_word_typed_in_another_way_is_the_same_class(put, slip):
    loaded = load_path(labelled(put, ["sea lion", slip, "sea lion", "cat"]))
    assert loaded.images.classes == ("cat", "sea lion") and loaded.notes[0].code == "label-spelling"


@pytest.mark.parametrize("labels", [["Co", "CO"], ["aa", "Aa", "AA"], ["AaBb", "aabb"], ["y", "Y", "n"]])
def test_labels_whose_case_may_matter_are_refused(put, refusal, labels):
    assert "differ only in case" in refusal(labelled(put, labels))


def test_case_matters_in_an_alphabet_and_between_neighbouring_folders(put, tmp_path):
    assert len(load_path(labelled(put, list("abcdeABCDE"))).images.classes) == 10
    put("Co/1.png", "CO/2.png")
    if len(list(tmp_path.glob("*/"))) == 2:  # some disks ignore case
        assert load_path(put("a.csv", content="path,label\nCo/1.png,Co\nCO/2.png,CO\n")).images.classes == ("CO", "Co")


def test_whole_numbers_are_one_class_however_they_are_written(put):
    assert load_path(labelled(put, ["1.0", "1", "2.00E+00", "007"])).images.classes == ("1", "2", "007")


@pytest.mark.parametrize("labels", [["bœuf", "5 €"], ["coração", "maçã"], ["°C", "µm", "m³"], ["ääliö", "ø"]])
def test_western_labels_are_read_from_windows_1252_and_shown(put, names, labels):
    loaded = load_path(labelled(put, labels, "cp1252"))
    assert names(loaded.images) == labels and loaded.notes[0].code == "encoding"


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp932", ["良品", "不良品"]),
        ("gbk", ["猫", "狗"]),
        ("cp949", ["개", "고양이"]),
        ("cp1251", ["кот", "собака"]),
        ("cp1250", ["żółw", "słoń"]),
        ("mac_roman", ["Käfer", "Möwe"]),
    ],
)
def test_labels_in_other_encodings_name_the_option_that_reads_them(put, names, encoding, labels):
    path = labelled(put, labels, encoding)
    assert names(load_path(path, ReadOptions(encoding=encoding)).images) == labels
    try:
        said = load_path(path).notes[0].text
    except InputError as error:
        said = str(error)
    assert "--encoding" in said


def test_a_wrong_encoding_is_named(put, refusal):
    path = labelled(put, ["größe", "b"], "cp1252")
    assert "cannot be read as utf-8" in refusal(path, encoding="utf-8")
    assert "unknown encoding" in refusal(path, encoding="klingon")


@pytest.mark.parametrize("missing", ["#N/A", "#VALUE!", "#NV", "#¡REF!", "N/A", "NaN", "nan", "NULL", "<NA>", "\\N"])
def test_a_missing_value_is_no_class_and_no_group(put, missing):
    assert load_path(labelled(put, ["a", missing, "b"])).skipped == {"no label": ["1.png"]}
    grouped = put("b.csv", content=f"path,label,group\n0.png,a,{missing}\n1.png,b,{missing}\n2.png,b,7\n")
    assert load_path(grouped).images.groups.tolist() == [-1, -1, 0]


def test_words_that_can_be_classes_are_kept(put):
    assert load_path(labelled(put, ["NA", "None", "#1", "007"])).images.classes == ("007", "#1", "NA", "None")
    assert load_path(labelled(put, ["1", "2", "NA"])).images.classes == ("1", "2")
    put("nan/1.png", "pita/1.png")
    assert len(load_path(put("b.csv", content="path,label\nnan/1.png,nan\npita/1.png,pita\n")).images) == 2


@pytest.mark.parametrize(
    "several",
    [
        ["rust|scab"],
        ["rust;mould"],
        ["rust + scab"],
        ['"rust, scab"'],
        ["a|b", "b|a"],
        ["rust scab", "scab rot"],
        ["\"['a', 'b']\""],
    ],
)
def test_several_labels_in_a_cell_are_refused(put, refusal, several):
    assert "several labels" in refusal(labelled(put, ["rust", "scab", "rot", *several]))


@pytest.mark.parametrize(
    "labels",
    [
        ["orange", "juice", "orange juice"],
        ["maillot", '"maillot, tank suit"'],
        ["red|big", "red|small", "blue|big"],
        ["3", "4", "3+4", "4+3"],
    ],
)
def test_a_label_may_hold_other_labels_words(put, labels):
    assert len(load_path(labelled(put, labels)).images.classes) == len(labels)


def test_common_spellings_are_two_classes_in_folders_of_their_own_and_else_refused(put, refusal):
    assert "differ only in case" in refusal(labelled(put, ["Cardigan", "cardigan"] * 4))
    put(*(paths := [f"n0{index % 2}/{index}.png" for index in range(8)]))
    rows = "".join(f"{path},{'Cc'[index % 2]}ardigan\n" for index, path in enumerate(paths))
    assert load_path(put("b.csv", content=f"path,label\n{rows}")).images.classes == ("Cardigan", "cardigan")


def test_a_coordinate_is_no_label_and_a_body_part_no_split(put, refusal):
    put(*PATHS)
    path = put("a.csv", content="path,x,y,part,dx\nimages/0.png,1,5,arm,a\nimages/1.png,2,6,leg,b\n")
    assert "--label-column" in refusal(path)
    images = load_path(path, ReadOptions(label_column="dx")).images
    assert images.splits is None and list(images.columns) == ["x", "y", "part"]


@pytest.mark.parametrize(
    ("name", "cells", "held_out"),
    [("is_valid", ("False", "True"), VALIDATION), ("is_train", "10", TEST), ("data set", ("train", "test"), TEST)],
)
def test_a_column_that_holds_splits_is_found_by_its_content(put, name, cells, held_out):
    put(*PATHS)
    rows = "".join(f"{PATHS[row]},{'ab'[row % 2]},{cells[row // 3]}\n" for row in range(4))
    images = load_path(put("a.csv", content=f"path,label,{name}\n{rows}")).images
    assert images.splits.tolist() == [TRAIN] * 3 + [held_out] and not images.columns


def test_paths_in_another_encoding_blame_the_encoding(put, refusal):
    put("кот.png", "b.png")
    assert "UTF-8" in refusal(put("a.csv", content="path,label\nкот.png,a\nb.png,b\n".encode("cp1251")))


def test_pixels_may_have_decimal_commas(put):
    text = "label;pixel0;pixel1;pixel2;pixel3\n" + "a;0,5;1,25;-2,125;3,0\nb;0,5;1,25;-2,125;3,0\n" * 3
    assert load_path(put("a.csv", content=text)).images.pixels()[0].ravel().tolist() == [0.5, 1.25, -2.125, 3]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("path,label\nimages/0.png,a\nimages/99.png,b\n", {}, "images/99.png (missing file)"),
        ("path,label\nimages/0.png,a\nimages,b\n", {}, "images (not an ordinary file"),
        ("path,label\nimages/0.png,a\n,b\n", {}, "line 3"),
        ("path,label,split\nimages/0.png,a,train\nimages/1.png,b,tarin\n", {}, "'tarin' is not a split"),
        ("path,x,z\nimages/0.png,a,b\n", {}, "--label-column"),
        ("path,label\nimages/0.png,a\n", {"label_column": "lable"}, "did you mean label?"),
        ("path,label\n", {}, "no images"),
        ("width,height\n1,2\n", {}, "no column of image paths"),
        ("label;pixel0\na;1\nb;1,234\nb;1\nb;1\nb;1\n", {}, "line 3, column pixel0: '1,234'"),
        ("path,cat,dog\nimages/0.png,1,0\nimages/1.png,1,1\n", {}, "several classes are marked for images/1.png"),
        ("path,class,xmin\nimages/0.png,a,1\nimages/0.png,b,5\n", {}, "several labels"),
        ("label,pixel0,pixel1\na,1,2\nb,1\n", {}, "line 3 has 2 cells"),
        ("label,pixel0\na,1\nb,NaN\n", {}, "line 3, column pixel0"),
        ("label,pixel0\na,1\nb,１２\n", {}, "line 3, column pixel0"),
        ("label,pixel0\na,1\nb,\U000f0001\n", {}, "is not a number"),
    ],
)
def test_a_faulty_table_names_the_cause(put, refusal, text, options, cause):
    put(*PATHS)
    assert cause in refusal(put("a.csv", content=text), **options)


def test_one_cell_may_hold_all_of_an_images_pixels(put):
    pixels = " ".join(map(str, range(64)))
    path = put("a.csv", content=f"emotion,pixels,Usage\n0,{pixels},Training\n3,{pixels},PrivateTest\n")
    rows = load_path(path, ReadOptions(label_column="emotion")).images
    assert (rows.classes, rows.splits.tolist()) == (("0", "3"), [TRAIN, TEST])
    assert np.array_equal(rows.pixels()[1, ..., 0], np.arange(64).reshape(8, 8))
