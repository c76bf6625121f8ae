import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from cvlesson.evaluation import stats
from cvlesson.evaluation.outcome import Outcome, Targets


def outcome(hits, key):
    return Outcome(key, np.where(hits, key.truth, key.truth + 1))


@pytest.mark.parametrize(("gains", "losses"), [(0, 0), (0, 7), (12, 3), (40, 40), (300, 371), (50_000, 49_000)])
def test_mcnemar_is_exact(gains, losses):
    assert stats.mcnemar(gains, losses) == pytest.approx(mcnemar([[5, gains], [losses, 5]]).pvalue, rel=1e-6)


@pytest.mark.parametrize("freedom", [1, 1.4, 2, 9.5, 79, 999, 1e6])
def test_students_distribution_is_scipys(freedom):
    assert stats.t_quantile(freedom) == pytest.approx(scipy.stats.t.isf(0.025, freedom), rel=1e-4)
    for t in (0, 1, -2.5, 4):
        assert stats.t_tails(t, freedom) == pytest.approx(2 * scipy.stats.t.sf(abs(t), freedom), rel=1e-3)


def test_holm_is_statsmodels():
    p = np.random.default_rng(0).random(12) ** 4
    assert stats.holm(p.tolist()) == pytest.approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize("right", [0, 1, 148, 160])
def test_a_score_has_wilsons_interval(right):
    found = stats.estimate([outcome(np.arange(160) < right, Targets(np.zeros(160, int)))])
    assert found == pytest.approx((right / 160, *proportion_confint(right, 160, method="wilson")), abs=1e-12)


def test_repeats_that_agree_do_not_claim_certainty():
    perfect = outcome(np.ones(50, bool), Targets(np.zeros(50, int)))
    assert stats.estimate([perfect, perfect]).low < 0.95


def test_the_balanced_score_is_scikit_learns():
    truth, predicted = np.random.default_rng(0).choice(4, (2, 300), p=[0.7, 0.2, 0.07, 0.03])
    assert Outcome(Targets(truth, balanced=True), predicted).score == pytest.approx(
        balanced_accuracy_score(truth, predicted)
    )


