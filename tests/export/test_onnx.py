"""The classifier as one ONNX file, run by ONNX Runtime alone."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from networks import photo_crops, write_network
from samples import arrows

import cvlesson
from cvlesson.ops.registry import operations
from cvlesson.selection import search

SEARCHED = {
    call
    for channels in (1, 3)
    for core in search._first_steps(channels, may_flatten=True)
    for steps in (core, *search._refinements(core, 16, may_flatten=True))
    for call in steps
    if call.name not in search._NOT_PORTABLE
}


def data_of(size=(16, 20), colour=True, **options):
    """With some labels wrong, so that no probability is 1."""
    images, labels = arrows(20, size=size, colour=colour)
    labels[::7] = np.roll(labels, 20)[::7]
    return cvlesson.load(images, labels, group_by="none", **options)


def new_images(size=(16, 20), colour=True):
    return list(arrows(4, size=size, colour=colour, seed=1)[0].repeat(1 if colour else 3, axis=3))


def assert_agrees(answer, images, folder, tolerance=0.01):
    answer.save(folder / "classifier.onnx")
    model = onnx.load(folder / "classifier.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {each.domain for each in (*model.graph.node, *model.opset_import)} == {""}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "classifier.onnx", options)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == answer.recipe.classes_.tolist()
    found = [session.run(["probabilities"], {"image": image})[0] for image in images]
    np.testing.assert_allclose(found, answer.recipe.predict_proba(images), atol=tolerance)
    return session


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("steps", [*sorted(map(str, SEARCHED)), "gray,norm,pca,whiten", "scale,invert,pool:2"])
def test_every_step_that_the_search_can_choose_agrees_with_predict(tmp_path, steps, colour):
    assert_agrees(cvlesson.search(data_of(colour=colour), steps, "kernel"), new_images(colour=colour), tmp_path)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "probe",
    [
        *sorted(set(operations("probe")) - {"threshold"}),
        "nearest:5",
        "conv:16:tones=0.5:pixels=0.3:hog=0.3:colour=0.3",
        "handcrafted:colour=0.5",
    ],
)
def test_every_probe_agrees_with_predict(tmp_path, probe, colour):
    write_network(tmp_path / "tiny.onnx", (1, 3, 32, 32))
    data = data_of(colour=colour, model=tmp_path / "tiny.onnx")
    assert_agrees(cvlesson.search(data, "raw", probe), new_images(colour=colour), tmp_path, 0.03)


def test_so_does_a_probe_on_the_features_of_a_saved_recipe(tmp_path):
    data = data_of()
    answer = cvlesson.search(data, cvlesson.search(data, "raw", "stack").recipe, "linear")
    assert_agrees(answer, new_images(), tmp_path, 0.03)


def test_the_lessons_winner_agrees_with_predict(tmp_path):
    answer = cvlesson.search(cvlesson.load_lesson())
    assert_agrees(answer, list(answer.data.part("test")[0][:30].repeat(3, axis=3)), tmp_path)


@pytest.mark.parametrize(
    ("steps", "probe"),
    [("raw", "stack"), *((f"{name}:20x14", "kernel") for name in ("resize", "letterbox", "centre-crop"))],
)
def test_an_image_may_have_any_size(tmp_path, steps, probe):
    sizes = [(90, 70), (40, 130), (333, 201), (19, 13), (64, 64), (18, 50)]
    images = list(map(cv2.resize, new_images((70, 90))[::2], sizes))
    session = assert_agrees(cvlesson.search(data_of((70, 90)), steps, probe), images, tmp_path, 0.03)
    assert session.run(None, {"image": np.zeros((1, 1, 3), np.uint8)})[0].sum() == pytest.approx(1)


def test_a_classifier_of_deep_images_takes_them_as_bytes(tmp_path):
    images, labels = arrows(20)
    answer = cvlesson.search(cvlesson.load(images * np.uint16(257), labels, group_by="none"), "raw", "kernel")
    assert_agrees(answer, new_images((16, 16), colour=False), tmp_path)


@pytest.mark.parametrize("step", sorted(search._NOT_PORTABLE))
def test_a_step_that_it_cannot_hold_is_refused_by_name(cli, digits, step):
    line = f"sweep --group-by none --repr {step} --save classifier.onnx --data"
    assert f"the step {step} " in cli.refusal(line, digits)
    assert not Path("classifier.onnx").exists()


@pytest.mark.network
def test_the_default_networks_are_written_in_standard_operators(tmp_path):
    images, labels = photo_crops(5)
    answer = cvlesson.search(cvlesson.load(images, labels, group_by="none", model="auto"))
    assert answer.recipe.mixture.model
    assert_agrees(answer, list(photo_crops(1, seed=1)[0]), tmp_path, 0.1)
