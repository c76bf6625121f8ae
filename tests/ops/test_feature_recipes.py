"""Recipes whose winner extracts features."""

import json
from pathlib import Path

import numpy as np
import pytest
from networks import write_network
from PIL import Image
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cvlesson


@pytest.fixture
def sweep(cli, photos):
    write_network("tiny.onnx", (1, 3, 32, 32))

    def run(options="--probe pretrained:hog=0.5:colour=0.1"):
        return cli.json("sweep --model tiny.onnx --group-by none --save recipe.npz --data", photos, options)

    return run


@pytest.mark.parametrize("steps", ["", "--repr gray", "--repr centre-crop:40,blur:3"])
def test_every_way_of_applying_a_recipe_gives_the_features_that_were_scored(cli, photos, sweep, steps):
    (result,) = sweep(f"--probe pretrained:hog=0.5:colour=0.1 {steps}")["tables"]["result"]
    recipe, data = cvlesson.load_recipe("recipe.npz"), cvlesson.load(photos, group_by="none")
    train, test = (cvlesson.read_images([photos / name for name in data.ids(s)], recipe) for s in ("train", "test"))
    (_, labels), (originals, truth) = data.part("train", recipe), data.part("test", recipe)
    scores = KernelRidge(alpha=0.05, kernel="rbf", gamma=1).fit(train, np.eye(3)[labels]).predict(test)
    assert np.mean(scores.argmax(axis=1) == truth) == result["test"]

    np.testing.assert_allclose(recipe.transform(originals), test, atol=1e-5)
    cli("normalize --recipe recipe.npz --out ready.npz --data", photos)
    with np.load("ready.npz") as ready:
        assert np.array_equal(ready["images"][np.isin(ready["ids"], data.ids("test"))], test)
    again = cli.tables("sweep --recipe recipe.npz --group-by none --data", photos)
    assert again["result"][0]["test"] == result["test"]


def test_deep_grey_and_float_images_reach_the_network_with_the_same_values(photos, sweep):
    sweep("--probe pretrained")
    recipe = cvlesson.load_recipe("recipe.npz")
    grey = np.asarray(Image.open(next(photos.rglob("*.png"))).convert("L").resize((32, 32)))[None]
    wanted = recipe.transform(np.stack([grey] * 3, axis=3))
    Image.fromarray(grey[0] * np.uint16(257)).save("deep.png")
    forms = [recipe.transform(form) for form in (grey, grey / 255, grey * np.uint16(257))]
    for features in (*forms, cvlesson.read_images("deep.png", recipe)):
        np.testing.assert_allclose(features, wanted, atol=1e-4)


def test_a_recipe_names_its_model_finds_it_elsewhere_and_refuses_another(cli, photos, sweep):
    model = sweep()["run"]["model"]
    with np.load("recipe.npz") as stored:
        header = json.loads(str(stored["header"]))
    assert (header["version"], header["model"]) == (3, model | {"side": 0})

    Path("tiny.onnx").rename("moved.onnx")
    apply = ("normalize --recipe recipe.npz --out ready.npz --data", photos)
    assert "tiny.onnx does not exist" in cli.refusal(*apply)
    write_network("other.onnx", (1, 3, 32, 32), seed=1)
    assert f"with digest {model['digest'][:12]}" in " ".join(cli.refusal(*apply, "--model other.onnx").split())
    cli(*apply, "--model moved.onnx")


def test_features_feed_scikit_learn_and_other_probes(cli, photos, sweep):
    sweep("--probe handcrafted")
    recipe, data = cvlesson.load_recipe("recipe.npz"), cvlesson.load(photos, group_by="none")
    model = make_pipeline(recipe.flat(), LogisticRegression()).fit(*data.part("train", size=recipe))
    assert model.score(*data.part("test", size=recipe)) > 0.8
    (row,) = cli.tables("normalize --recipe recipe.npz --probe linear --data", photos)["accuracy"]
    assert row["linear"] > 0.8


def test_the_probe_pretrained_says_how_to_get_a_network(cli, digits):
    assert "--model" in cli.refusal("sweep --probe pretrained --data", digits)


def test_a_stored_recipe_of_version_2_keeps_its_features():
    recipe = cvlesson.load_recipe(Path(__file__).parents[1] / "fixtures/recipe-2.npz")
    features = recipe.transform((np.arange(432) * 7 % 256).astype(np.uint8).reshape(1, 12, 12, 3))
    assert features.shape == (1, 744)
    np.testing.assert_allclose(features[0, ::150], [-0.01027, -0.01738, -0.04327, -0.00914, 0.0], atol=2e-5)
