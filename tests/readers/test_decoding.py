import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_files, load_path
from cvlesson.utils.errors import InputError

COLOUR = np.random.default_rng(1).integers(0, 256, (6, 8, 3), np.uint8)
DEEP = np.random.default_rng(2).integers(0, 65536, (6, 8, 3), np.uint16)


def decoded(path):
    return load_files([path]).image(0)


def encoded(pixels, form, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def png(width, height, depth, rows, *chunks):
    header = (b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 0, 0, 0, 0))
    parts = [header, *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    framed = (struct.pack(">I", len(b)) + kind + b + struct.pack(">I", zlib.crc32(kind + b)) for kind, b in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("form", ["PNG", "BMP", "TIFF", "PPM", "WEBP"])
def test_the_format_is_told_by_content_and_not_by_name(put, form):
    assert np.array_equal(decoded(put("a.jpg", content=encoded(COLOUR, form, lossless=True))), COLOUR)


@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_exif_turn_is_made(put, extension, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = put(f"a.{extension}", content=COLOUR, exif=exif, lossless=True, subsampling=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
    loaded = load_path(path, ReadOptions(need_labels=False))
    assert loaded.images.shapes.tolist() == [[8, 6] if orientation > 4 else [6, 8]]
    assert np.abs(loaded.images.pixels()[0].astype(int) - upright).max() <= (2 if extension == "jpg" else 0)


@pytest.mark.parametrize(
    ("mode", "extension"), [("P", "png"), ("P", "gif"), ("CMYK", "tif"), ("CMYK", "jpg"), ("1", "png")]
)
def test_palette_ink_and_one_bit_images_come_out_as_they_look(put, mode, extension):
    path = put(f"a.{extension}", content=Image.fromarray(COLOUR).convert(mode))
    assert (decoded(path) == np.asarray(Image.open(io.BytesIO(path.read_bytes())).convert("RGB"))).all()


@pytest.mark.parametrize("extension", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_kept(put, extension, channels):
    pixels = DEEP[..., :channels]
    got = decoded(put(f"a{extension}", content=cv2.imencode(extension, pixels[..., ::-1])[1].tobytes()))
    assert got.dtype == np.uint16 and np.array_equal(got, pixels)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_float_tiff_keeps_its_values(put, channels):
    pixels = (DEEP[..., :channels] / 1000 - 20).astype(np.float32)
    data = cv2.imencode(".tif", pixels[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes()
    loaded = load_path(put("a.tif", content=data), ReadOptions(need_labels=False))
    assert np.array_equal(loaded.images.pixels()[0], pixels)
    assert loaded.images.pixels().dtype == np.float32


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_dark_and_light_ink_both_show_on_a_transparent_ground(put, mode):
    pixels = np.array([[[0, 0, 0, 255], [255, 255, 255, 255], [0, 0, 0, 0], [255, 255, 255, 0]]], np.uint8)
    assert decoded(put("a.png", content=Image.fromarray(pixels).convert(mode))).ravel().tolist() == [0, 255, 128, 128]


def test_a_transparent_grey_level_is_found_at_any_depth(put):
    data = png(2, 1, 4, b"\0\x1f", (b"tRNS", b"\0\x0f"))
    assert decoded(put("a.png", content=data)).ravel().tolist() == [17, 128]


def test_colour_with_equal_channels_is_grey_unless_another_image_has_colour(put, pictures):
    grey = put("a.png", content=np.dstack([pictures[0]] * 3))
    assert decoded(grey).shape == (6, 8, 1)
    both = load_files([grey, put("b.png", content=COLOUR)]).pixels()
    assert (both[0] == pictures[0][..., None]).all() and (both[1] == COLOUR).all()


def test_eight_and_sixteen_bits_are_brought_to_one_scale(put, tmp_path, pictures):
    put("a/1.png", content=pictures[0])
    put("b/1.png", content=pictures[0].astype(np.uint16) * 257)
    loaded = load_path(tmp_path)
    assert np.array_equal(*loaded.images.pixels()) and np.allclose(*loaded.images.store.moments(np.arange(2)))
    assert loaded.images.value_range == (0, 65535) and [note.code for note in loaded.notes] == ["depth"]


def test_floats_among_bytes_are_refused_by_name(put, tmp_path, refusal):
    put("a/1.png")
    put("b/1.tif", content=np.ones((6, 8), np.float32))
    assert "b/1.tif is float32" in refusal(tmp_path)


def test_a_header_that_claims_too_many_pixels_is_refused(put):
    for depth in (8, 16):
        with pytest.raises(InputError, match="megapixels"):
            decoded(put("a.png", content=png(100_000, 100_000, depth, b"\0")))


def test_pillows_lower_limit_neither_applies_nor_is_changed(put, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decoded(put("a.bmp", content=COLOUR)).shape == COLOUR.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_all_unreadable_files_are_named_at_once_and_can_be_skipped(put, tmp_path, refusal):
    put("a/0.png", "b/0.png")
    broken = {"a/1.jpg": encoded(COLOUR, "JPEG")[:-20], "a/2.png": encoded(COLOUR, "PNG")[:-40], "b/1.png": b""}
    for name, data in (broken | {"b/2.png": b"<html>"}).items():
        put(name, content=data)
    message = refusal(tmp_path)
    assert all(name in message for name in (*broken, "b/2.png", "--skip-unreadable"))
    loaded = load_path(tmp_path, ReadOptions(skip_unreadable=True))
    assert loaded.images.ids.tolist() == ["a/0.png", "b/0.png"] and len(loaded.images.pixels()) == 2
    assert sum(map(len, loaded.skipped.values())) == 4
