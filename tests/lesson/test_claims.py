"""No sentence of the lesson contradicts its tables, whatever the seed and the data."""

import re

import numpy as np
import pytest

from cvlesson import api
from cvlesson.render.blocks import Text

SCORE = r"\d\.\d{4}"
OTHER_DATA = [
    {"count": 200, "seed": 3},
    {"count": 3000},
    {"split": "80/5/5", "count": 90},
    {"split": "70/0/30"},
    {"metric": "balanced"},
    {"repeats": 5},
    {"repeats": 4, "split": "80/10/10", "count": 100, "seed": 8},
]


def numbers(pattern, text):
    """Those of the one sentence that matches."""
    (found,) = re.finditer(pattern, text)
    return [float(number) for number in found.groups()]


def check_movements(text):
    for verb, before, after in re.findall(rf"(rises|falls) from ({SCORE}) to ({SCORE})", text):
        assert verb == ("rises" if float(after) > float(before) else "falls")
        assert before != after


def check_representations(text, tables):
    scores = {row["repr"]: row for row in tables["accuracy"]}
    verdicts = {(row["repr"], row["probe"]): row["verdict"] for row in tables["differences"]}
    for probe, name in (("threshold", "threshold rule"), ("mean", "mean image")):
        (sentence,) = re.findall(rf"From raw to norm, the {name} (.*?)\.(?: |$)", text)
        assert set(re.findall(SCORE, sentence)) == {f"{scores[each][probe]:.4f}" for each in ("raw", "norm")}
        assert ("may be luck" in sentence) == (verdicts["norm", probe] == "cannot-tell")
        assert ("scale changes no prediction" in text) == (verdicts["scale", probe] == "same")
    clear = [row["delta"] for row in tables["differences"] if row["verdict"] in ("helps", "hurts")]
    credited = re.findall(rf"whole (gain|loss) of ({SCORE})", text)
    assert len(credited) == bool(clear)
    assert all(pair in [("gain" if delta > 0 else "loss", f"{abs(delta):.4f}") for delta in clear] for pair in credited)
    if "near the baseline" in text:
        assert max(row["mean"] for row in scores.values()) < max(0.5, tables["data"][0]["majority"]) + 0.1


def check_choosing(text, tables):
    chosen, result = next(row for row in tables["candidates"] if row["chosen"]), tables["result"][0]
    assert numbers(r"Validation chooses .*? at ([\d.]+),", text) == [pytest.approx(chosen["threshold"])]
    assert f"from {result['low']:.4f} to {result['high']:.4f}" in text
    assert f"report that: {result['test']:.4f}" in text


def check_copies(text, tables):
    said = {name: float(count.replace(",", "")) for name, count in re.findall(r"(\w+) breaks ([\d.,]+) of", text)}
    assert said == pytest.approx({row["transform"]: row["broken"] for row in tables["broken"] if row["broken"]})
    slices = {row["setup"]: (row["slice_1"], row["slice_2"]) for row in tables["slices"]}
    gains = {setup: round(np.mean(pair) - np.mean(slices["none"]), 9) for setup, pair in slices.items()}
    signs = [{"better": 1, "same": 0, "worse": -1}[word] for word in re.findall(r"(\w+) (?:than|as) no copies", text)]
    assert signs == np.sign([gains["rot90"], gains["rot90:relabel"]]).tolist()
    assert numbers(rf"best gain is ({SCORE})", text) == [pytest.approx(max(gains.values()), abs=1e-4)]
    for gap in re.findall(rf"slices differ by up to ({SCORE})", text):
        assert float(gap) == pytest.approx(max(abs(one - two) for one, two in slices.values()), abs=1e-4)
    assert f"chose {tables['result'][1]['setup']};" in text


def check_report(**options):
    answer = api.report(api.load_lesson(**options))
    blocks = [block for section in answer.report.sections for block in section.blocks]
    text = " ".join(block.text for block in blocks if isinstance(block, Text))
    check_movements(text)
    for check in (check_representations, check_choosing, check_copies):
        check(text, answer.tables)


@pytest.mark.parametrize("options", OTHER_DATA, ids=str)
def test_no_sentence_contradicts_its_table_on_other_data(options):
    check_report(**options)


@pytest.mark.parametrize("seed", range(500, 20_500, 1000))
def test_no_sentence_contradicts_its_table_at_other_seeds(seed):
    check_report(seed=seed)
