"""The classifier that weighs several views of each image."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import write_network
from samples import arrows, reshot
from scenes import clouds
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import cvlesson
from cvlesson.ops import stack
from cvlesson.utils.arrays import Examples


def examples(seed, count=45, classes=3):
    """One view tells the class, one tells it less well, and one is noise."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % classes
    views = {
        name: (0.2 * (signal * np.eye(8)[labels] + rng.normal(size=(count, 8)))).astype(np.float32)
        for name, signal in {"strong": 2.5, "weak": 1.5, "noise": 0}.items()
    }
    return Examples(views, labels, np.ones(count, np.float32), classes, seed, rng.integers(0, count // 3, count))


@pytest.fixture
def searched(tmp_path):
    write_network(tmp_path / "tiny.onnx", (1, 3, 32, 32))

    def run(images, labels, jobs=None, **options):
        options = {"group_by": "none", "model": tmp_path / "tiny.onnx", "cache": "none"} | options
        return cvlesson.search(cvlesson.load(images, labels, jobs=jobs, **options), jobs=jobs)

    return run


@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_its_scores_are_scikit_learns_ridges_under_the_weights_with_the_least_held_out_loss(seed, classes):
    train, queries = examples(seed, classes=classes), examples(seed + 1, classes=classes).values
    ridges, oracle = stack.StackedRidges(train), KernelRidge(alpha=stack._PENALTY, kernel="rbf", gamma=1)
    fitted, targets = ridges.fitted(), np.eye(classes)[train.labels]
    targets -= targets.mean(axis=0)
    held, whole = {}, {}
    for name, view in train.values.items():
        held[name] = cross_val_predict(oracle, view, targets, groups=train.groups, cv=LeaveOneGroupOut())
        whole[name] = oracle.fit(view, targets).predict(queries[name])

    def added(scores, weights):
        return sum(weight * scores[name] for name, weight in weights.items()) + fitted.bias

    def loss(weights):
        odds = np.exp(added(held, weights))
        summed = log_loss(train.labels, odds / odds.sum(axis=1, keepdims=True), normalize=False)
        return summed + stack._PRIOR * np.square([*weights.values()]).sum() / 2

    np.testing.assert_allclose(ridges.out_of_fold(train.groups), added(held, fitted.weights), atol=2e-3)
    np.testing.assert_allclose(fitted(queries), added(whole, fitted.weights), atol=0.05)  # centres are half floats
    assert min(fitted.weights.values()) > 0
    for name in held:
        for step in (-0.2, 0.2):
            moved = fitted.weights | {name: max(0, fitted.weights.get(name, 0) + step)}
            assert loss(moved) >= loss(fitted.weights) - 1e-3


def test_past_the_exact_solver_it_keeps_only_landmarks_and_scores_as_well(monkeypatch, searched):
    images, labels = arrows(60, size=(32, 32))
    exact = searched(images, labels).tables["result"][0]["test"]
    monkeypatch.setattr("cvlesson.utils.ridge.EXACT_ROWS", 80)
    monkeypatch.setattr("cvlesson.utils.ridge.LANDMARKS", 48)
    monkeypatch.setattr(stack, "WEIGHED_ROWS", 100)
    monkeypatch.setattr("cvlesson.features.mixture._KEPT_ROWS", 100)
    answer = searched(images, labels)
    assert {len(ridge.centres) for ridge in answer.recipe.classifier.scorer.ridges.values()} == {48}
    assert answer.tables["result"][0]["test"] >= exact - 0.03
    test, truth = answer.data.part("test")
    right = answer.recipe.predict(test) == answer.recipe.classes_[truth]
    assert right.mean() == answer.tables["result"][0]["test"]


def test_shots_of_one_source_never_vouch_for_each_other(searched):
    images, labels = reshot(50, 3)
    grouped = searched(images, labels, groups=np.arange(150) // 3, group_by="auto")
    assert grouped.tables["candidates"][0]["validation"] < 0.75
    assert grouped.recipe.predict_proba(reshot(50, 1, seed=1)[0]).max(axis=1).mean() < 0.7
    assert grouped.tables["result"][0]["new_sources"] is None
    assert searched(images, labels).tables["candidates"][0]["validation"] > 0.85


def test_a_view_without_weight_is_dropped_and_never_computed_again(searched, tmp_path, monkeypatch):
    import onnx

    blind = onnx.load(tmp_path / "tiny.onnx")
    blind.graph.initializer[0].raw_data = bytes(len(blind.graph.initializer[0].raw_data))
    onnx.save(blind, tmp_path / "tiny.onnx")
    images, labels = arrows(20, size=(32, 32))
    answer = searched(images, labels)
    weights = {row["view"]: row["weight"] for row in answer.tables["views"]}
    assert "network" not in weights
    assert sum(weights.values()) == pytest.approx(1)

    answer.save(tmp_path / "recipe.npz")
    (tmp_path / "tiny.onnx").unlink()
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    recipe = cvlesson.load_recipe(tmp_path / "recipe.npz")
    assert {component.kind for component in recipe.mixture.components} == set(weights)
    assert np.mean(recipe.predict(images) == labels) > 0.95


@pytest.mark.parametrize("counts", [[5] * 200, [150, 10], [3] * 4], ids=["200 classes", "a rare class", "three each"])
def test_many_rare_and_small_classes_are_learned(searched, counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    images = clouds(len(counts), 16)[labels] + np.random.default_rng(0).normal(0, 6, (len(labels), 16, 16, 3))
    answer = searched(images.astype(np.uint8), labels)
    (result,) = answer.tables["result"]
    assert (result["probe"], result["test"]) == ("stack", pytest.approx(1, abs=0.02))
    probabilities = answer.recipe.predict_proba(clouds(len(counts), 16))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    assert np.mean(answer.recipe.classes_[probabilities.argmax(axis=1)].astype(int) == np.arange(len(counts))) > 0.98


def test_the_number_of_cores_changes_no_bit(searched):
    images, labels = arrows(20, size=(32, 32), colour=True)
    one, three = (searched(images, labels, jobs) for jobs in (1, 3))
    assert one.tables == three.tables
    assert np.array_equal(one.recipe.predict_proba(images), three.recipe.predict_proba(images))
