import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from answers import blocks
from networks import photo_crops, write_network
from samples import arrows, write_folder, write_leaky
from scenes import codes, read_rows
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import NearestCentroid

import cvlesson
from cvlesson.render.blocks import Chart

QUICK = "--repr raw --probe mean --group-by none"


def states(summary, *parts):
    """Whether one sentence holds all these names and figures."""
    return any(all(str(part) in sentence for part in parts) for sentence in summary)


def wording(answer):
    """The summary under its headings, without its figures, which other tests hold."""
    lines = [line for topic in answer.report.topics for line in (f"[{topic.title}]", *topic.sentences)]
    return re.sub(r"[+-]?\d+(?:[.,]\d+)*", "#", "\n".join(lines)) + "\n"


@pytest.fixture
def faulty(cli):
    """With a leak, a conflict, a wrong label and a blank image."""
    images, labels = arrows(48, size=(24, 24))
    images[3], images[53], labels[18], images[130] = images[0], images[100], "left", 230
    np.savez("faulty.npz", images=images, labels=labels, split=np.resize(["train", "train", "train", "test"], 144))
    return "faulty.npz"


def test_snapshot_of_the_summary_of_faulty_data(faulty, snapshot):
    snapshot("faulty", wording(cvlesson.report(cvlesson.load(faulty), "vflip", pictures=False, fail_on="leak")))


def test_snapshot_of_the_summary_of_sound_photos(cli, photos, snapshot):
    write_network("tiny.onnx")
    snapshot("sound", wording(cvlesson.report(cvlesson.load(photos, model="tiny.onnx"), pictures=False)))


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
@pytest.mark.parametrize(
    ("metric", "scorer"), [("accuracy", metrics.accuracy_score), ("balanced", metrics.balanced_accuracy_score)]
)
def test_the_score_to_expect_agrees_with_scikit_learn(cli, metric, scorer):
    images, labels = load_digits().images[:900], load_digits().target[:900]
    train, test = slice(300), slice(500, None)
    np.savez("digits.npz", images=images, labels=labels, split=np.repeat(["train", "val", "test"], [300, 200, 400]))
    flat, truth = images.reshape(900, -1), labels[test]
    predicted = NearestCentroid().fit(flat[train], labels[train]).predict(flat[test])
    found = cli.json(f"sweep --data digits.npz {QUICK} --metric {metric}")

    (result,) = found["tables"]["result"]
    assert result["test"] == pytest.approx(scorer(truth, predicted))
    assert states(found["summary"], *(f"{result[name]:.3f}" for name in ("test", "low", "high")))
    constant = DummyClassifier().fit(flat[test], truth).predict(flat[test])
    assert states(found["summary"], f"{scorer(truth, constant):.3f}")
    precisions, recalls, _, counts = metrics.precision_recall_fscore_support(truth, predicted)
    rows = found["tables"]["per_class"]
    assert np.allclose(
        [[row[n] for row in rows] for n in ("precision", "recall", "images")], [precisions, recalls, counts]
    )
    weakest = recalls.argmin()
    errors = metrics.confusion_matrix(truth, predicted)[weakest] * (np.arange(10) != weakest)
    assert rows[weakest]["most_taken_for"] == str(errors.argmax())
    assert states(found["summary"], f" {weakest},", f"{recalls[weakest]:.2f}", counts[weakest], f" {errors.argmax()}.")


def test_a_leak_never_inflates_the_score_to_expect(cli):
    found = cli.json("sweep --repr raw --probe nearest --data", write_leaky(Path("leaky.npz")))
    (result,) = found["tables"]["result"]
    assert result["test"] > result["test_clean"] + 0.2
    assert states(found["summary"], f"{result['test_clean']:.3f}", "interval")
    assert not states(found["summary"], f"{result['test']:.3f}", "interval")
    assert states(found["summary"], "chance")


def test_the_confusion_matrix_of_many_classes_shows_those_that_are_confused():
    rng = np.random.default_rng(0)
    means = rng.uniform(40, 215, (200, 6, 6))
    means[171] = means[93]
    images = (means.repeat(20, axis=0) + rng.normal(0, 8, (4000, 6, 6))).astype(np.uint8)
    answer = cvlesson.search(cvlesson.load(images, np.arange(200).repeat(20), group_by="none"), "raw", "mean")
    (matrix,) = (chart for chart in blocks(answer, Chart) if chart.kind == "matrix")
    assert len(matrix.labels) == 16
    assert set(matrix.labels[:2]) == {"93", "171"}
    assert np.sum(matrix.values) - np.trace(matrix.values) == matrix.values[0][1] + matrix.values[1][0] > 0


