"""Which labels are wrong? The classifier judges each image without having seen its group, or any test label.

A label can be a slip, as likely on one image as on another: a noise model finds how many are, and Bayes' rule which.
Or it can be a guess at an unclear image, or at junk. Those lie together, so they are known by their neighbours' doubt.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.quality import bad_images
from cvlesson.data import splitting
from cvlesson.data.groups import source_labels
from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.resolution import stack_trial
from cvlesson.features.mixture import Views, feature_rows
from cvlesson.ops.classifier import distances
from cvlesson.ops.stack import WEIGHED_ROWS, Stack
from cvlesson.utils.arrays import TRAIN, VALIDATION, Array, Floats, Indices, Row, floats, table_rows
from cvlesson.utils.parallel import gather
from cvlesson.utils.ridge import EXACT_ROWS, ROWS_AT_ONCE, indicators

LEAST_SOURCES = 5  # with fewer in a class, holding one out leaves too little to know the class by
LEAST_SKILL = 1 / 3  # of the way from chance to a perfect balanced accuracy; below it, noise and error look alike
OVERLAP = (1 - LEAST_SKILL) / 2  # the same limit for two classes alone, as the share that is confused
_NEIGHBOURS, _FITS = 10, 3
# A middling classifier's own errors can pass for slips. So there are none unless they add this much to the
# log-likelihood (a likelihood-ratio test at about 1%), or it agrees with this share of the labels.
_EVIDENCE, _HIGH_ACCURACY = 3, 0.9
FLAGGED_CONFIDENCE = 0.4  # a list has its best F1 when it is cut at half of that F1, which is near 0.8
# Both were fitted to the faults that people found in Roman numerals and in CIFAR-10N.
_GUESS_ODDS = 0.9
_USUAL_DOUBT = 0.2  # past this, more doubt is put down to a weaker classifier


class Doubts(NamedTuple):
    confidence: Array  # for each image, the probability that its label is wrong; 0 where it was not judged
    shares: Floats  # its probability of each class, whatever its label
    judged: Array  # False in a class with too few sources, and everywhere if the classifier is too weak
    accuracy: float | None = None  # balanced, against the labels, if two classes have enough sources
    overlaps: Sequence[tuple[int, int, float]] = ()  # pairs of classes, with the share confused; worst first


class _Noise(NamedTuple):
    """True classes follow a softmax of the scores, and `rate` of the labels then slip to any other class."""

    sharpness: float
    offsets: Floats
    rate: float

    def __call__(self, scores: Floats, labels: Indices) -> tuple[Floats, Array, Array]:
        """The probability of each true class, that of the label, and that of a slip given the label."""
        from scipy.special import softmax

        shares = softmax(self.sharpness * scores + self.offsets, axis=1)
        own = shares[np.arange(len(labels)), labels].astype(float)
        slipped = self.rate * (1 - own) / (scores.shape[1] - 1)
        likelihood = (1 - self.rate) * own + slipped
        return shares, likelihood, slipped / likelihood


def mislabels(data: Examination) -> Finding:
    images, found = data.images, data.shared(doubts)
    confidence, names = found.confidence * ~data.reviewed, np.array(images.classes)
    flagged = np.argsort(-confidence, kind="stable")[: (confidence >= FLAGGED_CONFIDENCE).sum()]
    flagged = flagged[~np.isin(flagged, [row for row, _ in data.shared(bad_images)])]  # those are listed already
    columns = {"id": images.ids, "label": names[images.labels], "suggested": names[suggestions(found, images.labels)]}
    judged = int(found.judged.sum())
    noise: Row = {"judged": judged, "flagged": len(flagged)}
    noise |= {"expected_wrong": float(confidence.sum()) if judged else None, "probe_score": found.accuracy}
    table = table_rows({name: each[flagged] for name, each in (columns | {"confidence": confidence}).items()})
    gaps = [] if found.judged.all() else ["few" if found.accuracy is None else "classes" if judged else "weak"]
    values = {**noise, "unjudged": names[np.unique(images.labels[~found.judged])].tolist()}
    rows, tables = dict.fromkeys(flagged.tolist(), "mislabelled"), {"mislabelled": table, "label_noise": [noise]}
    return Finding("found" if rows else "clear" if judged else "not checked", values, rows, tables, gaps)


def suggestions(found: Doubts, labels: Indices) -> Indices:
    """The likeliest class other than the label."""
    return np.where(indicators(labels, found.shares.shape[1]), -1, found.shares).argmax(axis=1)


def overlaps(data: Examination) -> Finding:
    names, pairs = data.images.classes, data.shared(doubts).overlaps
    table: list[Row] = [{"class": names[a], "other": names[b], "confused": share} for a, b, share in pairs]
    values = {"pairs": [f"{names[a]} from {names[b]}" for a, b, _ in pairs]}
    if pairs and not data.dataset.model:  # what pixel features confuse says little about the classes
        return Finding("not checked", values, tables={"overlaps": table}, gaps=["pixels"])
    return Finding("found", values, tables={"overlaps": table}, severity=0.35) if pairs else Finding("clear")


def doubts(data: Examination) -> Doubts:
    dataset, images, classes = data.dataset, data.images, len(data.images.classes)
    unjudged = Doubts(np.zeros(len(images)), indicators(images.labels, classes), np.zeros(len(images), bool))
    pool = dataset.split.part(TRAIN, VALIDATION)
    sources = source_labels(pool.group_numbers(), pool.labels)
    known = np.bincount(sources, minlength=classes) >= LEAST_SOURCES
    if known.sum() < 2:
        return unjudged
    trial, in_pool = stack_trial(dataset.resolution[0] if dataset.model else 0), images.is_in(pool)
    if len(pool) <= EXACT_ROWS:
        confidence, shares = _judged(dataset.whole_evaluator.fitter, trial, images, known)
    else:  # a sample of each half judges the other, in linear time
        confidence, shares, halves = np.zeros(len(images)), unjudged.shares.copy(), np.zeros(len(images), int)
        halves[in_pool] = splitting.folds(images.take(in_pool), 2, dataset.seed)
        for half in (0, 1):
            own, others = halves == half, images.take(in_pool & (halves != half))
            sample = others.take(splitting.sample(others, WEIGHED_ROWS, dataset.seed))
            fitter = Fitter(sample, dataset.seed, dataset.balanced, dataset.model)
            confidence[own], shares[own] = _judged(fitter, trial, images.take(own), known)

    held, labels = shares[in_pool], images.labels[in_pool]
    counts = np.bincount(labels, minlength=classes).clip(1)
    # Over the size of its class, so that a small class is not always outvoted.
    held, truth, chance = held / floats(counts), indicators(labels, classes), 1 / known.sum()
    accuracy = float((np.bincount(labels, held.argmax(axis=1) == labels, classes) / counts)[known].mean())
    luck = 3 * np.sqrt(chance * (1 - chance) / len(sources))  # the views' weights were fitted to these very labels
    if accuracy - chance < max(LEAST_SKILL * (1 - chance), luck):
        return unjudged._replace(accuracy=accuracy)
    beaten = truth.T @ floats(held > np.vecdot(held, truth)[:, None]) / counts[:, None]
    confused = np.triu(beaten + beaten.T) / 2 * np.outer(known, known)  # the error between two classes alone
    pairs = [(a, b, float(confused[a, b])) for a, b in np.argwhere(confused > OVERLAP).tolist()]
    judged = known[images.labels]
    is_mix_up = (confused + confused.T > OVERLAP)[images.labels, shares.argmax(axis=1)]
    confidence[is_mix_up] = np.minimum(confidence[is_mix_up], OVERLAP)  # in the queue, but never flagged
    return Doubts(confidence * judged, shares, judged, accuracy, sorted(pairs, key=lambda pair: -pair[2]))


def _judged(fitter: Fitter, trial: Trial, images: ImageSet, known: Array) -> tuple[Array, Floats]:
    """Each image's probability of a wrong label, and of each class. Those that were trained on are held out."""
    stack, examples, train = fitter.learned(trial), fitter.examples(trial)[0], fitter.train
    assert isinstance(stack, Stack)
    views, sample = examples.values.only(stack.weights), splitting.sample(train, WEIGHED_ROWS, fitter.seed)
    sample = sample[known[train.labels[sample]]]
    corrected = train.labels
    for _ in range(_FITS):  # once corrected, slips no longer cover for each other
        examples = examples._replace(labels=corrected)
        held = stack.out_of_fold(examples, train.group_numbers())[0]
        noise = _fitted_noise(held[sample], train.labels[sample])
        shares, _, slips = noise(held, train.labels)
        corrected = np.where((slips > 1 / 2) & known[train.labels], shares.argmax(axis=1), train.labels)
        if (corrected != examples.labels).sum() <= (examples.labels != train.labels).sum() / 10:
            break
    stack = stack if examples.labels is train.labels else stack.fitted_on(examples)
    unexplained = ((1 - shares[np.arange(len(train)), train.labels]) * (1 - slips))[sample]
    references, usual, count = feature_rows(views, sample), unexplained.mean(), min(_NEIGHBOURS, len(sample) - 1)
    prior = _GUESS_ODDS * (1 - 1 / known.sum()) / max(1, usual / _USUAL_DOUBT)  # a guess is sometimes right
    places = dict(zip(train.indices.tolist(), range(len(train)), strict=True))

    def judged(rows: slice) -> Floats:
        chunk = images.take(rows)
        features = dict(Views(views.mixture, chunk))
        place = np.array([places.get(index, -1) for index in chunk.indices.tolist()])
        scores = held[place] if place.min() >= 0 else np.where(place[:, None] < 0, stack(features), held[place])
        shares, _, slips = noise(scores, chunk.labels)
        apart = distances(features, references, stack.weights)
        apart[_sources(chunk)[:, None] == _sources(train)[sample]] = np.inf
        nearby = unexplained[np.argpartition(apart, count)[:, :count]].mean(axis=1) + usual / 2
        doubt = (1 - shares[np.arange(len(chunk)), chunk.labels]).clip(0, 1 - 1e-6)
        odds = prior * nearby * np.sqrt(doubt / (1 - doubt))
        return floats(np.column_stack([slips + (1 - slips) * odds / (1 + odds), shares]))

    found = gather(judged, len(images), ROWS_AT_ONCE)
    return found[:, 0].astype(float), found[:, 1:]


