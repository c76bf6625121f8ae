from dataclasses import replace

import numpy as np
import pytest
from samples import arrows
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import cvlesson
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.evaluation import fitting
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.ops.parsing import parse_call, parse_setups
from cvlesson.ops.recipe import Pipeline
from cvlesson.utils import ridge
from cvlesson.utils.neighbours import nearest_rows

DIGITS = load_digits()
X = DIGITS.data + np.random.default_rng(0).normal(0, 0.01, DIGITS.data.shape)  # no ties
TRAIN, LABELS, QUERIES = X[:900].astype(np.float32), DIGITS.target[:900], X[900:].astype(np.float32)


def images_of(values, labels):
    return ImageSet.of(values.reshape(-1, 8, 8, 1), labels)


def scores(text, count=900):
    fitter = Fitter(images_of(TRAIN[:count], LABELS[:count]), 0, False)
    return fitter.scores(Trial(Pipeline.of(()), parse_call("probe", text)), images_of(QUERIES, DIGITS.target[900:]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("text", "model"),
    [("mean", NearestCentroid()), ("nearest", KNeighborsClassifier(1)), ("nearest:4", KNeighborsClassifier(4))],
)
def test_distance_probes_predict_as_scikit_learn(text, model):
    assert np.array_equal(scores(text).argmax(axis=1), model.fit(TRAIN, LABELS).predict(QUERIES))


@pytest.mark.parametrize("count", [40, 900])
def test_linear_is_ridge_regression(count):
    spread = 2 * TRAIN[:count].var(axis=0).sum()
    model = RidgeClassifier(alpha=float(spread)).fit(TRAIN[:count], LABELS[:count])
    assert np.mean(scores("linear", count).argmax(axis=1) == model.predict(QUERIES)) > 0.99


def test_kernel_is_kernel_ridge():
    width = pdist(TRAIN, "sqeuclidean").mean() * 899 / 900
    model = KernelRidge(alpha=0.01, kernel="rbf", gamma=1 / width).fit(TRAIN.astype(float), np.eye(10)[LABELS])
    np.testing.assert_allclose(scores("kernel"), model.predict(QUERIES), atol=2e-3)


def test_landmarks_come_close_to_the_exact_kernel(monkeypatch):
    exact = scores("kernel").argmax(axis=1)
    monkeypatch.setattr(ridge, "EXACT_ROWS", 500)
    monkeypatch.setattr(fitting, "EXACT_ROWS", 500)
    monkeypatch.setattr(ridge, "LANDMARKS", 450)
    assert np.mean(scores("kernel").argmax(axis=1) == exact) > 0.98


def test_the_shortcut_through_the_folds_equals_refitting_on_each():
    split = Split(images_of(TRAIN, LABELS), np.zeros(900, np.int8), 0).within(900, 900, 900)
    trial = Trial(Pipeline.of(()), parse_call("probe", "kernel"), parse_setups("shift")[0])
    (shortcut,) = split.validate([trial])
    refits = [replace(split, folds=(fold,)).validate([trial])[0] for fold in split.choosing]
    # Each refit measures the kernel's width anew, which moves its scores a little.
    np.testing.assert_allclose(shortcut.margins, np.concatenate([each.margins for each in refits]), atol=0.02)


def test_conv_beats_pixels_where_shapes_move():
    images, labels = arrows(60)
    rng = np.random.default_rng(0)
    moved = np.array([np.roll(image, rng.integers(-3, 4, 2), (0, 1)) for image in images])
    data = cvlesson.load(moved, labels, split="30/0/150", group_by="none")
    (row,) = cvlesson.compare(data, "raw", ["kernel", "conv"]).tables["accuracy"]
    assert row["conv"] > row["kernel"] + 0.15


def test_slack_lets_conv_carry_shapes_over_to_the_other_polarity():
    images, labels = arrows(60)
    classes, labels = np.unique(labels, return_inverse=True)
    fitter, negatives = Fitter(ImageSet.of(images, labels, classes), 0, False), ImageSet.of(255 - images)

    def score(slack):
        trial = Trial(Pipeline.of(()), parse_call("probe", f"conv:64:7:0:{slack}"))
        return np.mean(fitter.scores(trial, negatives).argmax(axis=1) == labels)

    assert score(0) + 0.1 < score(0.4) <= score(1) == 1


@pytest.mark.parametrize("probe", ["handcrafted:hog=0:colour=1", "conv:filters=8:colour=5"])
def test_colour_features_tell_apart_classes_that_differ_in_hue_alone(probe):
    images, _ = arrows(20, size=(20, 20))
    labels = np.arange(60) % 2
    tinted = images + np.where(labels[:, None, None, None], [60, 0, 30], [0, 60, 30]).astype(np.uint16)
    data = cvlesson.load(tinted, labels, split="50/0/50", group_by="none")
    assert cvlesson.compare(data, "raw", probe).tables["accuracy"][0][probe] == 1


def stores():
    rng = np.random.default_rng(0)
    clustered = rng.normal(0, 1, (7000, 12)) @ rng.normal(0, 1, (12, 200)) + rng.normal(0, 0.7, (7000, 200))
    return {
        "clustered": clustered.astype(np.float32),
        "far from zero": (clustered + 6e4).astype(np.uint16),
        "huge": (clustered * 1e25).astype(np.float32),
        "noise": rng.normal(0, 1, (7000, 60)).astype(np.float32),
        "many ties": rng.integers(0, 3, (7000, 6)).astype(np.uint8),
        "all equal": np.ones((7000, 20), np.uint8),
        "one value": rng.integers(0, 5000, (7000, 1)),
    }


@pytest.mark.parametrize(("name", "rows"), stores().items(), ids=list(stores()))
def test_pruned_search_is_exact_and_the_first_row_wins_ties(name, rows):
    store, queries = rows[:6200], rows[6200:]
    wanted = cdist(queries, store, "sqeuclidean").argsort(axis=1, kind="stable")
    for count in (1, 5):
        assert np.array_equal(nearest_rows(store, queries, count), wanted[:, :count])
        assert np.array_equal(nearest_rows(store, queries[:9], count), wanted[:9, :count])
