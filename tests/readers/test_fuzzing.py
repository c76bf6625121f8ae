"""Whatever a file holds, reading it gives sound rows or an InputError."""

import gzip
import io
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.errors import InputError

seeded = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
sides = st.integers(0, 5) | st.sampled_from([70, 2**16, 2**31, 2**32 - 1])
small_shapes = st.lists(st.integers(1, 5), min_size=2, max_size=3)
damage = st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=3)
cells = st.sampled_from(
    [
        *("path", "label", "split", "group", "id", "pixel0", "pixel1", "train", "test", "Total"),
        *("a/1.png", "a/2.png", "1", "0.5", "-1", "nan", "1e999", "", '"', " ", "\0", "\n"),
    ]
) | st.text(max_size=3)


@pytest.fixture
def read():
    """Reads a path, and counts the inputs that load: a reader that refused everything would not crash either."""

    def checked(path):
        try:
            images = load_path(path, ReadOptions(need_labels=False)).images
        except InputError as error:
            assert error.cause
            return
        pixels = [images.image(row) for row in range(min(len(images), 5))]
        assert len(images) == len(images.labels) == len(images.ids) > 0
        assert all(image.shape[2] in (1, 3) and np.isfinite(image).all() for image in pixels)
        assert images.labels.max() < len(images.classes)
        loaded.append(path)

    loaded = []
    yield checked
    assert len(loaded) >= 5


def damaged(data, changes):
    data = bytearray(data)
    for at, value in changes:
        data[at % len(data)] = value
    return bytes(data)


@seeded
@given(st.sampled_from([8, 9, 11, 12, 13, 14, 7]), small_shapes | st.lists(sides, max_size=5), st.booleans(), damage)
def test_any_idx_file(put, read, kind, shape, is_packed, changes):
    data = struct.pack(f">HBB{len(shape)}I", 0, kind, len(shape), *shape) + bytes(range(256)) * 2
    read(put("x-images-idx3-ubyte", content=damaged(gzip.compress(data, mtime=0) if is_packed else data, changes)))


@seeded
@given(
    st.sampled_from(["images", "labels", "classes", "parts", "ids", "groups"]),
    st.sampled_from(["|u1", "<f4", ">i8", "|b1", "<f2", "<U1", "|S0", "|S2", "|O", "<c8", "<M8[s]", "|V4", "x", "2u1"]),
    st.lists(sides | st.just(-1), max_size=4),
    st.booleans(),
    damage,
    damage,
)
def test_any_npz_header(put, read, key, kind, shape, by_columns, header_changes, archive_changes):
    member, images, file = io.BytesIO(), io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": kind, "fortran_order": by_columns, "shape": tuple(shape)})
    np.save(images, np.zeros((2, 2, 2), np.uint8))
    members = {"images": images.getvalue(), key: damaged(member.getvalue() + bytes(range(256)) * 2, header_changes)}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, zipfile.ZIP_DEFLATED)
    read(put("a.npz", content=file.getvalue()))
    read(put("a.npz", content=damaged(file.getvalue(), archive_changes)))


@seeded
@given(
    st.sampled_from(["", "path,label,split", "id,label,pixel0", "path"]),
    st.lists(st.lists(cells, max_size=4), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_any_table(put, read, tmp_path, header, rows, separator, encoding):
    put("a/1.png", "a/2.png")
    text = "\n".join(separator.join(row) for row in [header.split(","), *rows])
    read(put("a.csv", content=text.encode(encoding, "replace")))
    read(tmp_path)


@seeded
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "WEBP"]), damage)
def test_any_damage_to_an_image(put, read, pictures, monkeypatch, form, changes):
    monkeypatch.setattr("cvlesson.readers.limits.MAX_PIXELS", 1 << 16)
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pictures[0]).save(file, form, exif=exif)
    read(put("a.jpg", content=damaged(file.getvalue(), changes)))
