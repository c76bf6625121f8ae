"""No sentence of the lesson contradicts its tables, whatever the seed and the data."""

import re

import numpy as np
import pytest

from cvlesson import api
from cvlesson.lesson import page
from cvlesson.lesson.chapters import representations
from cvlesson.render.blocks import Text

SCORE = r"\d\.\d{4}"
# At 10 the threshold rule's gain is not clear. At the others the mean image's change is, in either direction.
UNUSUAL_SEEDS = [5, 8, 10, 50_000, 122_000]
SEEDS = sorted({*UNUSUAL_SEEDS, *range(0, 297_000, 1000)})
PHRASES = {"helps": "a clear gain", "hurts": "a clear loss", "cannot-tell": "which may be luck"}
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
        (sentence,) = re.findall(rf"From raw to norm, the {name}'s score (.*?)\.(?: |$)", text)
        before, after = (f"{scores[each][probe]:.4f}" for each in ("raw", "norm"))
        moved = f"from {before} to {after}, {PHRASES.get(verdicts['norm', probe])}"
        assert sentence.endswith(f"stays at {before}" if before == after else moved)
        assert ("scale changes no prediction" in text) == (verdicts["scale", probe] == "same")
    clear = [
        ("mean image" if row["probe"] == "mean" else "threshold rule", verb, f"{abs(row['delta']):.4f}", row["repr"])
        for row in tables["differences"]
        if (verb := {"helps": "gains", "hurts": "loses"}.get(row["verdict"]))
    ]
    credited = re.findall(rf"the (\w+ \w+) (gains|loses) ({SCORE}) under (\w+)", text)
    assert len(credited) == bool(clear) != ("no change from raw is clear" in text)
    assert set(credited) <= set(clear)
    if "near the baseline" in text:
        (baseline,) = numbers(rf"commoner label scores ({SCORE})", text)
        assert max(abs(row["mean"] - baseline) for row in scores.values()) < 0.1001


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
    best = [float(gain) for gain in re.findall(rf"best gain is ({SCORE})", text)]
    assert best == pytest.approx([gain for gain in [max(gains.values())] if gain], abs=1e-4)
    for gap in re.findall(rf"slices differ by up to ({SCORE})", text):
        assert float(gap) == pytest.approx(max(abs(one - two) for one, two in slices.values()), abs=1e-4)
    assert f"chose {tables['result'][1]['setup'].replace('none', 'no copies')}," in text


def told(**options):
    answer = api.report(api.load_lesson(**options))
    blocks = [block for section in answer.report.sections for block in section.blocks]
    return " ".join(block.text for block in blocks if isinstance(block, Text)), answer.tables


def check_report(text, tables):
    check_movements(text)
    for check in (check_representations, check_choosing, check_copies):
        check(text, tables)


@pytest.mark.parametrize("options", OTHER_DATA, ids=str)
def test_no_sentence_contradicts_its_table_on_other_data(options):
    check_report(*told(**options))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sentence_contradicts_its_table_at_300_seeds(seed):
    check_report(*told(seed=seed))


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("which may be luck", "a clear loss"),
        ("a clear gain", "which may be luck"),
        ("score rises", "score falls"),
        ("threshold rule gains", "mean image gains"),
        ("gains 0.2313", "gains 0.0625"),
        ("The images and the procedure", "So no change from raw is clear"),
        ("scale changes no prediction", "scale helps"),
        ("at 1.65,", "at 1.50,"),
        ("shift breaks 1", "shift breaks 2"),
        ("worse than no copies", "better than no copies"),
        ("chose hflip+vflip", "chose shift"),
    ],
)
def test_a_false_sentence_is_caught(true, false):
    text, tables = told()
    check_report(text, tables)
    with pytest.raises(AssertionError):
        check_report(text.replace(true, false), tables)


@pytest.mark.parametrize("seed", UNUSUAL_SEEDS)
def test_one_data_set_and_many_each_speak_for_themselves(seed):
    text, _ = told(seed=seed)
    assert "Conclusion: On this data set, " in text
    assert ("can erase or reverse that change" in text) == (seed != 10)
    many, changes = page.on_fresh_data_sets(api.load_lesson(seed=seed).dataset)
    said = f"On average over 200 data sets, the threshold rule gains {changes['threshold'].mean():.4f} under norm."
    assert representations.conclusion(many, "raw").startswith(said)


@pytest.mark.parametrize("options", ["", "--repeats 4", "--repeats 2 --try rot90"])
def test_a_gain_is_said_to_shrink_only_where_it_was_clear(cli, options):
    found = cli.json("augment --experiment size", options)
    few, *_, many = found["tables"]["augmentation_gain"]
    is_shown = few["verdict"] == "helps" and few["delta"] > many["delta"]
    assert found["summary"][0].startswith("This run shows a gain") == is_shown == (not options)
