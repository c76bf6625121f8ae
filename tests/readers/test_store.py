"""Loaded data gives its originals back, in any process."""

import pickle
import subprocess
import sys
import warnings

import cv2
import numpy as np
import pytest
from PIL import Image

import cvlesson
from cvlesson.readers.load import load_arrays, load_path
from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import using_jobs


def photo(seed, height, width):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8), (width, height))


def test_images_of_any_size_come_back_untouched_with_their_statistics():
    given = [photo(0, 50, 100), photo(1, 100, 200), photo(2, 300, 100), photo(3, 1, 1), photo(4, 10, 1000)]
    images = load_arrays(given).images
    assert all(np.array_equal(images.image(row), image) for row, image in enumerate(given))
    assert images.shapes.tolist() == [list(image.shape[:2]) for image in given]
    moments = [[image.mean((0, 1)), (image**2.0).mean((0, 1))] for image in given]
    assert np.allclose(images.store.moments(np.arange(5)), np.transpose(moments, (0, 2, 1)))


def test_one_odd_size_leaves_the_others_theirs():
    assert load_arrays([photo(seed, 8 + (seed == 1), 8) for seed in range(70)]).images.default_size == Size(8, 8)


@pytest.mark.parametrize("tail", [b"", b"a camera's own data"])
def test_a_large_jpeg_is_decoded_smaller_only_where_that_will_do(put, tmp_path, tail):
    paths = [put(f"{seed}/a.jpg", content=photo(seed, 1030, 1100)) for seed in range(2)]
    for path in paths:
        path.write_bytes(path.read_bytes() + tail)
    images, whole = load_path(tmp_path).images, cv2.imread(str(paths[0]), cv2.IMREAD_COLOR_RGB)
    assert images.shapes.tolist() == [[1030, 1100]] * 2 and np.abs(images.image(0) - whole.astype(int)).max() <= 1
    assert np.abs(images.image(0, 256) - cv2.resize(whole, (275, 258)).astype(int)).mean() < 1.5


@pytest.mark.parametrize("side", [8, 80])
def test_a_digest_depends_on_the_pixels_and_not_on_the_file(put, tmp_path, side):
    put("a/1.png", "a/2.bmp", "b/1.tif", content=photo(0, side, side))
    put("b/2.png", content=photo(1, side, side))
    first, second, third, other = load_path(tmp_path).images.digests
    assert first == second == third == load_arrays([photo(0, side, side)]).images.digests[0] != other


def test_the_count_of_cores_changes_nothing():
    given = [photo(seed, 60 + seed % 9, 60)[..., : 3 if seed > 20 else 1] for seed in range(200)]
    with using_jobs(1):
        alone = load_arrays(given).images
    assert np.array_equal(alone.digests, load_arrays(given).images.digests)


@pytest.mark.parametrize("side", [8, 80])
def test_loaded_data_pickles_and_outlives_a_change_of_folder(put, tmp_path, monkeypatch, side):
    for seed in range(20):
        put(f"data/{'ab'[seed % 2]}/{seed}.png", content=photo(seed, side, side))
    monkeypatch.chdir(tmp_path)
    data = cvlesson.load("data", group_by="none")
    train = data.part("train")[0]
    monkeypatch.chdir(tmp_path / "data")
    assert np.array_equal(pickle.loads(pickle.dumps(data)).part("train")[0], train)


def test_a_file_that_changes_after_loading_is_named(put, tmp_path):
    last = put("a/1.png", "b/1.png", content=photo(0, 80, 80))
    images = load_path(tmp_path).images
    last.write_bytes(b"")
    with pytest.raises(InputError, match=r"1\.png changed while"):
        images.pixels()


def test_reading_again_raises_no_warning_of_pillows(put, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5000)
    put("a/1.png", "b/1.png", content=photo(0, 80, 80))
    with warnings.catch_warnings(action="error"):
        assert load_path(tmp_path).images.pixels().shape == (2, 80, 80, 3)


def test_small_arrays_are_read_without_the_heavy_libraries():
    script = """if True:
        import sys, numpy, cvlesson.readers.load
        cvlesson.readers.load.load_arrays(numpy.zeros((2, 4, 4)), [0, 1])
        sys.exit(bool({"cv2", "PIL", "pyarrow", "charset_normalizer", "scipy"} & set(sys.modules)))"""
    subprocess.run([sys.executable, "-c", script], check=True)
