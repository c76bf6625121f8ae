import numpy as np
import pytest
from faults import clusters, image_set
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from cvlesson.checks import mislabels
from cvlesson.utils import ridge


def judge(features, labels, test=None, **known):
    test = np.zeros(len(labels), bool) if test is None else test
    return mislabels.find_mislabels(image_set(labels, **known), features, test, 0)


def spoiled(labels, share, seed=0):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    return np.where(rng.random(len(labels)) < share, (labels + rng.integers(1, classes, len(labels))) % classes, labels)


@pytest.fixture(scope="module")
def handwriting():
    found = load_digits()
    return found.data.astype(np.float32), found.target


@pytest.mark.parametrize("share", [0.03, 0.25])
def test_wrong_labels_are_found_corrected_and_counted(handwriting, share):
    features, true = handwriting
    given = spoiled(true, share)
    found, wrong = judge(features, given), given != true
    assert f1_score(wrong, found.flagged) > 0.92
    assert (found.suggested == true)[wrong].mean() > 0.95
    assert found.confidence.sum() == pytest.approx(wrong.sum(), rel=0.1)


def test_mistakes_that_all_go_one_way_are_found(handwriting):
    features, true = handwriting
    given = np.where((true == 3) & (np.arange(len(true)) % 4 == 0), 8, true)
    assert f1_score(given != true, judge(features, given).flagged) > 0.85


def test_confidence_is_the_share_that_is_wrong_where_the_probe_errs_too():
    features, true = clusters([500] * 5, spread=2.2)
    given = spoiled(true, 0.15)
    confidence = judge(features, given).confidence
    for low, high in ((0, 0.1), (0.1, 0.8), (0.8, 1.01)):
        rows = (low <= confidence) & (confidence < high)
        assert (given != true)[rows].mean() == pytest.approx(confidence[rows].mean(), abs=0.1)


def test_copies_of_a_mislabelled_image_do_not_vouch_for_each_other():
    features, labels = clusters([60] * 3, spread=1.0)
    features = np.vstack([features, features[:1].repeat(7, axis=0)])
    labels = np.r_[1, labels[1:], [1] * 7]
    copies = np.r_[0, 180:187]
    assert judge(features, labels, groups=np.r_[0:180, [0] * 7]).flagged[copies].all()
    assert not judge(features, labels).flagged[copies].any()


def test_classes_that_overlap_are_named_and_only_their_true_strangers_flagged():
    features, labels = clusters([200, 100, 100, 100])
    labels[:100] = 4
    labels[-1] = 4
    found = judge(features, labels)
    assert [pair[:2] for pair in found.overlaps] == [(0, 4)]
    assert np.flatnonzero(found.flagged).tolist() == [499]


def test_a_weak_probe_flags_nothing():
    features, labels = clusters([150] * 3, spread=20)
    found = judge(features, labels)
    assert found.accuracy < 0.5
    assert not found.judged.any() and not found.flagged.any()


def test_a_rare_class_is_not_taken_for_wrong_labels():
    features, labels = clusters([100, 100, 1, 3, 6])
    found = judge(features, labels)
    assert not found.flagged.any()
    assert np.unique(labels[~found.judged]).tolist() == [2, 3]


def test_test_labels_have_no_say_on_training_images_and_are_judged_too(handwriting):
    features, true = (column[:900] for column in handwriting)
    test, given = np.arange(900) >= 600, spoiled(true, 0.1)
    found = judge(features, given, test)
    scrambled = judge(features, np.where(test, spoiled(true, 0.9, seed=1), given), test)
    assert np.array_equal(found.confidence[~test], scrambled.confidence[~test])
    assert f1_score((given != true)[test], found.flagged[test]) > 0.9


def test_large_sets_are_judged_as_well_in_batches_and_by_landmarks(handwriting, monkeypatch):
    for name, value in (("_BATCH_ROWS", 1000), ("_EXACT_ROWS", 500), ("_LANDMARKS", 256)):
        monkeypatch.setattr(mislabels, name, value)
    features, true = handwriting
    given = spoiled(true, 0.1)
    assert f1_score(given != true, judge(features, given).flagged) > 0.92


@pytest.mark.parametrize(("exact_rows", "tolerance"), [(300, 1e-3), (100, 0.05)])
def test_out_of_fold_predictions_are_those_of_refitting_for_each_fold(exact_rows, tolerance):
    features, labels = clusters([100] * 3, width=6)
    features, folds = ridge.unit_spread(features)(features), np.arange(300) % 5
    targets, weights = ridge.indicators(labels, 3), np.linspace(0.5, 2, 300, dtype=np.float32)
    predict = ridge.out_of_fold_predictor(features, folds, weights, 0.5, exact_rows=exact_rows, landmarks=290)
    oracle, split = KernelRidge(0.5, kernel="rbf", gamma=1), PredefinedSplit(folds)
    expected = cross_val_predict(oracle, features, targets, cv=split, params={"sample_weight": weights})
    assert np.abs(predict(targets) - expected).mean() < tolerance


def test_a_middling_probes_own_errors_are_not_taken_for_wrong_labels():
    for seed in range(8):
        features, labels = clusters([60, 60], spread=4, seed=seed)
        assert not judge(features, labels).flagged.any()
