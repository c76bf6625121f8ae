import cv2
import numpy as np
import pytest
from faults import clusters, crops, placeholder, resized, save
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import shannon_entropy

import cvlesson
from cvlesson.checks.measurements import measure
from cvlesson.data.image_set import ImageSet


def issues(pixels, labels=None, **options):
    labels = np.arange(len(pixels)) % 2 if labels is None else labels
    answer = cvlesson.show(cvlesson.load(np.array(pixels), labels, group_by="none", **options))
    return {int(row["id"]): row["issue"] for row in answer.tables["quality"]}


def write_flattening_network(path, side):
    """Its features are an image's own pixels, less mid-grey."""
    from onnx import TensorProto, helper, save

    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, side, side))
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node("Flatten", ["images"], ["features"])], "flat", [images], [features])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"mean": "0.5", "std": "0.25"})
    save(model, path)
    return path


def test_each_kind_of_bad_image_is_named(cli, tmp_path):
    spoilers = [
        ("blurred", lambda image: cv2.GaussianBlur(image, (0, 0), 5)),
        ("blurred", lambda image: cv2.blur(image, (25, 1))),
        ("dark", lambda image: image // 6),
        ("washed-out", lambda image: 185 + image // 4),
        ("washed-out", lambda image: 110 + image // 8),
        ("tiny", lambda image: resized(image, 20, 20)),
        ("blank", placeholder),
    ]
    photos = crops(80, side=128)
    photos.sort(key=lambda image: -cv2.Laplacian(image, cv2.CV_32F).std())
    for number, image in enumerate(photos):
        save(tmp_path / f"set/{number % 2}/{number}.png", spoilers[number][1](image) if number < 7 else image)
    found = {row["id"]: row["issue"] for row in cli.tables("show --data set")["quality"]}
    assert found == {f"{number % 2}/{number}.png": issue for number, (issue, _) in enumerate(spoilers)}


@pytest.mark.parametrize(
    "look",
    [lambda image: image // 8, lambda image: 200 + image // 5, lambda image: cv2.GaussianBlur(image, (0, 0), 3)],
    ids=["dark", "pale", "soft"],
)
def test_what_a_whole_set_or_class_looks_like_is_no_fault(look):
    photos = [image for image in crops(150, side=96) if image.std() > 45][:75]
    assert len(issues([look(image) for image in photos])) <= 1
    labels = (np.arange(len(photos)) < 12).astype(int)
    mixed = [look(image) if label else image for image, label in zip(photos, labels, strict=True)]
    assert len(issues(mixed, labels)) <= 1
    assert len(issues(mixed)) >= 8


def test_the_type_of_the_pixels_changes_no_finding():
    photos = np.array(crops(40, side=96))
    photos[3] //= 8
    assert issues(photos)[3] == "dark"
    assert issues(photos.astype(np.uint16) * 257) == issues(photos / 255) == issues(photos)


def test_an_image_far_from_every_class_is_off_topic_and_a_mislabelled_one_is_not(tmp_path):
    features, labels = clusters([60, 60, 60, 4], spread=0.4, width=8 * 8 * 3)
    labels[180:], labels[0] = [0, 1, 2, 0], 1
    images = (128 + 30 * features).clip(0, 255).astype(np.uint8).reshape(-1, 8, 8, 3)
    found = issues(images, labels, model=write_flattening_network(tmp_path / "flat.onnx", 8))
    assert found == dict.fromkeys(range(180, 184), "off-topic")


@pytest.mark.parametrize("sigma", [1.0, 2.0, 4.0])
def test_blur_is_the_width_of_the_edges_in_pixels(sigma):
    disc = cv2.circle(np.zeros((160, 160), np.float32), (80, 80), 50, 0.5, -1)
    blurred = cv2.GaussianBlur(disc, (0, 0), sigma)[None, ..., None]
    assert measure(ImageSet.of(blurred)).blur[0] == pytest.approx(sigma, rel=0.15)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]), st.sampled_from([1, 7, 256]))
def test_an_image_of_any_shape_is_measured_on_its_own(height, width, channels, shades):
    pixels = np.random.default_rng(0).integers(0, shades, (3, height, width, channels), np.uint8)
    together, alone = measure(ImageSet.of(pixels)), measure(ImageSet.of(pixels[1:2]))
    for whole, single in zip(together, alone, strict=True):
        assert np.isfinite(whole).all()
        assert whole[1] == pytest.approx(single[0], abs=1e-4)
    if channels == 1:
        assert alone.entropy[0] == pytest.approx(shannon_entropy(pixels[1]), abs=1e-4)
