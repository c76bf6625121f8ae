import numpy as np
import pytest
from samples import arrows
from scenes import codes
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import cvlesson

DIGITS = load_digits()
X = (DIGITS.data + np.random.default_rng(0).normal(0, 0.01, DIGITS.data.shape)).astype(np.float32)  # no ties
TRAIN, LABELS, QUERIES = X[:900], DIGITS.target[:900], X[900:]


def agreement(cli, probe, predicted, count=900):
    """The test images are labelled with another model's predictions, so the score is the share that agree."""
    train, test = TRAIN[:count].reshape(-1, 8, 8), QUERIES.reshape(-1, 8, 8)
    np.savez("own.npz", x_train=train, y_train=LABELS[:count], x_test=test, y_test=predicted)
    (row,) = cli.tables("normalize --data own.npz --repr raw --group-by none --metric accuracy --probe", probe)[
        "accuracy"
    ]
    return row[probe]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("text", "model"),
    [("mean", NearestCentroid()), ("nearest", KNeighborsClassifier(1)), ("nearest:4", KNeighborsClassifier(4))],
)
def test_distance_probes_predict_as_scikit_learn(cli, text, model):
    assert agreement(cli, text, model.fit(TRAIN, LABELS).predict(QUERIES)) == 1


@pytest.mark.parametrize("count", [40, 900])
def test_linear_is_ridge_regression(cli, count):
    model = RidgeClassifier(alpha=float(2 * TRAIN[:count].var(axis=0).sum())).fit(TRAIN[:count], LABELS[:count])
    assert agreement(cli, "linear", model.predict(QUERIES), count) > 0.99


def test_kernel_is_kernel_ridge(cli):
    width = pdist(TRAIN, "sqeuclidean").mean() * 899 / 900
    model = KernelRidge(alpha=0.01, kernel="rbf", gamma=1 / width).fit(TRAIN.astype(float), np.eye(10)[LABELS])
    assert agreement(cli, "kernel", model.predict(QUERIES).argmax(axis=1)) == 1


def test_on_many_images_landmarks_come_close_to_the_exact_kernel(cli):
    many = np.tile(TRAIN, (10, 1)) + np.random.default_rng(0).normal(0, 0.01, (9000, 64)).astype(np.float32)
    width = pdist(TRAIN, "sqeuclidean").mean()
    exact = KernelRidge(alpha=0.001, kernel="rbf", gamma=1 / width).fit(TRAIN.astype(float), np.eye(10)[LABELS])
    arrays = {"x_train": many.reshape(-1, 8, 8), "y_train": np.tile(LABELS, 10), "x_test": QUERIES.reshape(-1, 8, 8)}
    np.savez("many.npz", **arrays, y_test=exact.predict(QUERIES).argmax(axis=1))
    found = cli.json("sweep --data many.npz --repr raw --probe kernel --group-by none")
    assert "landmarks" in codes(found)
    assert found["tables"]["result"][0]["test"] > 0.98


def test_conv_beats_pixels_where_shapes_move():
    images, labels = arrows(60)
    rng = np.random.default_rng(0)
    moved = np.array([np.roll(image, rng.integers(-3, 4, 2), (0, 1)) for image in images])
    data = cvlesson.load(moved, labels, split="30/0/150", group_by="none")
    (row,) = cvlesson.compare(data, "raw", ["kernel", "conv"]).tables["accuracy"]
    assert row["conv"] > row["kernel"] + 0.15


def test_slack_lets_conv_carry_shapes_over_to_the_other_polarity(cli):
    images, labels = arrows(60)
    np.savez("own.npz", x_train=images, y_train=labels, x_test=255 - images, y_test=labels)
    data, probes = cvlesson.load("own.npz", seed=0, group_by="none"), [f"conv:64:7:0:{slack}" for slack in (0, 0.4, 1)]
    none, some, full = map(cvlesson.compare(data, "raw", probes).tables["accuracy"][0].get, probes)
    assert none + 0.1 < some <= full == 1


@pytest.mark.parametrize("probe", ["handcrafted:hog=0:colour=1", "conv:filters=8:colour=5"])
def test_colour_features_tell_apart_classes_that_differ_in_hue_alone(probe):
    images, _ = arrows(20, size=(20, 20))
    labels = np.arange(60) % 2
    tinted = images + np.where(labels[:, None, None, None], [60, 0, 30], [0, 60, 30]).astype(np.uint16)
    data = cvlesson.load(tinted, labels, split="50/0/50", group_by="none")
    assert cvlesson.compare(data, "raw", probe).tables["accuracy"][0][probe] == 1
