"""The one ridge regression, against scikit-learn."""

import numpy as np
import pytest
from faults import clusters
from scipy.spatial.distance import pdist
from sklearn import kernel_ridge
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from cvlesson.utils.ridge import KernelRidge, dot, indicators, precomputed, rbf, unit_spread

PENALTY, LANDMARKS, ROWS = 0.5, 30, 150
EXACT = kernel_ridge.KernelRidge(PENALTY, kernel="rbf", gamma=1)
FOLDS = {
    "five folds": np.arange(ROWS) % 5,
    "one row each": np.arange(ROWS),
    # Unsorted, of many sizes, and one with more rows than there are landmarks or features.
    "uneven groups": np.random.default_rng(0).permutation(np.r_[[99] * 50, np.sqrt(np.arange(ROWS - 50)).astype(int)]),
}
in_folds = pytest.mark.parametrize("folds", FOLDS.values(), ids=FOLDS)
weighted = pytest.mark.parametrize(
    "weights", [np.ones(ROWS, np.float32), np.geomspace(0.2, 5, ROWS, dtype=np.float32)], ids=["even", "weighted"]
)


@pytest.fixture
def landmarks(monkeypatch):
    monkeypatch.setattr("cvlesson.utils.ridge.EXACT_ROWS", 0)
    monkeypatch.setattr("cvlesson.utils.ridge.LANDMARKS", LANDMARKS)


def problem(width=8):
    """Training rows, their targets, and rows to predict."""
    features, labels = clusters([ROWS // 3 * 2] * 3, spread=1.0, width=width)
    features = unit_spread(features)(features)
    return features[::2], indicators(labels[::2], 3), features[1::2]


def refitted(model, values, targets, folds, weights):
    split, params = LeaveOneGroupOut(), {"sample_weight": weights}
    return cross_val_predict(model, values.astype(float), targets, groups=folds, cv=split, params=params)


def nystroem(ridge):
    """Scikit-learn's map for the same landmarks."""
    return Nystroem(gamma=1, n_components=LANDMARKS).fit(ridge.fitted().centres.astype(float)).transform


def test_the_kernel_is_rbf_with_the_mean_squared_distance_as_its_width():
    features = clusters([100, 100])[0] * 37 + 500
    scaled = unit_spread(features)(features)
    width = pdist(features, "sqeuclidean").mean() * 199 / 200
    np.testing.assert_allclose(rbf(scaled, scaled), rbf_kernel(features.astype(float), gamma=1 / width), atol=1e-5)


@weighted
def test_an_exact_fit_is_kernel_ridge(weights):
    values, targets, queries = problem()
    found = KernelRidge(values, targets, PENALTY, weights=weights).fitted()(queries)
    np.testing.assert_allclose(found, EXACT.fit(values.astype(float), targets, weights).predict(queries), atol=1e-4)


@weighted
@in_folds
def test_exact_out_of_fold_scores_are_those_of_leaving_each_group_out(folds, weights):
    values, targets, _ = problem()
    expected = refitted(EXACT, values, targets, folds, weights)
    for given, kernel in ((values, rbf), (rbf(values, values), precomputed)):
        ridge = KernelRidge(given, targets, PENALTY, weights=weights, kernel=kernel)
        np.testing.assert_allclose(ridge.out_of_fold(folds), expected, atol=1e-4)


@weighted
def test_a_fit_on_landmarks_is_ridge_on_nystroem_features(weights, landmarks):
    values, targets, queries = problem()
    ridge = KernelRidge(values, targets, PENALTY, weights=weights)
    mapped = nystroem(ridge)
    expected = Ridge(PENALTY).fit(mapped(values), targets, weights).predict(mapped(queries))
    np.testing.assert_allclose(ridge.fitted()(queries), expected, atol=5e-3)


@weighted
@in_folds
def test_out_of_fold_scores_on_landmarks_are_those_of_leaving_each_group_out(folds, weights, landmarks):
    values, targets, _ = problem()
    ridge = KernelRidge(values, targets, PENALTY, weights=weights)
    expected = refitted(Ridge(PENALTY), nystroem(ridge)(values), targets, folds, weights)
    np.testing.assert_allclose(ridge.out_of_fold(folds), expected, atol=5e-3)


@weighted
@pytest.mark.parametrize("width", [8, 400], ids=["primal", "dual"])
def test_the_linear_kernel_is_ridge_regression_whole_and_out_of_fold(width, weights):
    (values, targets, queries), folds = problem(width), FOLDS["uneven groups"]
    ridge = KernelRidge(values, targets, PENALTY, weights=weights, kernel=dot, constant=30)
    expected = Ridge(PENALTY).fit(values.astype(float), targets, weights).predict(queries)
    np.testing.assert_allclose(ridge.fitted()(queries), expected, atol=1e-4)
    expected = refitted(Ridge(PENALTY), values, targets, folds, weights)
    np.testing.assert_allclose(ridge.out_of_fold(folds), expected, atol=1e-4)


@weighted
def test_the_coefficients_without_a_fold_are_those_of_refitting(weights):
    (values, targets, _), folds = problem(), FOLDS["five folds"]
    found = KernelRidge(values, targets, PENALTY, weights=weights).coefficients_without(folds)
    for number, coefficients in enumerate(found):
        kept = folds != number
        expected = EXACT.fit(values[kept].astype(float), targets[kept], weights[kept]).dual_coef_
        np.testing.assert_allclose(coefficients[kept], expected, atol=1e-3)
        np.testing.assert_allclose(coefficients[~kept], 0, atol=1e-3)


@pytest.mark.parametrize("exact_rows", [ROWS, 0], ids=["exact", "landmarks"])
def test_duplicates_and_a_tiny_penalty_still_give_scores(exact_rows, landmarks, monkeypatch):
    monkeypatch.setattr("cvlesson.utils.ridge.EXACT_ROWS", exact_rows)
    values, targets = (part[::15].repeat(15, axis=0) for part in problem()[:2])
    ridge = KernelRidge(values, targets, 1e-6)
    for scores in (ridge.fitted()(values), ridge.out_of_fold(FOLDS["five folds"])):
        assert np.array_equal(scores.argmax(axis=1), targets.argmax(axis=1))
