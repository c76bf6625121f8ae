"""`show INDEX` on a user's images: the meter-reading pipeline as pictures."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs
from sklearn.decomposition import PCA

import cvlesson
from cvlesson.render.blocks import Chart, Gallery

METER = "blur:7,otsu,letterbox:32,center,pca:16"


def blocks(answer, kind):
    return [block for section in answer.report.sections for block in section.blocks if isinstance(block, kind)]


def pictures(answer, title=""):
    """Of the first gallery whose title starts so."""
    gallery = next(gallery for gallery in blocks(answer, Gallery) if gallery.title.startswith(title))
    return {picture.label: picture.pixels for picture in gallery.strips[0][1]}


def correlation(one, other):
    return np.corrcoef(np.ravel(one), np.ravel(other))[0, 1]


def test_the_original_comes_first_and_then_each_stage(photos):
    answer = cvlesson.show(cvlesson.load(photos, group_by="none"), 0, METER)
    original = np.asarray(Image.open(photos / answer.tables["image"][0]["id"]))
    drawn = pictures(answer)
    assert list(drawn) == ["original", *METER.split(",")]
    assert np.array_equal(drawn["original"], original)
    assert np.abs(drawn["blur:7"].astype(int) - cv2.GaussianBlur(original, (7, 7), 0)).max() <= 1
    assert drawn["otsu"].shape[:2] == original.shape[:2]
    assert drawn["letterbox:32"].shape == drawn["pca:16"].shape == (32, 32, 1)


@pytest.mark.parametrize("name", ["coins", "text", "astronaut"])
def test_the_histogram_is_cut_at_opencvs_otsu_threshold(name):
    image = getattr(photographs, name)()
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    threshold = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0]
    data = cvlesson.load(np.array([image, image[::-1]] * 3), [0, 1] * 3, group_by="none")
    (chart,) = blocks(cvlesson.show(data, 0, "otsu"), Chart)
    assert f"{threshold:g}" in chart.title
    assert chart.positions[chart.marked[0]] == threshold
    assert sum(chart.values) == grey.size
    assert sum(chart.values[chart.marked[0] :]) == pytest.approx((grey > threshold).sum(), rel=1e-3)


def test_a_flat_image_has_a_histogram_too():
    data = cvlesson.load(np.full((6, 8, 8), 7, np.uint8), [0, 1] * 3, group_by="none")
    (chart,) = blocks(cvlesson.show(data, 0, "otsu"), Chart)
    assert list(chart.values) == [64, 0]


def test_the_mean_and_the_eigenimages_are_those_of_the_pipeline_that_was_asked_for(digits):
    data = cvlesson.load(digits, group_by="none")
    train = data.part("train")[0].astype(np.float32)
    blurred = np.array([cv2.GaussianBlur(image, (3, 3), 0) for image in train]).reshape(len(train), -1)
    oracle = PCA(svd_solver="full").fit(blurred)
    answer = cvlesson.show(data, 0, "blur:3,center,pca:10")

    assert np.abs(pictures(answer, "The mean")[""].ravel() - oracle.mean_).max() <= 1
    (chart,) = blocks(answer, Chart)
    assert chart.values[:20] == pytest.approx(oracle.explained_variance_ratio_[:20], rel=1e-3)
    assert f"{oracle.explained_variance_ratio_[:10].sum():.0%}" in chart.caption
    for drawn, component in zip(pictures(answer, "The leading").values(), oracle.components_, strict=False):
        assert abs(correlation(drawn, component)) > 0.999


def test_whitening_is_drawn_with_its_scaling_and_so_differs_from_pca():
    lesson = cvlesson.load_lesson()
    train = lesson.part("train")[0].reshape(160, -1).astype(float)
    oracle = PCA(40, whiten=True, svd_solver="full").fit(train)
    rebuilt, whitened = (pictures(cvlesson.show(lesson, 0, step))[step] for step in ("pca:40", "whiten:40"))
    assert np.abs(rebuilt.ravel() - oracle.inverse_transform(oracle.transform(train[:1]))).max() <= 1.01
    assert correlation(whitened, oracle.transform(train[:1]) @ oracle.components_) > 0.999
    assert correlation(whitened, rebuilt) < 0.98


def test_a_lone_image_is_drawn_as_far_as_the_steps_that_learn(cli):
    Image.fromarray(photographs.text()).save("meter.png")
    result = cli("show 0 --data meter.png --repr", METER, "--out steps.png")
    assert [step for step in METER.split(",") if step in result.stdout] == ["blur:7", "otsu", "letterbox:32"]
    assert "one-image" in [note["code"] for note in cli.json("show 0 --data meter.png --repr", METER)["notes"]]
    assert Image.open("steps.png").width > 600


def test_a_saved_recipe_draws_a_new_image_through_every_stage(cli, photos):
    cli("sweep --probe nearest --group-by none --save recipe.npz --repr", METER, "--data", photos)
    Image.fromarray(photographs.text()).save("meter.png")
    text = cli("show 0 --data meter.png --recipe recipe.npz").stdout
    assert [step for step in ("original", *METER.split(","), "eigenimages") if step not in text] == []


def test_the_values_of_a_large_image_are_those_of_its_middle(cli):
    image = photographs.astronaut()[:100, :60]
    Image.fromarray(image).save(Path("one.png"))
    rows = cli.tables("show --values --data one.png")["pixel_values"]
    green = [[row[str(column)] for column in range(24, 36)] for row in rows if row["channel"] == "green"]
    assert green == image[44:56, 24:36, 1].tolist()