def test_the_error_by_group_is_the_cluster_robust_one():
    rng, groups = np.random.default_rng(0), np.arange(300) // 6
    margins, targets = rng.normal(0, 1, (2, 50))[:, groups] + rng.normal(0, 1, (2, 300)), Targets(groups * 0, groups)
    new, old = (outcome(each > 0, targets)._replace(margins=each) for each in margins)
    gains = new.log_likelihoods - old.log_likelihoods
    robust = sm.OLS(gains, np.ones(300)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert stats.likelihood_gain(new, old) == pytest.approx((robust.params[0], robust.bse[0]))


@pytest.mark.parametrize(
    ("errors", "least", "expected"), [(0, 0, False), (3, 0, False), (20, 0, True), (20, 0.01, True), (20, 0.03, False)]
)
def test_worse_means_beyond_noise_and_by_more_than_the_least_effect(errors, least, expected):
    targets = Targets(np.zeros(1000, int))
    flawed, perfect = outcome(np.arange(1000) >= errors, targets), outcome(np.ones(1000, bool), targets)
    assert stats.is_worse(flawed, perfect, least) == expected
    assert not stats.is_worse(perfect, flawed, least)


@pytest.mark.parametrize("overlap", [0, 1 / 3])
def test_repeats_use_a_t_interval_widened_by_their_overlap(overlap):
    key = Targets(np.zeros(100, int), overlap=overlap)
    hits = np.random.default_rng(0).random((2, 10, 100)) < [[[0.8]], [[0.7]]]
    found = stats.difference(*([outcome(row, key) for row in side] for side in hits))
    test = scipy.stats.ttest_rel(*hits.mean(axis=2))
    low, high = test.confidence_interval()
    widening = (1 + 10 * overlap) ** 0.5
    assert found.high - found.low == pytest.approx((high - low) * widening, rel=1e-4)
    assert found.p == pytest.approx(2 * scipy.stats.t.sf(abs(test.statistic) / widening, 9), rel=1e-3)


def simulated(rng, sizes, balanced, gain):
    """Two classifiers whose luck is shared within a group; the second is better by `gain`."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    truth = (np.arange(len(sizes)) % 6 == 0).astype(int)[groups]
    luck = np.where(
        rng.random((3, len(groups))) < 0.8, rng.random((3, len(sizes)))[:, groups], rng.random((3, len(groups)))
    )
    first, second = np.where(luck[0] < 0.5, luck[1], luck[2]) < 0.75, luck[1] < 0.75 + gain
    key = Targets(truth, groups if max(sizes) > 1 else None, balanced)
    return outcome(first, key), outcome(second, key)


DESIGNS = {
    "40 images": ([1] * 40, False),
    "400 images": ([1] * 400, False),
    "balanced": ([1] * 200, True),
    "15 groups": ([8] * 15, False),
    "uneven groups": ([1] * 40 + [3] * 10 + [10, 20, 40], False),
    "balanced groups": ([5] * 60, True),
}


@pytest.mark.parametrize(("sizes", "balanced"), DESIGNS.values(), ids=DESIGNS)
def test_noise_is_rarely_called_a_result_and_intervals_cover_the_truth(sizes, balanced):
    rng, alarms, covered, scores_covered = np.random.default_rng(0), 0, 0, 0
    for _ in range(1000):
        first, second = simulated(rng, sizes, balanced, 0)
        alarms += stats.verdicts([stats.difference([second], [first])])[0] in ("helps", "hurts")
        first, second = simulated(rng, sizes, balanced, 0.1)
        found, score = stats.difference([second], [first]), stats.estimate([first])
        covered += found.low <= 0.1 <= found.high
        scores_covered += score.low <= 0.75 <= score.high
    print(f"false verdicts {alarms}, differences covered {covered}, scores covered {scores_covered}")
    assert alarms <= 70
    assert min(covered, scores_covered) >= 930


def test_a_real_difference_is_found_and_one_group_tells_nothing():
    first, second = simulated(np.random.default_rng(0), [1] * 600, False, 0.15)
    assert stats.verdicts([stats.difference([second], [first]), stats.difference([first], [second])]) == [
        "helps",
        "hurts",
    ]
    key = first.targets._replace(groups=np.zeros(600, int))
    assert stats.verdicts([stats.difference([second._replace(targets=key)], [first._replace(targets=key)])]) == [
        "cannot-tell"
    ]
    assert stats.estimate([first._replace(targets=key)])[1:] == (0, 1)


def test_an_interval_is_no_narrower_than_the_images_that_did_not_leak_allow():
    leaked = np.arange(60) > 0
    found = stats.estimate([outcome(np.ones(60, bool), Targets(np.zeros(60, int), leaked=leaked))])
    assert (found.value, found.low) == pytest.approx((1, proportion_confint(1, 1, method="wilson")[0]))
    everything = Targets(np.zeros(60, int), leaked=np.ones(60, bool))
    assert stats.estimate([outcome(np.ones(60, bool), everything)])[1:] == (0, 1)


def test_leaked_images_make_no_difference_clear():
    targets = Targets(np.zeros(200, int), leaked=np.arange(200) >= 10)
    recalls_the_leak, does_not = outcome(np.ones(200, bool), targets), outcome(np.arange(200) < 9, targets)
    assert stats.verdicts([stats.difference([recalls_the_leak], [does_not])]) == ["cannot-tell"]


def test_a_rare_class_widens_the_score_by_its_share_and_blinds_no_comparison():
    targets = Targets(np.repeat([0, 1, 2], [40, 40, 1]), balanced=True)
    good, poor = outcome(np.ones(81, bool), targets), outcome(np.arange(81) % 2 == 0, targets)
    assert 0.7 < stats.estimate([good]).low < 0.75  # one image leaves a third of the score open
    assert stats.verdicts([stats.difference([poor], [good])]) == ["hurts"]


def test_chance_is_beaten_only_by_a_probe_that_learned():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [150, 50])
    assert not stats.beats_chance([Outcome(Targets(truth), np.zeros(200, int))])
    assert stats.beats_chance([outcome(rng.random(200) < 0.9, Targets(truth))])
    guesses = [Outcome(Targets(truth, balanced=True), rng.integers(0, 2, 200)) for _ in range(400)]
    assert sum(stats.beats_chance([guess]) for guess in guesses) <= 20


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), min_size=1, max_size=12))
def test_no_interval_contradicts_its_verdict(changes):
    targets, rows = Targets(np.zeros(100, int)), np.arange(100)
    differences = [
        stats.difference([outcome((rows < gains) | (rows >= 50 + losses), targets)], [outcome(rows >= 50, targets)])
        for gains, losses in changes
    ]
    for found, verdict in stats.judged(differences):
        assert (found.low <= 0 <= found.high) == (verdict in ("same", "cannot-tell"))