def test_a_missing_network_comes_first_and_then_the_worst_problem(cli, tmp_path):
    images, labels = arrows(20, size=(32, 32))
    images[3], images[50] = images[0], 230
    np.savez("set.npz", images=images, labels=labels, split=np.resize(["train", "train", "train", "test"], 60))
    offline = {"HF_HUB_OFFLINE": "1"} | dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE"), str(tmp_path))
    found = json.loads(cli.process("show --data set.npz --model auto --format json", env=offline).stdout)
    (warning,) = [note["text"] for note in found["notes"] if note["code"] == "no-network"]
    assert [problem["code"] for problem in found["problems"]] == ["leak", "review"]
    first = [warning, *(f"{each['text']} {each['action']}" for each in found["problems"])]
    assert found["summary"][: len(first)] == first


def test_a_report_fits_one_screen_and_says_the_same_everywhere(cli):
    images, labels = arrows(24, size=(12, 12))
    images[3] = images[0]
    np.savez("arrows.npz", images=images, labels=labels, split=np.resize(["train", "train", "train", "test"], 72))
    answer = cvlesson.report(cvlesson.load("arrows.npz"), "vflip")
    answer.save("page.html")
    answer.save("summary.md")
    answer.save("whole.md", details=True)
    assert "Each class on test" in Path("whole.md").read_text(encoding="utf-8")
    printed = cli("report --data arrows.npz --try vflip")
    assert len(printed.output.splitlines()) <= 60
    assert max(map(len, printed.stdout.splitlines())) <= 80
    assert answer.report.problems

    page = unescape(re.sub("<[^>]*>", "", Path("page.html").read_text(encoding="utf-8")))
    markdown = Path("summary.md").read_text(encoding="utf-8").replace("\\", "")
    for text in (printed.stdout, page, markdown):
        assert [sentence for sentence in answer.summary if sentence not in " ".join(text.split())] == []
    assert all(title in page for title in ("Contents", "Confusion matrix", "Each class on test", "Fingerprint"))


def test_the_markdown_of_a_report_is_its_summary_and_the_rest_waits_for_details(cli, faulty):
    command = f"report --data {faulty} --try vflip --fail-on leak --format markdown --force --out summary.md"
    short = cli(command, status=1).stdout
    assert short == Path("summary.md").read_text(encoding="utf-8")
    assert len(short.splitlines()) < 80
    assert all(text in short for text in ("Failed: --fail-on leak", "## Problems", "## Score to expect"))
    whole = cli(command, "--details", status=1).stdout
    assert whole == Path("summary.md").read_text(encoding="utf-8")
    assert ("Each class on test" in short, "Each class on test" in whole) == (False, True)


@pytest.mark.network
def test_a_whole_report_with_the_default_network_saves_its_page_and_its_choices(cli):
    write_folder(Path("photos"), *photo_crops(12))
    found = cli.json("report --data photos --model auto --save ready --out page.html")
    tables = found["tables"]
    assert found["run"]["model"]["name"] == "dinov2-small"
    assert "no-network" not in codes(found)
    assert tables["result"][0]["probe"] == "stack"
    assert tables["result"][0]["test"] > 0.8
    assert all(tables[name] for name in ("advice", "policy", "labels", "label_noise", "shortcuts"))

    page = Path("page.html").read_text(encoding="utf-8")
    text = " ".join(unescape(re.sub("<[^>]*>", "", page)).split())
    assert "<img" in page
    assert [sentence for sentence in found["summary"] if sentence not in text] == []

    assert len(read_rows("ready/split.csv")) == 60
    compile(Path("ready/train.py").read_text(encoding="utf-8"), "train.py", "exec")
    again = cli.tables("sweep --data ready/split.csv --model auto --recipe ready/recipe.npz --fail-on leak")
    assert again["result"][0]["test"] == tables["result"][0]["test"]
    images = cvlesson.NetworkImages("ready/split.csv", cvlesson.load_policy("ready/policy.json"), "train")
    assert len(images) == tables["data"][0]["train"]
    assert np.isfinite(images.read(0, seed=1)[0]).all()
