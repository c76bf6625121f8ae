"""Steps see the original images, whatever their size."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import arrows, write_folder

import cvlesson


def noise(count, *shape):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def written(cli, pipeline):
    cli("normalize --data data --group-by none --out out.npz --force --repr", pipeline)
    with np.load("out.npz") as arrays:
        return arrays["images"][np.argsort([Path(name).stem for name in arrays["ids"]])]


def test_the_meter_pipeline_is_opencvs_on_the_original(cli):
    images = noise(12, 120, 160, 1)
    write_folder(Path("data"), images, np.arange(12) % 2)
    for image, got in zip(images, written(cli, "blur:7,otsu,resize:40"), strict=True):
        binary = cv2.threshold(cv2.GaussianBlur(image, (7, 7), 0), 0, 1, cv2.THRESH_OTSU)[1].astype(np.float32)
        assert np.abs(got[..., 0] - cv2.resize(binary, (40, 40), interpolation=cv2.INTER_AREA)).mean() < 0.03


def test_steps_that_commute_give_the_same_in_either_order(cli):
    write_folder(Path("data"), noise(12, 130, 160, 3), np.arange(12) % 2)
    np.testing.assert_allclose(written(cli, "gray,resize:120"), written(cli, "resize:120,gray"), atol=1e-3)


def test_without_a_resize_of_its_own_the_letterbox_comes_last_and_a_note_says_so(cli):
    write_folder(Path("data"), noise(12, 120, 160, 1), np.arange(12) % 2)
    assert np.array_equal(written(cli, "median:5"), written(cli, "median:5,letterbox:32x24"))
    assert np.array_equal(written(cli, "median:5,center"), written(cli, "median:5,letterbox:32x24,center"))
    assert "letterbox:32x24" in str(cli.json("normalize --data data --repr median:5")["notes"])


def test_one_odd_size_shrinks_nothing(cli):
    images = noise(12, 64, 64, 1)
    write_folder(Path("data"), [*images, images[0, :63]], np.arange(13) % 2)
    assert np.array_equal(written(cli, "raw")[:12], images)


def test_a_recipe_that_starts_on_the_originals_gives_new_images_the_measured_values(cli):
    images = [image[: 80 + 3 * number] for number, image in enumerate(arrows(6, size=(140, 100))[0])]
    write_folder(Path("data"), images, np.arange(18) % 2)
    text = "blur:7,otsu,resize:20,center"
    measured = written(cli, text)
    data = cvlesson.load("data", group_by="none")
    cvlesson.search(data, text).recipe.save("recipe.npz")
    recipe = cvlesson.load_recipe("recipe.npz")
    np.testing.assert_allclose(recipe.transform(images), measured, atol=1e-5)
    test = [int(Path(name).stem) for name in data.ids("test")]
    np.testing.assert_allclose(recipe.transform(data.part("test", size=recipe)[0]), measured[test], atol=1e-5)


@pytest.fixture(scope="module", params=[255, 4095])
def scaling(request):
    images, labels = arrows(4, size=(8, 8))
    images = images if request.param == 255 else images.astype(np.uint16) * 16
    return cvlesson.search(cvlesson.load(images, labels, group_by="none"), "scale").recipe, request.param


@given(st.lists(st.sampled_from([0, 0.3, 1, 3.5, 200]), min_size=1, max_size=5))
def test_black_and_white_never_depend_on_the_rest_of_the_batch(scaling, brightest):
    recipe, white = scaling
    batch = np.linspace(0, brightest, 64, axis=1, dtype=np.float32).reshape(-1, 8, 8)
    together = recipe.transform(batch)
    for image, done, most in zip(batch, together, brightest, strict=True):
        np.testing.assert_allclose(recipe.transform(image[None])[0], done, atol=1e-6)
        assert done.max() == pytest.approx(most if most <= 1 else most / white)


def test_normalized_floats_are_refused(scaling):
    with pytest.raises(cvlesson.InputError, match="normalized already"):
        scaling[0].transform(np.random.default_rng(0).normal(size=(1, 8, 8)))


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_a_recipe_of_bytes_reads_16_bits_at_their_full_range(dtype):
    images, labels = arrows(4, size=(8, 8))
    recipe = cvlesson.search(cvlesson.load(images, labels, group_by="none"), "scale").recipe
    np.testing.assert_allclose(recipe.transform((images * np.uint16(257)).astype(dtype)), images / 255, atol=1e-6)
