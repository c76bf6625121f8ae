"""Written folders and saved splits hold the originals, and read back as they were or as they were edited."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cvlesson
from cvlesson.data.image_set import ImageSet
from cvlesson.export.images import write_images, write_split
from cvlesson.export.output import FOLDER, Outputs
from cvlesson.readers.load import load_arrays, load_path
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION, Size
from cvlesson.utils.errors import InputError

PHOTOS = np.random.default_rng(0).integers(0, 256, (6, 70, 90, 3), np.uint8)
SPLITS = np.array([TRAIN, VALIDATION, TEST, TRAIN, UNUSED, TEST], np.int8)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, photo in enumerate(PHOTOS):
        path = Path("photos", ("=größe", "cat")[number // 3], f"{number}#a.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(path)
    return replace(load_path(Path("photos")).images, groups=np.array([0, 1, 2, 3, 4, 4]))


def with_split(output, images):
    write_split(output, replace(images, splits=SPLITS), ["", "=blurry", "", "", "", ""], np.zeros(6, bool))


def saved(name, images, write=with_split, inputs=()):
    outputs = Outputs(False, inputs)
    output = outputs.add(Path(name), "--save", (FOLDER, ".csv", ".npz"))
    with outputs.writing():
        write(output, images)
    return load_path(Path(name)).images


def written(name, *chunks):
    return saved(name, chunks, write_images)


def labels(images):
    return [images.classes[label] for label in images.labels]


@pytest.mark.parametrize("name", ["split.csv", "photos/split.csv", "ready"])
def test_a_saved_split_lists_the_originals_and_reads_back(photos, name):
    back = saved(name, photos)
    assert [back.path(row).resolve() for row in range(6)] == [photos.path(row).resolve() for row in range(6)]
    assert labels(back) == labels(photos) and set(back.columns) <= {"digest", "reviewed"}
    assert back.splits.tolist() == SPLITS.tolist() and back.groups.tolist() == [0, 1, 2, 3, 4, 4]
    header, *rows = csv.reader(Path(name if "." in name else "ready/split.csv").read_text("utf-8").splitlines())
    assert header == ["path", "label", "split", "group", "issue", "digest", "reviewed"] and rows[1][4] == "'=blurry"
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_a_split_saved_inside_the_data_hides_no_later_image(photos):
    saved("photos/split.csv", photos)
    Image.fromarray(PHOTOS[0]).save("photos/cat/new.png")
    loaded = load_path(Path("photos"))
    assert len(loaded.images) == 7 and loaded.images.splits is None and "split.csv" in loaded.notes[0].text


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_edits_in_a_spreadsheet_are_obeyed(photos, separator, encoding):
    saved("split.csv", photos)
    rows = list(csv.reader(Path("split.csv").read_text("utf-8").splitlines()))
    rows[1][1], rows[2][2], rows[3][3] = "cat", "Train", "4"
    del rows[4]
    with Path("split.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([*rows, [""] * 5])
    back = load_path(Path("split.csv")).images
    assert labels(back) == ["cat", "=größe", "=größe", "cat", "cat"]
    assert back.splits.tolist() == [TRAIN, TRAIN, TEST, UNUSED, TEST] and back.groups.tolist() == [0, 1, 2, 2, 2]


@pytest.mark.parametrize("name", ["my.split.csv", "ready"])
@pytest.mark.parametrize(
    "pixels",
    [PHOTOS, PHOTOS * np.uint16(16), PHOTOS * np.float32(0.9), PHOTOS - np.int16(99), PHOTOS[:, :1] / np.float32(7)],
)
def test_data_without_files_is_written_beside_the_split_with_every_value(tmp_path, name, pixels):
    back = saved(tmp_path / name, load_arrays(pixels, list("aAbaAb")).images)
    assert np.array_equal(back.pixels(), pixels) and labels(back) == list("aAbaAb")
    assert back.splits.tolist() == SPLITS.tolist()


@pytest.mark.parametrize("white", [1, 255])
def test_floats_that_hold_bytes_are_saved_as_png(tmp_path, white):
    back = saved(tmp_path / "split.csv", load_arrays(PHOTOS * np.float32(white / 255), list("ababab")).images)
    assert np.array_equal(np.asarray(Image.open(back.path(0))), PHOTOS[0])


def test_parquet_images_keep_their_bytes_and_are_not_written_inside_the_data(photos):
    files = [photos.path(row).read_bytes() for row in range(6)]
    Path("shards").mkdir()
    pq.write_table(pa.table({"image": files, "label": [0, 1] * 3}), "shards/a.parquet")
    images = load_path(Path("shards")).images
    back = saved("split.csv", images)
    assert [back.path(row).read_bytes() for row in range(6)] == files
    with pytest.raises(InputError, match="inside the data"):
        saved("shards/split.csv", images, inputs=[Path("shards")])
    assert [path.name for path in Path("shards").iterdir()] == ["a.parquet"]


def test_a_folder_holds_unchanged_files_as_they_are_and_edited_ones_beside_them(photos):
    photos = replace(photos, splits=SPLITS)
    copies = replace(photos.resized(Size(80, 66)), ids=np.char.add(photos.ids, "#shrink:0.5"))
    back = written("out", photos, copies)
    assert [back.path(row).read_bytes() for row in range(6)] == [photos.path(row).read_bytes() for row in range(6)]
    assert np.array_equal(back.take(slice(6, 12)).pixels(), copies.pixels())
    assert back.ids[[5, 11]].tolist() == ["test/cat/5_a.jpg", "test/cat/5_a_shrink_0.5.png"]
    assert back.splits.tolist() == SPLITS.tolist() * 2


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_copies_of_deep_files_have_their_type(tmp_path, dtype):
    for label in "ab":
        (tmp_path / "data" / label).mkdir(parents=True)
        tifffile.imwrite(tmp_path / f"data/{label}/1.tif", PHOTOS[0, ..., 0].astype(dtype) * 9 - 99)
    images = load_path(tmp_path / "data").images
    assert written(tmp_path / "out", images, images.resized(Size(9, 7))).store.dtype == dtype


@pytest.mark.parametrize("packing", ["zip", "tar"])
@pytest.mark.parametrize(("suffix", "dtype"), [(".tif", "i2"), (".tiff", "f8"), (".jpeg", "u1"), (".bmp", "u1")])
def test_an_archive_is_written_as_its_folder_is(tmp_path, packing, suffix, dtype):
    for label, photo in zip("ab", PHOTOS[..., 0].astype(dtype), strict=False):
        (path := tmp_path / "data" / label / f"1{suffix}").parent.mkdir(parents=True)
        Image.fromarray(photo).save(path) if dtype == "u1" else tifffile.imwrite(path, photo * 9 - 99)

    def files(source, out):
        images = load_path(source).images
        written(out, images, images.resized(Size(9, 7)))
        return {path.relative_to(out): path.read_bytes() for path in out.rglob("*.*")}

    archive = Path(shutil.make_archive(tmp_path / "data", packing, tmp_path / "data"))
    assert files(archive, tmp_path / "packed") == files(tmp_path / "data", tmp_path / "plain")


awkward = st.sampled_from(
    ["<5mm", ">5mm", "5%", "aux", "AUX.x", "Co", "CO", "कि", "की", "..", ".a", "a.", "a/b", "a|b"]
)


@settings(max_examples=25)
@given(st.lists(awkward | st.text("aA_~2?é", min_size=1, max_size=3) | st.just("猫" * 99), min_size=2, unique=True))
def test_each_class_has_a_folder_of_its_own_that_windows_allows(tmp_path_factory, classes):
    folder, rows = tmp_path_factory.mktemp("classes") / "out", np.arange(len(classes))
    back = written(folder, ImageSet.of(PHOTOS[rows % 6, :4, :4], rows, classes))
    names = [path.name for path in folder.iterdir() if path.is_dir()]
    assert len({name.casefold() for name in names}) == len(classes) and labels(back) == classes
    assert not any(set(name) & set('<>:"/\\|?*') or name[-1] in ". " or name[0] == "." for name in names)
    assert not any(name.lower().split(".")[0] == "aux" for name in names)


@pytest.mark.parametrize("name", ["a.npz", "a.csv", "a"])
def test_every_written_form_reads_back_with_its_split(tmp_path, name):
    images = replace(load_arrays(PHOTOS[:, :8, :8], ["-1", "b", "007"] * 2).images, splits=SPLITS)
    back = written(tmp_path / name, images.take(slice(2)), images.take(slice(2, 6)))
    assert np.array_equal(back.pixels(), images.pixels()) and labels(back) == labels(images)
    assert back.splits.tolist() == SPLITS.tolist()


def test_an_npz_file_keeps_the_longer_ids_of_the_copies_that_follow_the_originals(cli):
    cli("augment --try hflip --try rot90:relabel --out copies.npz")
    images, _ = cvlesson.load_lesson().part("train")
    with np.load("copies.npz") as stored:
        assert np.array_equal(stored["images"][: len(images)].reshape(images.shape), images)
        assert len(set(stored["ids"].tolist())) == len(stored["images"]) > len(images)


def test_a_folder_of_the_first_release_reads_back_with_its_split(tmp_path):
    rows = [
        "path,id,label,split,group",
        "train/5_/0.png,0,5%,train,0",
        "train/5_/1.png,1,5#,train,1",
        "test/5_/2.png,2,5%,test,2",
    ]
    for row, photo in zip(rows[1:], PHOTOS, strict=False):
        (path := tmp_path / row.split(",")[0]).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(path)
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    (tmp_path / ".cvlesson").touch()
    back = load_path(tmp_path).images
    assert labels(back) == ["5%", "5#", "5%"] and back.splits.tolist() == [TRAIN, TRAIN, TEST]


def test_the_command_saves_a_split_that_it_reads_back_in_any_encoding(cli, digits):
    cli("show --group-by none --save-split split.csv --data", digits)
    rows = list(csv.DictReader(Path("split.csv").read_text("utf-8").splitlines()))
    Path("split.csv").write_text(Path("split.csv").read_text("utf-8").replace(".png,0,", ".png,ноль,"), "cp1251")
    tables = cli.tables("show --group-by none --data split.csv --encoding cp1251")
    assert tables["classes"][-1]["class"] == "ноль"
    assert tables["data"][0]["test"] == sum(row["split"] == "test" for row in rows) > 0
