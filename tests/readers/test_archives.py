"""An archive reads as its folder does, and leaves nothing behind."""

import gc
import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from scenes import clouds, read_rows, save, shelve, write_rows

import cvlesson

FORMATS = {".zip": "zip", ".tar": "tar", ".tar.gz": "gztar", ".TGZ": "gztar", ".tar.bz2": "bztar", ".tar.xz": "xztar"}


@pytest.fixture(autouse=True)
def scratch(cli, monkeypatch):
    """The folder for temporary files."""
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("scratch").absolute()))
    return Path("scratch")


def packed(extension=".zip"):
    return Path(shutil.make_archive("packed", FORMATS[extension], ".", "trees")).rename(f"trees{extension}")


def contents(source, **options):
    data = cvlesson.load(source, **options)
    parts = [(data.ids(name), *data.part(name)) for name in ("train", "validation", "test")]
    return data.classes, [[values.tolist() for values in part] for part in parts]


@pytest.mark.parametrize("extension", FORMATS)
def test_an_archive_gives_what_its_unpacked_folder_does(extension):
    paths = shelve("trees/train", clouds(24), ("all",)) + shelve("trees/test", clouds(8, seed=1), ("all",))
    rows = [{"path": path[6:], "label": "ab"[row % 2], "group": row // 2} for row, path in enumerate(paths)]
    write_rows("trees/labels.csv", rows)
    archive = packed(extension)
    Path("unpacked").mkdir()
    Path("trees").rename("unpacked/trees")
    assert contents(archive) == contents("unpacked")


@pytest.mark.parametrize("name", ["bär/".encode(), "bär/".encode("cp437"), "bär\\".encode()])
def test_a_zips_names_are_read_as_macos_and_windows_write_them(name):
    stand_in = "x" * (len(name) - 1)
    with zipfile.ZipFile("a.zip", "w") as archive:
        for path in shelve("trees", clouds(12), (stand_in, "oak")):
            archive.write(path, path.removeprefix("trees/"))
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(f"{stand_in}/".encode(), name))
    assert cvlesson.load("a.zip").classes == ("bär", "oak")


def test_the_unpacked_files_last_as_long_as_the_data(scratch):
    shelve("trees", clouds(12, side=80))
    data = cvlesson.load(packed(), group_by="none")
    gc.collect()
    assert data.part("train")[0].size and any(scratch.iterdir())
    del data
    gc.collect()
    assert not any(scratch.iterdir())


def test_a_saved_split_has_the_images_beside_it(cli, scratch):
    paths = shelve("trees", clouds(20), suffix=".jpg")
    run = cli.process("show --save-split split.csv --data", packed(), env={"TMPDIR": str(scratch.absolute())})
    assert (run.returncode, run.stderr) == (0, b"") and not any(scratch.iterdir())
    saved = [Path(row["path"]) for row in read_rows("split.csv")]
    assert {path.parts[0] for path in saved} == {"split_images"}
    assert sorted(path.read_bytes() for path in saved) == sorted(Path(path).read_bytes() for path in paths)
    cli("show --data split.csv")


def test_shots_are_grouped_by_their_exif_times(cli):
    random = np.random.default_rng(0)
    for row, image in enumerate(clouds(20).repeat(4, axis=0)):
        shot = row // 4
        exif = Image.Exif()
        exif[ExifTags.Base.Model], exif[ExifTags.Base.DateTime] = "Phone", f"2020:01:{shot + 1:02} 12:00:{row % 4:02}"
        noisy = (image + random.normal(0, 30, image.shape)).clip(0, 255).astype(np.uint8)
        save(f"trees/{'ab'[shot % 2]}/{random.bytes(6).hex()}.jpg", noisy, exif=exif)
    cli("show --save-split split.csv --data", packed())
    groups = [row["group"] for row in read_rows("split.csv")]
    assert set(Counter(groups).values()) == {4}


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("share", [0.01, 0.5])
def test_a_truncated_archive_is_refused_by_name(cli, scratch, extension, share):
    shelve("trees", clouds(20))
    archive = packed(extension)
    os.truncate(archive, int(share * archive.stat().st_size))
    assert archive.name in cli.refusal("show --data", archive) and not any(scratch.iterdir())


def test_a_damaged_header_does_not_end_a_tar_early(refusal):
    shelve("trees", clouds(20))
    with tarfile.open(path := Path("trees.tar"), "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add("trees")
    path.write_bytes(path.read_bytes().replace(b"oak/011", b"oak/?11"))
    assert "damaged" in refusal(path)


def test_a_wrong_checksum_is_refused(refusal):
    shelve("trees", clouds(20))
    path = packed(".tar.gz")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert "CRC" in refusal(path)


def test_an_encrypted_zip_is_refused(refusal):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a/1.png", b"secret")
        archive.filelist[0].flag_bits |= 1
    assert "encrypted" in refusal("a.zip")


def test_an_error_names_the_archive_and_leaves_no_files(refusal, scratch):
    Path("trees").mkdir()
    assert refusal(packed()).startswith("trees.zip holds no images") and not any(scratch.iterdir())


@pytest.mark.parametrize("extension", [".zip", ".tar.gz"])
@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES", "free"])
def test_an_archive_past_a_limit_is_refused(refusal, monkeypatch, extension, limit):
    shelve("trees", clouds(20))
    if limit == "free":
        usage = shutil.disk_usage(".")._replace(free=10)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        monkeypatch.setattr(f"cvlesson.readers.limits.{limit}", 10)
    assert ("free" if limit == "free" else "limit") in refusal(packed(extension))


@pytest.mark.parametrize("way", ["zip", "tar", "link"])
def test_no_member_is_written_outside_the_temporary_folder(refusal, scratch, way):
    if way == "zip":
        with zipfile.ZipFile(path := "a.zip", "w") as archive:
            archive.writestr("../../../out.txt", b"")
    else:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "../../.."
        with tarfile.open(path := "a.tar", "w") as archive:
            for member in (
                [link, tarfile.TarInfo("link/out.txt")] if way == "link" else [tarfile.TarInfo("../../../out.txt")]
            ):
                archive.addfile(member, io.BytesIO())
    assert path in refusal(path) and not list(Path().rglob("out.txt")) and not any(scratch.iterdir())
