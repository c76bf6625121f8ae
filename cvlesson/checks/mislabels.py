"""Which labels are wrong?

A probe scores each image out of fold. Its scores give a probability for each true class, and labels are modelled as
true classes passed through a noise matrix. Both are fitted by maximum likelihood, and Bayes' rule does the rest.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.quality import bad_images
from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import TEST, Array, Floats, Indices, Row, floats, table_rows
from cvlesson.utils.ridge import KernelRidge, indicators

# A list has its best F1 when it is cut at half of that F1, which is near 0.8 with a pretrained network.
FLAGGED_CONFIDENCE = 0.4
# A middling probe's own errors can pass for wrong labels. So nothing is flagged unless noise adds this much to the
# log-likelihood (a likelihood-ratio test at about 1%), or the probe's skill is high.
_EVIDENCE, _HIGH_SKILL = 3, 0.8
LEAST_SOURCES = 5  # with fewer in a class, holding one out leaves too little to know the class by
LEAST_SKILL = 1 / 3  # of the way from chance to a perfect balanced accuracy; below it, noise and error look alike
OVERLAP = (1 - LEAST_SKILL) / 2  # the same limit for two classes alone, as the share that is confused
_KERNEL_SCALE, _PENALTY = 0.75, 0.5  # results on photos barely move within a factor of two of these
_EXACT_ROWS, _LANDMARKS = 4096, 1024  # past the first, landmarks take linear time and cost about 0.01 of F1
# Each row of the noise matrix starts from this many images of evenly spread noise, and more for each that the probe
# is likely to get wrong, since its own errors are uneven too. Without those, 6% of clean skin lesions were flagged.
_PRIOR_IMAGES, _PRIOR_PER_ERROR = 100, 8
_PRIOR_WRONG = 3  # of the first 100; with fewer, a lone wrong label is put down to a softer softmax
_FOLDS = 20
_REFITS = 3  # on the corrected labels, so that wrong ones no longer cover for each other
_BATCH_ROWS = 32_768  # judged together, which bounds the memory
_ROUNDS = 40  # of expectation-maximization
_FITTED_CELLS = 1 << 17  # images × classes that the noise model is fitted on


class Mislabels(NamedTuple):
    confidence: Floats  # for each image, the probability that its label is wrong; 0 where it was not judged
    suggested: Indices  # the likeliest class other than its label
    flagged: Array
    judged: Array  # False in a class with too few sources, and everywhere if the probe is too weak
    accuracy: float | None = None  # the probe's balanced accuracy against the labels, if two classes have enough data
    overlaps: Sequence[tuple[int, int, float]] = ()  # pairs of classes, with the share confused; worst first


def mislabels(data: Examination) -> Finding:
    images, found = data.images, data.shared(_by_best_features)
    unclear = [row for row, _ in data.shared(bad_images)]  # a bad image confuses the classifier, and is listed already
    found.confidence[unclear] = found.flagged[unclear] = False
    flagged, names = np.flatnonzero(found.flagged), np.array(images.classes)
    flagged = flagged[np.argsort(-found.confidence[flagged], kind="stable")]
    columns = {
        "id": images.ids,
        "label": names[images.labels],
        "suggested": names[found.suggested],
        "confidence": found.confidence,
    }
    expected, judged = float(found.confidence.sum()), int(found.judged.sum())
    noise: Row = {
        "judged": judged,
        "flagged": len(flagged),
        "expected_wrong": expected if judged else None,
        "probe_score": found.accuracy,
    }
    tables = {
        "mislabelled": table_rows({name: each[flagged] for name, each in columns.items()}),
        "label_noise": [noise],
    }
    gaps = [] if found.judged.all() else ["few" if found.accuracy is None else "classes" if judged else "weak"]
    values = {**noise, "unjudged": names[np.unique(images.labels[~found.judged])].tolist()}
    status = "found" if len(flagged) else "clear" if judged else "not checked"
    rows = dict.fromkeys(flagged.tolist(), "mislabelled")
    return Finding(status, values, rows, tables, gaps, min(0.7, 0.4 + 2 * expected / len(images)))  # type: ignore[arg-type]


def overlaps(data: Examination) -> Finding:
    names, pairs = data.images.classes, data.shared(_by_best_features).overlaps
    table: list[Row] = [{"class": names[a], "other": names[b], "confused": share} for a, b, share in pairs]
    values = {"pairs": [f"{names[a]} from {names[b]}" for a, b, _ in pairs]}
    if pairs and not data.dataset.model:  # what pixel features confuse says little about the classes
        return Finding("not checked", values, tables={"overlaps": table}, gaps=["pixels"])
    return Finding("found", values, tables={"overlaps": table}, severity=0.35) if pairs else Finding("clear")


def _by_best_features(data: Examination) -> Mislabels:
    """A network is blind to some things that pixel features see, such as which way an arrow points."""
    test, seed = data.splits == TEST, data.dataset.seed
    found = find_mislabels(data.images, data.features, test, seed)
    if data.dataset.model and found.accuracy is not None and (found.overlaps or not found.judged.any()):
        other = find_mislabels(data.images, data.pixel_features(), test, seed)
        return other if (other.accuracy or 0) > found.accuracy else found
    return found


def find_mislabels(images: ImageSet, features: Floats, test: Array, seed: int) -> Mislabels:
    """The labels of the rows that `test` marks are judged too, but have no say in the verdict on any other row."""
    others = np.flatnonzero(~test)
    helpers = others[splitting.sample(images.take(others), _EXACT_ROWS, seed)]
    batches = [(rows, rows) for rows in _batches(images, others, seed)]
    batches += [(rows, np.concatenate([rows, helpers])) for rows in _batches(images, np.flatnonzero(test), seed)]
    whole, results = _unjudged(images.labels), []
    for rows, fitted in batches:
        results.append(_judged(images.take(fitted), features[fitted], seed))
        for column in ("confidence", "suggested", "flagged", "judged"):
            getattr(whole, column)[rows] = getattr(results[-1], column)[: len(rows)]
    # Every batch is a fair sample, so one speaks for all.
    first = next((found for found in results if found.judged.any()), results[-1])
    return whole._replace(accuracy=first.accuracy, overlaps=first.overlaps)


def _unjudged(labels: Indices) -> Mislabels:
    return Mislabels(np.zeros(len(labels), np.float32), labels.copy(), *np.zeros((2, len(labels)), bool))


def _batches(images: ImageSet, rows: Indices, seed: int) -> list[Indices]:
    if len(rows) <= _BATCH_ROWS:
        return [rows] if len(rows) else []
    numbers = splitting.folds(images.take(rows), -(-len(rows) // _BATCH_ROWS), seed)
    return [rows[numbers == number] for number in np.unique(numbers)]


def _judged(images: ImageSet, features: Floats, seed: int) -> Mislabels:
    """Overwrites `features`. The images of a group share a fold, so that a duplicate cannot vouch for its twin."""
    labels = images.labels
    present, given = np.unique(labels, return_inverse=True)
    sources = np.bincount(np.unique(images.group_numbers() * len(present) + given) % len(present))
    known = sources >= LEAST_SOURCES
    if known.sum() < 2:
        return _unjudged(labels)
    features -= features.mean(axis=0)
    features *= np.sqrt(_KERNEL_SCALE / np.vecdot(features, features).clip(min=1e-20))[:, None]
    folds = splitting.folds(images, _FOLDS, seed)
    targets = indicators(given, len(present))
    ridge = KernelRidge(features, targets, _PENALTY, exact_rows=_EXACT_ROWS, landmarks=_LANDMARKS)
    predict = partial(ridge.out_of_fold, folds)
    scores = predict(targets)

    recalls = np.bincount(given, scores.argmax(axis=1) == given) / np.bincount(given)
    accuracy, chance = float(recalls[known].mean()), 1 / known.sum()
    skill = (accuracy - chance) / (1 - chance)
    if skill < LEAST_SKILL:
        return _unjudged(labels)._replace(accuracy=accuracy)
    confused = _confusion(scores, targets) * np.outer(known, known)

    posterior, likelihood = _true_classes(scores, given)
    evident = skill > _HIGH_SKILL or likelihood - _true_classes(scores, given, noisy=False)[1] > _EVIDENCE
    for _ in range(_REFITS if evident else 0):
        posterior = _true_classes(predict(posterior), given)[0]
    posterior[(targets > 0) | (confused > OVERLAP)[given]] = 0
    judged = known[given]
    pairs = np.argwhere(np.triu(confused > OVERLAP))
    overlaps = [(int(present[a]), int(present[b]), float(confused[a, b])) for a, b in pairs]
    overlaps.sort(key=lambda overlap: -overlap[2])
    confidence = floats(posterior.sum(axis=1).clip(max=1) * judged)
    flagged = (confidence >= FLAGGED_CONFIDENCE) & evident
    return Mislabels(confidence, present[posterior.argmax(axis=1)], flagged, judged, accuracy, overlaps)


def _confusion(scores: Floats, targets: Floats) -> Array:
    """For each pair of classes, the balanced error of choosing between those two alone."""
    beaten = floats(scores > np.vecdot(scores, targets)[:, None])
    shares = targets.T @ beaten / targets.sum(axis=0)[:, None]
    return (shares + shares.T) / 2


def _true_classes(scores: Floats, labels: Indices, *, noisy: bool = True) -> tuple[Floats, float]:
    """Each image's probability of being of each class, given its scores and label; and the labels' log-likelihood."""
    from scipy.special import softmax

    step = max(1, min(scores.size // _FITTED_CELLS, len(scores) // _EXACT_ROWS))
    sharpness, offsets, noise = _noise_model(scores[::step], labels[::step], noisy)
    predicted = softmax(sharpness * scores + offsets, axis=1)
    likelihood = np.log(np.vecdot(predicted, noise.T[labels])).sum(dtype=float)
    return _posterior(predicted, noise, labels), float(likelihood)


def _noise_model(scores: Floats, labels: Indices, noisy: bool) -> tuple[float, Floats, Floats]:
    """The softmax's scale and offsets, and the probability that each true class (row) gets each label (column)."""
    from scipy.sparse import csr_array
    from scipy.special import softmax

    count, classes = scores.shape
    by_label = csr_array((np.ones(count, np.float32), (labels, np.arange(count))), (classes, count))
    sharpness, offsets, noise = 10.0, np.zeros(classes, np.float32), _even_noise(0.05 if noisy else 0, classes)
    for _ in range(_ROUNDS):
        predicted = softmax(sharpness * scores + offsets, axis=1)
        posterior = _posterior(predicted, noise, labels)
        if noisy:
            counts = (by_label @ posterior).T
            error = 1 - predicted.max(axis=1).mean()
            prior = _PRIOR_IMAGES + _PRIOR_PER_ERROR * error * count / classes
            rate = (count - counts.trace() + _PRIOR_WRONG) / (count + _PRIOR_IMAGES)
            noise = counts + prior * _even_noise(rate, classes)
            noise /= noise.sum(axis=1, keepdims=True)
        offsets += np.log((posterior.sum(axis=0) + 1) / (predicted.sum(axis=0) + 1))
        # One Newton step on the cross-entropy, kept short because separable classes have no finite optimum.
        mean = np.vecdot(predicted, scores)
        slope = (np.vecdot(posterior, scores) - mean).sum()
        curvature = np.vecdot(predicted, np.square(scores - mean[:, None])).sum()
        sharpness += float(np.clip(slope / (curvature + 1e-6), -sharpness / 2, 1))
    return sharpness, offsets, noise


def _posterior(predicted: Floats, noise: Floats, labels: Indices) -> Floats:
    joint = predicted * noise.T[labels]
    return joint / joint.sum(axis=1, keepdims=True)


def _even_noise(rate: float, classes: int) -> Floats:
    rate = max(float(rate), 1e-6)
    return floats(np.where(np.eye(classes, dtype=bool), 1 - rate, rate / (classes - 1)))
