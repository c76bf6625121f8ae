"""A recipe predicts as the classifier that was scored did, and a bad one is refused."""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from networks import write_network
from PIL import Image
from samples import arrows, write_folder
from scenes import save

import cvlesson
from cvlesson.ops.registry import operations

PROBES = [name for name, operation in operations("probe").items() if operation.is_built_in]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Of two classes, with a fifth of the labels wrong, so that equal predictions are not just the right ones."""
    folder = tmp_path_factory.mktemp("sets")
    write_network(folder / "tiny.onnx", (1, 3, 32, 32))
    labels = np.where(np.arange(60) % 5, np.repeat(["down", "left"], 30), np.repeat(["left", "down"], 30))
    photos = [image[: 66 + n % 5] for n, image in enumerate(arrows(30, size=(70, 90), colour=True)[0][:60])]
    np.savez(folder / "small.npz", images=arrows(30)[0][:60], labels=labels)
    return {"photos": write_folder(folder / "photos", photos, labels), "small": folder / "small.npz"}


def loaded(sets, name):
    if name == "lesson":
        return cvlesson.load_lesson(count=100)
    return cvlesson.load(sets[name], group_by="none", model=sets["small"].with_name("tiny.onnx"))


def assert_predicts_as_scored(answer, source, path):
    answer.save(path, force=True)
    data, rows = answer.data, cvlesson.predict(path, source).tables["predictions"]
    predicted = {row["id"]: row["predicted"] for row in rows}
    scored = [data.classes[label] for label in answer.choice.headline[0].predicted]
    assert [predicted[name] for name in data.ids("test").tolist()] == scored
    given = [source / name for name in data.ids("test")] if Path(str(source)).is_dir() else data.part("test")[0]
    assert cvlesson.load_recipe(path).predict(given).tolist() == answer.recipe.predict(given).tolist() == scored


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("name", ["photos", "small", "lesson"])
def test_every_probe_predicts_the_test_images_as_it_did_when_it_was_scored(sets, tmp_path, name, probe):
    if (name, probe) == ("lesson", "pretrained"):
        pytest.skip("the lesson has no network")
    data, steps = loaded(sets, name), "raw" if operations("probe")[probe].takes_originals else "blur:3,standardize"
    answer = cvlesson.search(data, steps, probe.replace("conv", "conv:16:hog=0.3"))
    assert_predicts_as_scored(answer, sets.get(name, data), tmp_path / "recipe.npz")


@pytest.mark.parametrize("name", ["photos", "small", "lesson"])
def test_so_does_the_winner_of_the_automatic_search(sets, tmp_path, name):
    data = loaded(sets, name)
    answer = cvlesson.search(data)
    assert_predicts_as_scored(answer, sets.get(name, data), tmp_path / "recipe.npz")
    again, images = cvlesson.search(data, answer.recipe), data.part("test")[0]
    np.testing.assert_allclose(again.recipe.predict_proba(images), answer.recipe.predict_proba(images), atol=0.01)


@pytest.mark.parametrize("second", [(), "linear", "nearest", "pretrained"])
@pytest.mark.parametrize("first", ["stack", "handcrafted", "kernel"])
def test_so_does_a_classifier_that_is_trained_on_a_saved_recipe(sets, tmp_path, first, second):
    data = loaded(sets, "photos")
    answer = cvlesson.search(data, cvlesson.search(data, "gray", first).recipe, second)
    assert_predicts_as_scored(answer, sets["photos"], tmp_path / "recipe.npz")
    assert cvlesson.search(data, answer.recipe).tables["result"][0]["test"] == answer.tables["result"][0]["test"]


def test_probabilities_are_the_same_from_files_arrays_and_one_image_at_a_time(sets):
    recipe, files = cvlesson.search(loaded(sets, "photos")).recipe, sorted(sets["photos"].rglob("*.png"))[::12]
    wanted, images = recipe.predict_proba(files), [np.asarray(Image.open(file)) for file in files]
    assert (wanted.shape, recipe.classes_.tolist()) == ((5, 2), ["down", "left"])
    np.testing.assert_allclose(wanted.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(recipe.predict_proba(images), wanted, atol=1e-4)
    np.testing.assert_allclose(recipe.predict_proba([image / 255 for image in images]), wanted, atol=0.02)
    np.testing.assert_allclose(recipe.predict_proba(str(files[0])), wanted[:1], atol=1e-4)
    for given in (files, images):
        rows = cvlesson.predict(recipe, given).tables["predictions"]
        np.testing.assert_allclose([row["confidence"] for row in rows], wanted.max(axis=1), atol=1e-4)
    for no_batch in ([], images[0]):
        for predict in (recipe.predict, partial(cvlesson.predict, recipe)):
            with pytest.raises(cvlesson.InputError):
                predict(no_batch)


@pytest.fixture
def stored(cli, sets):
    """Writes recipe.npz for a probe, and returns its header and arrays."""

    def write(probe="stack"):
        cli("sweep --repr raw --group-by none --save recipe.npz --data", sets["small"], "--probe", probe)
        save("new.png", arrows(1)[0][0, ..., 0])
        with np.load("recipe.npz") as file:
            return json.loads(str(file["header"])), {name: file[name] for name in file if name != "header"}

    return write


def places(tree):
    """Every dictionary of a header, with each of its keys."""
    for key, value in list(tree.items()):
        yield tree, key
        if isinstance(value, dict):
            yield from places(value)


@pytest.mark.parametrize("probe", ["stack", "nearest", "conv:4"])
def test_whatever_is_damaged_in_a_classifier_it_is_refused_or_gives_probabilities(stored, probe):
    header, arrays = stored(probe)
    small = {name: array[..., :1] for name, array in arrays.items()}
    spoilt = {name: array * np.nan for name, array in arrays.items()}

    def check(arrays):
        np.savez("bad.npz", header=json.dumps(header), **arrays)
        try:
            (row,) = cvlesson.predict("bad.npz", "new.png").tables["predictions"]
        except cvlesson.InputError:
            return
        assert 0 <= row["confidence"] <= 1

    for name in arrays:
        check(arrays | {name: small[name]})
        check(arrays | {name: spoilt[name]})
    for tree, key in places(header["classifier"]):
        whole = tree[key]
        for tree[key] in (None, 0, ["a"]):
            check(arrays)
        tree[key] = whole


def test_a_truncated_later_or_absent_recipe_is_refused_by_name(cli, stored):
    header, arrays = stored()
    whole = Path("recipe.npz").read_bytes()
    for length in (0, 100, len(whole) // 2, len(whole) - 1):
        Path("cut.npz").write_bytes(whole[:length])
        assert "cut.npz is not a recipe, or is damaged" in cli.refusal("predict cut.npz --data new.png")
    np.savez("later.npz", header=json.dumps(header | {"version": 4}), **arrays)
    assert "format version is 4" in cli.refusal("predict later.npz --data new.png")
    assert "absent.npz" in cli.refusal("predict absent.npz --data new.png")


def test_no_code_in_a_recipe_is_run(cli, stored):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (Path("ran").absolute(),)

    header, arrays = stored()
    Path("pickle.npz").write_bytes(pickle.dumps(Toucher()))
    np.savez("objects.npz", header=json.dumps(header), **dict.fromkeys(arrays, np.array([Toucher()])))
    named = {"type": "open", "fields": {"file": "ran", "mode": "w"}}
    np.savez("named.npz", header=json.dumps(header | {"classifier": named}), **arrays)
    for name in ("pickle", "objects", "named"):
        assert "damaged" in cli.refusal(f"predict {name}.npz --data new.png")
    assert not Path("ran").exists()


def test_missing_weights_are_named_and_found_again_with_model(cli, sets):
    write_network("tiny.onnx", (1, 3, 32, 32))
    cli("sweep --repr raw --probe pretrained --model tiny.onnx --save recipe.npz --data", sets["small"])
    Path("tiny.onnx").rename("moved.onnx")
    assert "tiny.onnx does not exist" in cli.refusal("predict recipe.npz --data", sets["small"])
    cli("predict recipe.npz --model moved.onnx --data", sets["small"])


@pytest.mark.parametrize(("trained", "other"), [(1, 257), (257, 1), (16, 257), (257, 4)])
def test_images_of_another_bit_depth_are_refused(cli, trained, other):
    images, labels = arrows(10)
    for name, factor in {"trained": trained, "other": other}.items():
        write_folder(Path(name), images if factor == 1 else images * np.uint16(factor), labels)
    cli("sweep --data trained --repr raw --group-by none --save recipe.npz")
    cli("predict recipe.npz --data trained")
    assert "bit depth" in cli.refusal("predict recipe.npz --data other")
    with pytest.raises(cvlesson.InputError, match="bit depth"):
        cvlesson.load_recipe("recipe.npz").predict(Path("other").rglob("*.png"))
    if 1 in (trained, other):  # its steps still scale them, for a new classifier
        cli("sweep --data other --recipe recipe.npz")
