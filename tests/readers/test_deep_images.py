"""Bands, depth and alpha come out as they were written, or the file is refused."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image

from cvlesson.readers.load import load_files
from cvlesson.utils.errors import InputError

DEEP = np.random.default_rng(2).integers(0, 4096, (16, 32, 3), np.uint16)
PLANES = DEEP.transpose(2, 0, 1)
RAMP = np.dstack([np.add.outer(np.arange(32), np.arange(48) * gain) for gain in (1, 2, 4)]).astype(np.uint8)


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


@pytest.fixture
def loaded(put):
    return lambda data: load_files([put("image", content=data)])


@pytest.fixture
def read(loaded):
    return lambda data: loaded(data).image(0)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">u2", "i2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("planes", "options"),
    [
        (False, {"photometric": "rgb"}),
        (False, {"photometric": "minisblack"}),
        (False, {"photometric": "minisblack", "planarconfig": "contig", "tile": (16, 16)}),
        (True, {"photometric": "rgb", "planarconfig": "separate"}),
        (True, {"photometric": "minisblack", "planarconfig": "separate", "bigtiff": True}),
        (True, {"photometric": "minisblack"}),
        (True, {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_three_bands_keep_their_values_however_they_are_stored(read, dtype, planes, options):
    if dtype == "f2" and "ome" in options:
        dtype = "f4"  # OME has no half floats
    pixels = (DEEP.astype(int) - 2000 * (dtype[0] in "if")).astype(dtype)
    assert np.array_equal(read(tiff(pixels.transpose(2, 0, 1) if planes else pixels, **options)), pixels)


def test_an_imagej_hyperstack_gives_its_first_frames_channels(read):
    frames = np.stack([PLANES, PLANES // 2])
    assert np.array_equal(read(tiff(frames, imagej=True, metadata={"axes": "TCYX"})), DEEP)


@pytest.mark.parametrize("compression", ["lzma", "zstd", "lzw", "zlib", "packbits", "lerc", "jpeg2000"])
def test_any_compression_is_read(read, compression):
    assert np.array_equal(read(tiff(DEEP[..., 0], compression=compression))[..., 0], DEEP[..., 0])


@pytest.mark.parametrize(
    ("bands", "options"),
    [(2, {}), (4, {}), (13, {}), (4, {"photometric": "rgb", "extrasamples": ["unspecified"]})],
)
def test_other_counts_of_bands_are_refused(read, bands, options):
    data = tiff(np.resize(DEEP, (16, 32, bands)), **{"photometric": "minisblack", "planarconfig": "contig"} | options)
    with pytest.raises(InputError, match=f"{bands} bands"):
        read(data)


@pytest.mark.parametrize(("kind", "expected"), [("assocalpha", 46384), ("unassalpha", 31384)])
def test_premultiplied_alpha_is_not_multiplied_again(read, kind, expected):
    pixels = np.full((4, 4, 4), [30000, 30000, 30000, 32767], np.uint16)
    assert (read(tiff(pixels, photometric="rgb", extrasamples=[kind])) == expected).all()


def test_white_as_zero_and_few_bits_come_out_as_they_look(read):
    assert np.array_equal(read(tiff(DEEP[..., 0], photometric="miniswhite")), 65535 - DEEP[..., :1])
    assert read(tiff(np.array([[True, False]]), photometric="miniswhite")).ravel().tolist() == [0, 255]


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw", "rowsperstrip": 4}, {"compression": "zlib", "tile": (16, 16)}]
)
@pytest.mark.parametrize("lost", [10, 1600])
def test_a_truncated_tiff_is_refused(read, options, lost):
    with pytest.raises(InputError, match="cut short"):
        read(tiff(DEEP, **options)[:-lost])


def test_deep_jpeg_2000_keeps_its_values(read):
    for pixels in (DEEP, DEEP[..., :1]):
        assert np.array_equal(read(imagecodecs.jpeg2k_encode(pixels.squeeze(), bitspersample=12)), pixels)


def test_deep_avif_and_heic_span_sixteen_bits(read):
    assert np.array_equal(read(imagecodecs.avif_encode(DEEP, level=100, bitspersample=12, speed=10)), DEEP << 4)
    file, deep = io.BytesIO(), RAMP.astype(np.uint16) * 257
    pillow_heif.from_bytes("RGB;16", (48, 32), deep.tobytes()).save(file, quality=-1, chroma=444)
    assert np.abs(read(file.getvalue()).astype(int) - deep).max() < 400


def test_heic_is_read_upright_with_its_camera_or_names_the_extra(read, loaded, monkeypatch):
    file, image = io.BytesIO(), Image.fromarray(RAMP)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Model] = 6, "Phone"
    pillow_heif.encode("RGB", image.size, image.tobytes(), file, quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(read(file.getvalue()).astype(int) - np.rot90(RAMP, -1)).max() <= 3
    assert loaded(file.getvalue()).metadata()["camera"].tolist() == ["Phone"]
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="heic extra"):
        read(file.getvalue())


def test_a_wholly_transparent_image_is_refused(read):
    with pytest.raises(InputError, match="wholly transparent"):
        read(imagecodecs.png_encode(np.dstack([RAMP, RAMP[..., 0] * 0])))


@pytest.mark.parametrize("quality", [5, 40, 75, 98])
def test_a_header_gives_the_quality_camera_and_time(loaded, quality):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.DateTime] = "Acme", "1970:01:02 00:00:05"
    Image.fromarray(RAMP).save(file, "JPEG", quality=quality, exif=exif)
    found = [values[0] for values in loaded(file.getvalue()).metadata().values()]
    assert found == ["JPEG", "RGB", quality, "Acme", 86405]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("options", [{"format": "JPEG", "progressive": True}, {"format": "WEBP", "method": 0}])
def test_a_sound_image_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path, options):
    Image.new("RGB", (3000, 3000)).save(tmp_path / "large", **options)
    script = """if True:
        import resource, sys
        from PIL import Image
        from cvlesson.readers.decoding.decoder import decode
        Image.init()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 45_000_000,) * 2)
        decode(sys.argv[1], None)"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "large"], capture_output=True, text=True)
    assert "MemoryError" in run.stderr.splitlines()[-1]