def _sources(images: ImageSet) -> Indices:
    return images.indices if images.groups is None else images.groups


def _fitted_noise(scores: Floats, labels: Indices) -> _Noise:
    """By maximum likelihood, held near the classifier's own probabilities."""
    from scipy.optimize import minimize

    wide, truth = scores.astype(float), indicators(labels, scores.shape[1])

    def noise(values: Array) -> _Noise:
        return _Noise(float(np.exp(values[0])), values[2:], float(np.exp(values[1])))

    def loss(values: Array) -> tuple[float, Array]:
        model = noise(values)
        shares, likelihood, slips = model(wide, labels)
        channel = np.where(truth, 1 - model.rate, model.rate / (truth.shape[1] - 1))
        errors, drift = shares * (1 - channel / likelihood[:, None]), np.delete(values, 1)
        of_rate = (model.rate * len(labels) - slips.sum()) / (1 - model.rate)
        slope = [model.sharpness * np.vdot(errors, wide) + values[0], of_rate, *(errors.sum(axis=0) + values[2:])]
        return drift @ drift / 2 - np.log(likelihood).sum(), np.array(slope)

    start, free = np.r_[0, -3, np.zeros(truth.shape[1])], [(None, None)] * truth.shape[1]
    clean, noisy = (minimize(loss, start, jac=True, bounds=[(-3, 3), (-12, top), *free]) for top in (-12, np.log(0.45)))
    is_evident = clean.fun - noisy.fun > _EVIDENCE or (scores.argmax(axis=1) == labels).mean() > _HIGH_ACCURACY
    best = noise(noisy.x if is_evident else clean.x)
    return best._replace(offsets=floats(best.offsets))
