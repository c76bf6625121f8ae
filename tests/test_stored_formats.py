"""Files that users may have stored. These fixtures never change: every later version must open them."""

from pathlib import Path

import numpy as np
import pytest
from answers import fell
from samples import arrows

import cvlesson

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_version_1_recipe_gives_the_values_stored_beside_it():
    recipe = cvlesson.load_recipe(FIXTURES / "recipe-1.npz")
    assert (str(recipe), recipe.probe) == ("blur:3,norm,whiten:4", "kernel")
    with np.load(FIXTURES / "arrays-1.npz") as stored:
        images = cvlesson.load_lesson(count=20).dataset.images.pixels()
        np.testing.assert_allclose(recipe.transform(images), stored["images"], atol=1e-4)


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_recipe_says_how_to_get_one_that_predicts(cli, version):
    path = FIXTURES / f"recipe-{version}.npz"
    assert "sweep --save" in cli.refusal("predict", path, "--data", FIXTURES / "arrays-1.npz")
    with pytest.raises(cvlesson.InputError, match="no classifier"):
        cvlesson.load_recipe(path).predict(np.zeros((1, 12, 12), np.uint8))


def test_a_version_3_recipe_keeps_its_probabilities():
    recipe, images = cvlesson.load_recipe(FIXTURES / "recipe-3.npz"), arrows(1, colour=True, seed=1)[0]
    assert recipe.classes_.tolist() == recipe.predict(images).tolist() == ["down", "left", "up"]
    np.testing.assert_allclose(recipe.predict_proba(images).max(axis=1), [0.9693, 0.9937, 0.8196], atol=1e-3)


def test_version_1_arrays_read_back_with_their_split(cli):
    (data,) = cli.tables("show --group-by none --data", FIXTURES / "arrays-1.npz")["data"]
    assert [data[name] for name in ("classes", "train", "validation", "test")] == [2, 8, 4, 8]


def test_a_version_1_policy_turns_and_relabels():
    policy = cvlesson.load_policy(FIXTURES / "policy-1.json")
    images, labels = cvlesson.load_lesson().part("train")
    copies, new_labels = policy.apply(images, labels, seed=0)
    turned = (copies == np.rot90(images, -1, (1, 2))).all(axis=(1, 2, 3))
    assert turned.mean() == pytest.approx(0.25, abs=0.1)
    assert np.array_equal(new_labels != labels, turned)


def test_a_version_1_result_still_gates(cli):
    cli("sweep --against", FIXTURES / "result-1.json")
    found = cli.json("sweep --repr raw --against", FIXTURES / "result-1.json", status=1)
    assert fell(found)
    assert "0.2313" in found["tables"]["gates"][0]["detail"]
