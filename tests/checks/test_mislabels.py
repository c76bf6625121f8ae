"""Wrong labels, as `show` lists them."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

DIGITS = load_digits()
IMAGES, TRUE = (DIGITS.images * 15).astype(np.uint8), DIGITS.target


@pytest.fixture
def judge(cli):
    def tables(images, labels, options="--group-by none", **arrays):
        np.savez("set.npz", images=images, labels=labels, **arrays)
        return cli.tables("show --data set.npz", options)

    return tables


def flagged(tables):
    return {int(row["id"]): row for row in tables["mislabelled"]}


def f1(tables, is_wrong):
    found, wrong = flagged(tables).keys(), set(np.flatnonzero(is_wrong).tolist())
    return 2 * len(found & wrong) / (len(found) + len(wrong))


def spoiled(labels, share, seed=0):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    return np.where(rng.random(len(labels)) < share, (labels + rng.integers(1, classes, len(labels))) % classes, labels)


def grainy(images, deviation, seed=0):
    return (images + np.random.default_rng(seed).normal(0, deviation, images.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("share", [0.03, 0.25])
def test_wrong_labels_are_found_corrected_and_counted(judge, share):
    given = spoiled(TRUE, share)
    tables, wrong = judge(IMAGES, given), given != TRUE
    assert f1(tables, wrong) > 0.92
    assert np.mean([row["suggested"] == str(TRUE[n]) for n, row in flagged(tables).items() if wrong[n]]) > 0.95
    assert tables["label_noise"][0]["expected_wrong"] == pytest.approx(wrong.sum(), rel=0.1)


def test_mistakes_that_all_go_one_way_are_found(judge):
    given = np.where((TRUE == 3) & (np.arange(len(TRUE)) % 4 == 0), 8, TRUE)
    tables, wrong = judge(IMAGES, given), given != TRUE
    assert f1(tables, wrong) > 0.7
    assert wrong[[int(row["id"]) for row in tables["review"][: wrong.sum()]]].mean() > 0.7


def test_confidence_is_the_share_that_is_wrong_where_the_classifier_errs_too(judge):
    given = spoiled(TRUE, 0.15)
    tables, wrong = judge(grainy(IMAGES, 75), given), given != TRUE
    assert tables["label_noise"][0]["probe_score"] < 0.8
    rows, confidence = list(flagged(tables)), np.array([row["confidence"] for row in tables["mislabelled"]])
    assert wrong[rows][confidence >= 0.8].mean() == pytest.approx(confidence[confidence >= 0.8].mean(), abs=0.1)
    assert tables["faults"][0]["low"] <= wrong.sum() <= tables["faults"][0]["high"]


def test_copies_of_a_mislabelled_image_do_not_vouch_for_each_other(judge):
    images, labels = np.vstack([IMAGES[:400], IMAGES[:1].repeat(15, axis=0)]), np.r_[1, TRUE[1:400], [1] * 15]
    assert flagged(judge(images, labels, "")).keys() >= {0, *range(400, 415)}


def test_classes_that_overlap_are_named_and_only_their_true_strangers_flagged(judge):
    images, labels = IMAGES[TRUE < 4], TRUE[TRUE < 4]
    stranger = np.flatnonzero(labels == 2)[-1]
    labels[np.flatnonzero(labels == 0)[::2]] = labels[stranger] = 4
    tables = judge(images, labels)
    assert [(row["class"], row["other"]) for row in tables["overlaps"]] == [("0", "4")]
    assert list(flagged(tables)) == [stranger]


def test_a_weak_classifier_flags_nothing(judge):
    tables = judge(IMAGES[:450], np.random.default_rng(0).integers(0, 3, 450))
    (noise,) = tables["label_noise"]
    assert noise["probe_score"] < 0.5
    assert (noise["judged"], tables["mislabelled"]) == (0, [])


def test_a_rare_class_is_not_taken_for_wrong_labels(judge):
    rows = np.concatenate([np.flatnonzero(label == TRUE)[:count] for label, count in enumerate([100, 100, 1, 3, 8])])
    tables = judge(IMAGES[rows], TRUE[rows])
    assert (tables["label_noise"][0]["judged"], tables["mislabelled"]) == (208, [])


def test_test_labels_have_no_say_on_training_images_and_are_judged_too(judge):
    images, true, test = IMAGES[:900], TRUE[:900], np.arange(900) >= 600
    given, parts = spoiled(true, 0.1), np.where(test, "test", "train")
    found = flagged(judge(images, given, parts=parts))
    scrambled = flagged(judge(images, np.where(test, spoiled(true, 0.9, seed=1), given), parts=parts))
    assert [row for n, row in found.items() if not test[n]] == [row for n, row in scrambled.items() if not test[n]]
    assert f1({"mislabelled": [row for n, row in found.items() if test[n]]}, (given != true) & test) > 0.9


def test_a_large_set_is_judged_as_well(judge):
    images, true = grainy(np.tile(IMAGES, (6, 1, 1)), 12), np.tile(TRUE, 6)
    given = spoiled(true, 0.1)
    assert f1(judge(images, given), given != true) > 0.92


@pytest.mark.parametrize("seed", range(8))
def test_a_middling_classifiers_own_errors_are_not_taken_for_wrong_labels(judge, seed):
    rows = np.flatnonzero(np.isin(TRUE, (3, 8)))[:120]
    tables = judge(grainy(IMAGES[rows], 150, seed), TRUE[rows])
    assert tables["label_noise"][0]["probe_score"] < 0.9
    assert tables["mislabelled"] == []


def test_the_queue_ranks_every_kind_of_fault_and_its_range_holds_their_count(judge):
    images, given = np.vstack([IMAGES[:900], IMAGES[:1]]), np.r_[spoiled(TRUE[:900], 0.1), 7]
    images[1] = 0
    is_fault = (given != np.r_[TRUE[:900], 0]) | (np.arange(901) == 1)
    tables = judge(images, given, "")
    queue, (count,) = tables["review"], tables["faults"]
    assert [row["confidence"] for row in queue] == sorted((row["confidence"] for row in queue), reverse=True)
    reasons = {int(row["id"]): row["reason"] for row in queue}
    assert (reasons[1], reasons[900]) == ("blank", "conflicting-label")
    assert is_fault[list(reasons)[: is_fault.sum()]].mean() > 0.9
    assert count["low"] <= is_fault.sum() <= count["high"] <= 3 * count["low"]
    assert count["expected"] == pytest.approx(sum(row["confidence"] for row in queue), rel=1e-3)


def test_wrong_test_labels_are_told_as_a_cost_to_the_score(judge):
    test = np.arange(900) >= 500
    given = np.where(test, spoiled(TRUE[:900], 0.2), spoiled(TRUE[:900], 0.05))
    (count,) = judge(IMAGES[:900], given, parts=np.where(test, "test", "train"))["faults"]
    assert count["test_cost"] == pytest.approx((given != TRUE[:900])[test].mean(), abs=0.04)


def test_the_gate_fails_until_each_flagged_image_has_a_decision(cli, judge):
    flagged_ids = [row["id"] for row in judge(IMAGES[:500], spoiled(TRUE[:500], 0.05))["mislabelled"]]
    command = "show --data set.npz --group-by none --fail-on unreviewed"
    cli(command, status=1)
    Path("decisions.csv").write_text("path,reviewed\n" + "".join(f"{name},yes\n" for name in flagged_ids))
    assert not {row["id"] for row in cli.tables(command, "--decisions decisions.csv")["review"]} & set(flagged_ids)
