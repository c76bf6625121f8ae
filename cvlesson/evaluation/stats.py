"""Scores, paired differences, their 95% intervals, and verdicts.

The two distributions are summed here, since importing SciPy would double the time of a lesson command.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from cvlesson.evaluation.outcome import Outcome, Targets, rare_classes
from cvlesson.utils.arrays import Array

Verdict = Literal["helps", "hurts", "same", "cannot-tell"]

ALPHA = 0.05
_Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Difference(NamedTuple):
    delta: float
    low: float
    high: float
    p: float
    same: bool = False


def mean(values: Iterable[float]) -> float:
    """Exactly the value, where all are equal."""
    listed = list(values)
    return listed[0] if len(set(listed)) == 1 else math.fsum(listed) / len(listed)


def estimate(repeats: Sequence[Outcome]) -> Estimate:
    """The score and its interval, which is no narrower than the images that did not leak allow."""
    if len({outcome.score for outcome in repeats}) > 1:  # repeats that all agree say no more than one
        score, margin, _ = _over_repeats([outcome.score for outcome in repeats], repeats[0].targets.overlap)
        return Estimate(score, max(0.0, score - margin), min(1.0, score + margin))
    outcome = repeats[0]
    whole = _balanced_estimate(outcome) if outcome.targets.balanced else _wilson(outcome)
    if outcome.targets.leaked is None:
        return whole
    clean = outcome.clean
    _, low, high = estimate([clean]) if clean else (0, 0.0, 1.0)
    return Estimate(whole.value, min(low, whole.low), max(high, whole.high))


def beats_chance(repeats: Sequence[Outcome]) -> bool:
    """Whether the score is clearly above what one prediction for every image would get."""
    judged = [outcome.comparable for outcome in repeats]
    return max(estimate(judged).low, estimate(judged[:1]).low) > judged[0].targets.chance


def _wilson(outcome: Outcome) -> Estimate:
    """Wilson's interval, at the effective count of rows where they come in groups."""
    targets, score = outcome.targets, outcome.score
    count = float(len(targets.truth))
    if _is_weighted(targets):
        variance, freedom = _variance(outcome.hits, targets)
        most = 1 / float(np.square(targets.weights).sum())
        fewest = 1 / float(np.square(_by_group(targets.weights, targets)).sum())
        count = min(most, score * (1 - score) / variance) if variance > 1e-20 else fewest
        count *= (_Z / t_quantile(freedom)) ** 2
    if not count > 0:
        return Estimate(score, 0.0, 1.0)
    centre = (score + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    margin = _Z * math.sqrt(score * (1 - score) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Estimate(score, max(0.0, min(score, centre - margin)), min(1.0, max(score, centre + margin)))


def _balanced_estimate(outcome: Outcome) -> Estimate:
    """Wilson's interval at the effective count of rows. A rare class adds its own, as in Zou and Donner's MOVER."""
    truth, score = outcome.targets.truth, outcome.score
    rare = rare_classes(truth)
    common = outcome.take(~np.isin(truth, rare))
    pieces = [(len(np.unique(common.targets.truth)), _wilson(common))]
    for label in rare:
        own = outcome.take(truth == label)
        pieces.append((1, _wilson(own._replace(targets=own.targets._replace(balanced=False)))))
    classes = sum(count for count, _ in pieces)
    below = math.hypot(*(count * (piece.value - piece.low) for count, piece in pieces)) / classes
    above = math.hypot(*(count * (piece.high - piece.value) for count, piece in pieces)) / classes
    return Estimate(score, max(0.0, score - below), min(1.0, score + above))


def difference(repeats: Sequence[Outcome], baselines: Sequence[Outcome]) -> Difference:
    """How far each outcome's score lies above its baseline's, on the rows that the two can be compared on."""
    pairs = [(new.comparable, old.comparable) for new, old in zip(repeats, baselines, strict=True)]
    if all(new.predicted.tobytes() == old.predicted.tobytes() for new, old in pairs):
        return Difference(0.0, 0.0, 0.0, 1.0, same=True)
    first, baseline = pairs[0]
    if first.targets.leaked is not None:  # every image leaked
        return Difference(first.score - baseline.score, -1.0, 1.0, 1.0)
    if len(pairs) == 1:
        return paired(first.hits, baseline.hits, first.targets)
    mean, margin, p = _over_repeats([new.score - old.score for new, old in pairs], first.targets.overlap)
    return Difference(mean, max(-1.0, mean - margin), min(1.0, mean + margin), p)


def paired(hits: Array, baseline_hits: Array, targets: Targets) -> Difference:
    changes = hits.astype(np.int8) - baseline_hits
    delta = targets.mean(changes)
    variance, freedom = _variance(changes, targets)
    sums = _by_group(changes * targets.weights, targets)
    moved = sums[np.abs(sums) > 1e-15]
    # As in Bonett and Price's interval, one typical gain and one typical loss are added, so that few changes
    # cannot pass for certainty.
    typical = np.square(moved if len(moved) else _by_group(targets.weights, targets)).mean()
    error = math.sqrt(variance + 2 * typical)
    if _is_weighted(targets):
        margin = t_quantile(freedom) * error
        p = t_tails(delta / error, freedom)
    else:
        margin = _Z * error
        p = mcnemar(int((changes > 0).sum()), int((changes < 0).sum()))
    return Difference(delta, max(-1.0, delta - margin), min(1.0, delta + margin), p)


def likelihood_gain(outcome: Outcome, baseline: Outcome) -> tuple[float, float]:
    """The gain in mean log-likelihood, which is steadier than a count of right predictions, and its standard error."""
    gains = outcome.log_likelihoods - baseline.log_likelihoods
    return baseline.targets.mean(gains), math.sqrt(_variance(gains, baseline.targets)[0])


def is_worse(outcome: Outcome, other: Outcome, least: float = 0.0, *, by_likelihood: bool = False) -> bool:
    """The one test that choices rest on: lower beyond noise, and by more than the `least` effect that matters.

    The effect is in score, or else in log-likelihood. Either may show that it is beyond noise.
    """
    gain, error = likelihood_gain(outcome, other)
    is_less_likely = -gain > 2 * error
    if by_likelihood or other.score - outcome.score <= least:
        return by_likelihood and is_less_likely and -gain > least
    both_graded = outcome.margins is not None and other.margins is not None
    return (both_graded and is_less_likely) or difference([outcome], [other]).p < 2 * ALPHA  # one-sided


def mcnemar(gains: int, losses: int) -> float:
    """The exact two-sided p-value."""
    count, least = gains + losses, min(gains, losses)
    top = math.lgamma(count + 1) - math.lgamma(least + 1) - math.lgamma(count - least + 1) - count * math.log(2)
    lower = np.arange(least, 0, -1)
    return min(1.0, 2 * math.exp(top) * (1 + float(np.cumprod(lower / (count - lower + 1)).sum())))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def judged(differences: Sequence[Difference]) -> list[tuple[Difference, Verdict]]:
    """Differences that share a table, by Holm's correction. Each interval is widened to agree with its verdict."""
    found = []
    for each, p in zip(differences, holm([each.p for each in differences]), strict=True):
        verdict: Verdict = "same" if each.same else "helps" if each.delta > 0 else "hurts"
        if not each.same and (p >= ALPHA or each.low <= 0 <= each.high):
            each, verdict = each._replace(low=min(each.low, 0.0), high=max(each.high, 0.0)), "cannot-tell"
        found.append((each, verdict))
    return found


def verdicts(differences: Sequence[Difference]) -> list[Verdict]:
    return [verdict for _, verdict in judged(differences)]


def _is_weighted(targets: Targets) -> bool:
    return targets.balanced or (targets.groups is not None and len(set(targets.groups.tolist())) < len(targets.groups))


def _by_group(values: Array, targets: Targets) -> Array:
    return values if targets.groups is None else np.bincount(targets.groups, values)[np.bincount(targets.groups) > 0]


def _variance(values: Array, targets: Targets) -> tuple[float, float]:
    """Of the weighted mean, taking groups as the independent units; and its degrees of freedom."""
    weights = targets.weights
    shares = _by_group(weights, targets)
    if len(shares) < 2:
        return math.inf, 0.0
    # A heavy group pulls the mean toward itself, so its residual is enlarged to match.
    residuals = _by_group(weights * (values - targets.mean(values)), targets)
    variance = float((np.square(residuals) / (1 - shares)).sum())
    return variance, max(1.0, float(np.square(shares).sum() ** 2 / (shares**4).sum()) - 1)


def _over_repeats(values: Sequence[float], overlap: float) -> tuple[float, float, float]:
    """The mean, its margin and its p-value, by Nadeau and Bengio's variance; with no overlap, a plain t interval."""
    mean = math.fsum(values) / len(values)
    error = math.sqrt(float(np.var(values, ddof=1)) * (1 / len(values) + overlap))
    if error < 1e-12:  # repeats that happen to agree show no spread; only a sign test is left
        return mean, 0.0, 1.0 if abs(mean) < 1e-12 else min(1.0, 2.0 ** (1 - len(values)))
    return mean, t_quantile(len(values) - 1) * error, t_tails(mean / error, len(values) - 1)


@lru_cache(maxsize=64)
def _t_table(freedom: float) -> tuple[Array, Array]:
    """Student's two-sided tail at angles θ, where t = √freedom · tan θ and the density is cos θ ^ (freedom − 1)."""
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 4097)
    density = np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)
    return edges, np.append(np.cumsum(density[::-1])[::-1], 0) / density.sum()


def t_quantile(freedom: float) -> float:
    if not freedom:
        return math.inf
    angles, tails = _t_table(freedom)
    return math.sqrt(freedom) * math.tan(np.interp(-ALPHA, -tails, angles))


def t_tails(t: float, freedom: float) -> float:
    return float(np.interp(math.atan(abs(t) / math.sqrt(freedom)), *_t_table(freedom))) if freedom else 1.0
