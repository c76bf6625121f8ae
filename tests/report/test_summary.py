import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from cvlesson.studies.dataset import Findings
from cvlesson.studies.preparation import NO_NETWORK
from samples import arrows, write_leaky
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import NearestCentroid

from cvlesson import api
from cvlesson.render.blocks import Chart, Problem, Section
from cvlesson.report.compose import compose
from cvlesson.utils.errors import Note

QUICK = "--repr raw --probe mean --group-by none"


def said(summary, opening):
    (sentence,) = (sentence for sentence in summary if sentence.startswith(opening))
    return sentence


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
@pytest.mark.parametrize(
    ("metric", "name", "scorer"),
    [
        ("accuracy", "Accuracy", metrics.accuracy_score),
        ("balanced", "Balanced accuracy", metrics.balanced_accuracy_score),
    ],
)
def test_the_score_to_expect_agrees_with_scikit_learn(cli, metric, name, scorer):
    images, labels = load_digits().images[:900], load_digits().target[:900]
    train, test = slice(300), slice(500, None)
    np.savez("digits.npz", images=images, labels=labels, split=np.repeat(["train", "val", "test"], [300, 200, 400]))
    flat, truth = images.reshape(900, -1), labels[test]
    predicted = NearestCentroid().fit(flat[train], labels[train]).predict(flat[test])
    found = cli.json(f"sweep --data digits.npz {QUICK} --metric {metric}")

    assert said(found["summary"], name).startswith(f"{name} {scorer(truth, predicted):.3f} (95% interval")
    constant = DummyClassifier().fit(flat[test], truth).predict(flat[test])
    assert f"{scorer(truth, constant):.3f}" in said(found["summary"], "Majority baseline")
    precisions, recalls, _, counts = metrics.precision_recall_fscore_support(truth, predicted)
    rows = found["tables"]["per_class"]
    assert np.allclose(
        [[row[n] for row in rows] for n in ("precision", "recall", "images")], [precisions, recalls, counts]
    )
    weakest = recalls.argmin()
    errors = metrics.confusion_matrix(truth, predicted)[weakest] * (np.arange(10) != weakest)
    assert said(found["summary"], "Weakest class") == (
        f"Weakest class: {weakest}, recall {recalls[weakest]:.2f} on {counts[weakest]} images, "
        f"most often mistaken for {errors.argmax()}."
    )


def test_a_leak_never_inflates_the_score_to_expect(cli):
    found = cli.json("sweep --repr raw --probe nearest --data", write_leaky(Path("leaky.npz")))
    (result,) = found["tables"]["result"]
    assert result["test"] > result["test_clean"] + 0.2
    assert said(found["summary"], "Accuracy").startswith(f"Accuracy {result['test_clean']:.3f} ")
    assert "not clearly above" in said(found["summary"], "Majority baseline")


def test_the_confusion_matrix_of_many_classes_shows_those_that_are_confused():
    rng = np.random.default_rng(0)
    means = rng.uniform(40, 215, (200, 6, 6))
    means[171] = means[93]
    images = (means.repeat(20, axis=0) + rng.normal(0, 8, (4000, 6, 6))).astype(np.uint8)
    answer = api.search(api.load(images, np.arange(200).repeat(20), group_by="none"), "raw", "mean")
    blocks = [block for section in answer.report.sections for block in section.blocks]
    (matrix,) = (block for block in blocks if isinstance(block, Chart) and block.kind == "matrix")
    assert len(matrix.labels) == 16
    assert set(matrix.labels[:2]) == {"93", "171"}
    assert np.sum(matrix.values) - np.trace(matrix.values) == matrix.values[0][1] + matrix.values[1][0] > 0


def test_a_missing_network_comes_first_and_then_the_worst_problem():
    dataset = api.load(*arrows(10), group_by="none").dataset
    minor, major = Problem(0.2, "blur", "Some blur.", "Look."), Problem(0.9, "leak", "A leak.", "Re-split.")
    findings = [
        Findings(Section("Quality", []), ["All sharp."], problems=[minor], unchecked=["Labels."]),
        Findings(Section("Augmentation", []), ["Flip."], [Note("warning", NO_NETWORK, "No network.")]),
        Findings(Section("Groups", []), problems=[major]),
    ]
    summary = compose("show", dataset, findings).summary
    assert summary == ["No network.", "A leak. Re-split.", "Some blur. Look.", "Flip.", "All sharp.", "Labels."]


def test_a_report_fits_one_screen_and_says_the_same_everywhere(cli):
    images, labels = arrows(24, size=(12, 12))
    images[3] = images[0]
    np.savez("arrows.npz", images=images, labels=labels, split=np.resize(["train", "train", "train", "test"], 72))
    answer = api.report(api.load("arrows.npz"), "vflip")
    answer.save("page.html")
    answer.save("summary.md")
    printed = cli("report --data arrows.npz --try vflip")
    assert len(printed.output.splitlines()) <= 60
    assert max(map(len, printed.stdout.splitlines())) <= 80
    assert answer.report.problems

    page = unescape(re.sub("<[^>]*>", "", Path("page.html").read_text(encoding="utf-8")))
    markdown = Path("summary.md").read_text(encoding="utf-8").replace("\\", "")
    for text in (printed.stdout, page, markdown):
        assert [sentence for sentence in answer.summary if sentence not in " ".join(text.split())] == []
    assert all(title in page for title in ("Contents", "Confusion matrix", "Each class on test", "Fingerprint"))
