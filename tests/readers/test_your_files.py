"""Files are read rightly or refused, and neither they nor their cached features are mixed up."""

import os
import shutil
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import clouds, codes, save, shelve, write_rows

import cvlesson


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 4}, {"tile": (16, 16)}, {"compression": "zlib"}])
def test_a_truncated_tiff_is_refused_by_name(cli, layout):
    shelve("trees", clouds(12))
    cut = Path("trees/oak/cut.tif")
    tifffile.imwrite(cut, clouds(1, seed=1)[0], **layout)
    assert len(cvlesson.load("trees").classes) == 2
    cut.write_bytes(cut.read_bytes()[:-300])
    assert "cut.tif" in cli.refusal("show --data trees")


@pytest.mark.parametrize("name", ["_unlabeled", "Unlabelled", "__unlabelled__"])
def test_a_folder_of_unlabelled_images_is_no_class(cli, name):
    shelve("trees", clouds(18), ("fir", "oak", name))
    assert cvlesson.load("trees").classes == ("fir", "oak")


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_glob_matches_an_accent_in_either_unicode_form(cli, stored, typed):
    shelve("trees", clouds(18), ("fir", "oak", unicodedata.normalize(stored, "övrigt")))
    assert cvlesson.load("trees", exclude=unicodedata.normalize(typed, "övrigt")).classes == ("fir", "oak")


def test_a_list_with_a_second_label_on_some_lines_is_refused(cli):
    paths = shelve("trees", clouds(16), ("all",))
    lines = [f"{path.removeprefix('trees/')} {n % 2}{' 7' * (n % 5 == 0)}" for n, path in enumerate(paths)]
    Path("trees/train.txt").write_text("\n".join(lines))
    assert "train.txt" in cli.refusal("show --data trees")


def test_a_saved_split_never_reads_namesakes_from_another_folder(cli):
    shelve("spring", clouds(20))
    cli("show --data spring --save-split split.csv")
    shutil.rmtree("spring")
    shelve("autumn", clouds(20, seed=1))
    assert "spring" in cli.refusal("show --data split.csv")


def test_a_manifest_whose_folder_was_renamed_is_read_with_a_warning(cli):
    paths = shelve("autumn", clouds(20))
    write_rows("list.csv", [{"path": path.replace("autumn", "spring"), "label": path.split("/")[1]} for path in paths])
    assert "moved" in codes(cli.json("show --data list.csv"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_no_split_is_saved_that_could_not_be_read_back(cli):
    shelve("trees", clouds(20))
    save(os.fsdecode("trees/oak/größe.png".encode("latin-1")), clouds(1, seed=1)[0])
    cli.refusal("show --data trees --save-split split.csv")
    assert not Path("split.csv").exists()


@pytest.mark.parametrize("source", ["trees", "lists/trees.csv"])
def test_saving_an_answer_never_replaces_a_photo(cli, source):
    paths = shelve("trees", clouds(20))
    Path("lists").mkdir()
    write_rows("lists/trees.csv", [{"path": f"../{path}", "label": path.split("/")[1]} for path in paths])
    answer, photo = cvlesson.show(cvlesson.load(source), 0), Path(paths[5]).read_bytes()
    with pytest.raises(cvlesson.InputError):
        answer.save(paths[5], force=True)
    assert Path(paths[5]).read_bytes() == photo


def test_no_picture_is_written_where_it_would_be_read_as_data(cli):
    shelve("trees", clouds(20))
    cli.refusal("show 3 --data trees --out trees/oak/sheet.png")
    assert not Path("trees/oak/sheet.png").exists()


def test_a_recipe_refuses_images_of_another_bit_depth(cli):
    grey = clouds(30, side=12)[..., 0]
    shelve("eight", grey)
    shelve("ten", grey.astype(np.uint16) * 4)
    shelve("sixteen", grey.astype(np.uint16) * 257)
    cli("sweep --data eight --repr scale --probe nearest --save recipe.npz")
    cli("normalize --data sixteen --recipe recipe.npz --out sixteen.npz")
    cli.refusal("normalize --data ten --recipe recipe.npz --out ten.npz")


def test_very_thin_images_get_their_pictures(cli):
    shelve("scans", np.random.default_rng(0).integers(0, 256, (20, 900, 1), np.uint8))
    cli("show 0 --data scans --out sheet.png")
    cli("report --data scans --try vflip --out page.html")
    assert "<img" in Path("page.html").read_text(encoding="utf-8")


def features(cli, folder, cache):
    cli(f"normalize --data {folder} --recipe recipe.npz --out rows.npz --force --cache {cache}")
    with np.load("rows.npz") as file:
        return file["images"]


def test_a_jpeg_never_gets_the_cached_features_of_its_png_copy(cli):
    grain = np.random.default_rng(0).integers(0, 50, (12, 280, 280, 3), np.uint8)
    paths = shelve("jpeg", clouds(12, side=280) + grain, suffix=".jpg")
    shelve("png", [np.asarray(Image.open(path)) for path in paths])
    cli("sweep --data jpeg --probe handcrafted --group-by none --cache none --save recipe.npz")
    features(cli, "png", "shared")
    np.testing.assert_array_equal(features(cli, "jpeg", "shared"), features(cli, "jpeg", "none"))


def test_a_file_that_is_replaced_after_loading_is_refused_and_not_cached(cli):
    paths = shelve("trees", clouds(12, side=210))
    cli("sweep --data trees --probe handcrafted --group-by none --cache none --save recipe.npz")
    data, original = cvlesson.load("trees", group_by="none", cache="shared"), Path(paths[0]).read_bytes()
    save(paths[0], clouds(1, side=210, seed=1)[0])
    with pytest.raises(cvlesson.InputError, match=r"000\.png"):
        cvlesson.compare(data, "raw", probes="handcrafted")
    Path(paths[0]).write_bytes(original)
    np.testing.assert_array_equal(features(cli, "trees", "shared"), features(cli, "trees", "none"))
