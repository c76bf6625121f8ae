"""Confidence, unfamiliarity and the accuracy to expect, on simulated images whose truth is known."""

import numpy as np
import pytest
from scenes import weaves
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import cvlesson

NEW = np.arange(1000) % 4


def trained(probe, strength):
    labels = np.arange(500) % 4
    return cvlesson.search(cvlesson.load(weaves(labels, strength=strength), labels, group_by="none"), "raw", probe)


def predicted(recipe, images):
    tables = cvlesson.predict(recipe, images).tables
    rows = tables["predictions"]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}, tables["batch"][0]


@pytest.mark.parametrize(("probe", "strength"), [("kernel", 4), ("linear", 5), ("nearest:5", 6), ("stack", 12)])
def test_confidence_is_how_often_it_is_right(probe, strength):
    found, batch = predicted(trained(probe, strength).recipe, weaves(NEW, seed=1, strength=strength))
    right = found["predicted"].astype(int) == NEW
    assert 0.5 < right.mean() < 0.97
    observed, claimed = calibration_curve(right, found["confidence"], n_bins=5, strategy="quantile")
    assert np.abs(observed - claimed).mean() < 0.08
    assert batch["low"] < right.mean() < batch["high"]
    assert not batch["drifted"]
    assert batch["unfamiliar"] < 30


@pytest.mark.parametrize("probe", ["kernel", "stack"])
def test_images_of_no_class_are_marked_and_never_sure(probe):
    labels = np.arange(300) % 8
    found, batch = predicted(trained(probe, 30).recipe, weaves(labels, seed=1, strength=30))
    assert roc_auc_score(labels >= 4, found["unfamiliarity"]) > 0.95
    assert found["review"][labels >= 4].mean() > 0.8 > 0.1 > found["review"][labels < 4].mean()
    assert found["confidence"][found["unfamiliarity"] >= 0.99].max() <= 0.5 + 1e-6
    assert batch["unfamiliar"] == (found["unfamiliarity"] >= 0.99).sum()


def test_drift_is_said_first_and_lowers_the_accuracy_to_expect():
    recipe, images = trained("kernel", 5).recipe, weaves(NEW, seed=1, strength=5)
    noisy = (images + np.random.default_rng(2).normal(0, 35, images.shape)).clip(0, 255).astype(np.uint8)
    (_, before), (found, after) = predicted(recipe, images), predicted(recipe, noisy)
    assert after["drifted"]
    assert after["expected_accuracy"] < before["expected_accuracy"] - 0.05
    assert after["low"] < np.mean(found["predicted"].astype(int) == NEW)
    answer = cvlesson.predict(recipe, noisy)
    assert answer.summary[:1] == [note.text for note in answer.notes if note.code == "drift"]


def test_coverage_is_the_largest_share_of_the_surest_that_reaches_each_accuracy():
    answer = trained("kernel", 4)
    images, labels = answer.data.part("test")
    found, _ = predicted(answer.recipe, images)
    right = (found["predicted"].astype(int) == labels)[np.argsort(-found["confidence"], kind="stable")]
    for row, accuracy in zip(answer.tables["coverage"], (0.9, 0.95, 0.99), strict=True):
        most = max((n for n in range(1, len(right) + 1) if right[:n].mean() >= accuracy), default=0)
        assert (row["accuracy"], row["share"]) == (accuracy, pytest.approx(most / len(right)))


def test_sources_that_nothing_names_lower_the_score_for_new_sources():
    rng, sources = np.random.default_rng(0), np.arange(300) // 4
    images = (rng.normal(128, 20, (75, 12, 12))[sources] + rng.normal(0, 20, (300, 12, 12))).astype(np.uint8)
    (result,) = cvlesson.search(cvlesson.load(images, sources % 2, group_by="none"), "raw", "kernel").tables["result"]
    assert result["test"] > 0.75 > 0.65 > result["new_sources"]
