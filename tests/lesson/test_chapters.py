"""What a student reads in the terminal."""

import re

import numpy as np
import pytest
from lesson_ideas import missing_from

import cvlesson

CHAPTERS = ("show 0", "normalize", "sweep", "augment")


def prose(cli, *words):
    return " ".join(cli(*words).stdout.split())


def drawings(text, first_label, widths):
    """The rows of the pictures that stand side by side under a label, as arrays of characters."""
    lines = text.split("\n")
    top = next(number for number, line in enumerate(lines) if line.startswith(f"{first_label}  ")) + 1
    grid = np.array([list(line.ljust(sum(widths) + 3 * len(widths))[:80]) for line in lines[top : top + 14]])
    lefts = np.cumsum([0, *(width + 3 for width in widths)])
    return [grid[:, left : left + width] for left, width in zip(lefts, widths, strict=False)]


def test_the_four_chapters_state_all_thirteen_ideas(cli):
    assert missing_from("".join(cli(command).stdout for command in CHAPTERS)) == {}


def test_the_report_tells_the_same_chapters(cli):
    assert missing_from(cli("report").stdout) == {}


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("command", [*CHAPTERS, "show 0 --probe threshold", "show 0 --try rot90"])
def test_a_chapter_fits_60_lines_of_80_columns(cli, monkeypatch, command, colour):
    for name, value in {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "TERM": "xterm"}.items() if colour else ():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COLUMNS", "80")
    for seed in ("", "--seed 1500", "--seed 122000"):
        printed = cli(command, seed).stdout
        assert ("\x1b[" in printed) == colour
        lines = re.sub(r"\x1b\[[\d;]*m", "", printed).splitlines()
        assert len(lines) <= 60
        assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("command", [*CHAPTERS, "generate", "show", "show 3 --repr pool:2"])
def test_a_chapter_ends_with_its_conclusion_and_commands_for_the_same_images(cli, command):
    options = "--seed 7 --count 300"
    paragraphs = cli(command, options).stdout.split("Last step")[0].strip().split("\n\n")
    assert paragraphs[-2].startswith("Conclusion: ")
    suggested = cli.json(command, options)["next"]
    printed = [line.split("#")[0].strip() for line in paragraphs[-1].split("\n")]
    assert list(filter(None, printed)) == ["Next", *suggested]
    for line in suggested:
        assert "--seed 7" in line or line == "cvlesson report --seed 1007 --count 300"
        assert "--count 300" in line
        if not re.search("--experiment|--out|--repeats", line):  # slow, and run by other tests
            assert "Conclusion: " in cli(line.removeprefix("cvlesson ")).stdout


@pytest.mark.parametrize(("count", "repeats"), [(400, 1), (1000, 1), (400, 3)])
def test_the_suggested_seed_shares_no_image(cli, count, repeats):
    def images(seed):
        dataset = cvlesson.load_lesson(seed=seed, count=count).dataset
        return {image.tobytes() for number in range(repeats) for image in dataset.repeat(number).images.pixels()}

    text = prose(cli, f"sweep --seed 5 --count {count} --repeats {repeats}")
    assert f"seeds under {count:,} apart share" in text
    assert images(5) & images(6)
    assert not images(5) & images(int(re.search(r"cvlesson report --seed (\d+)", text)[1]))


@pytest.mark.parametrize("command", ["augment", "report --seed 5 --count 300"])
def test_the_lesson_ends_with_the_students_own_photos(cli, command):
    assert [line.strip() for line in cli(command).stdout.strip().split("\n")[-2:]] == [
        "cvlesson report --data photos/ --out report.html --save ready/",
        "cvlesson predict ready/ --data new/",
    ]


@pytest.mark.parametrize("command", ["generate", "show", "show 0 --probe mean", "normalize", "sweep"])
@pytest.mark.parametrize("options", ["--count 5", "--split 1/1/1"])
def test_a_handful_of_images_still_makes_a_chapter(cli, command, options):
    assert "Conclusion: " in cli(command, options).stdout


@pytest.mark.parametrize("index", [0, 1, 17])
def test_the_rule_is_drawn_with_the_pixels_that_reach_the_threshold(cli, index):
    image = cvlesson.load_lesson().part("train")[0][index, ..., 0].astype(float)
    lit = (image - image.mean()) / image.std() >= 1.65
    rows, columns = np.nonzero(lit)
    text = cli(f"show {index} --probe threshold").stdout
    _, boxed, block = drawings(text, "norm", [24, 26, 24])

    assert np.array_equal(boxed[1:13, 1:25:2] == "#", lit)
    corners = [[y, x] for y in (rows.min(), rows.max() + 2) for x in (2 * columns.min(), 2 * columns.max() + 3)]
    assert np.argwhere(boxed == "+").tolist() == corners
    width, height = np.ptp(columns) + 1, np.ptp(rows) + 1
    assert f"{width} wide, {height} tall" in text
    assert f"lit at 1.65: says {'wide' if width > height else 'tall'}" in text
    (row,) = cli.tables(f"show {index}")["image"]
    assert np.argwhere(block[1:13, ::2] == "#")[[0, -1]].tolist() == [
        [row["top"], row["left"]],
        [row["top"] + row["height"] - 1, row["left"] + row["width"] - 1],
    ]


def test_the_pixel_values_are_printed(cli):
    image = cvlesson.load_lesson().part("train")[0][0, ..., 0]
    text = prose(cli, "show 0 --values")
    for number, row in enumerate(image.tolist()):
        assert " ".join(map(str, [number, *row])) in text
    assert " ".join(f"{value:z.1f}" for value in (image[0] - image.mean()) / image.std()) in text


def test_repeats_show_that_the_mean_images_fall_was_luck(cli):
    verdicts = {
        (row["repr"], row["probe"]): row["verdict"] for row in cli.tables("normalize --repeats 40")["differences"]
    }
    assert verdicts["norm", "threshold"] == "helps"
    assert verdicts["norm", "mean"] != "hurts"


def test_copies_made_before_the_split_flatter_the_score(cli):
    found = cli.json("augment --experiment leak")
    rows = {row["setup"]: row for row in found["tables"]["leak"]}
    assert rows["brightness"]["augment_first"] > rows["brightness"]["fresh"] + 0.08
    assert rows["brightness"]["split_first"] == pytest.approx(rows["brightness"]["fresh"], abs=0.04)
    assert rows["brightness"]["verdict"] == "helps"
    assert found["tables"]["slices"] == cli.tables("augment")["slices"]
    assert cli("augment --experiment leak --repeats 2 --format csv").stdout.startswith("setup,split_first,")


def test_the_gain_of_copies_shrinks_from_40_labels_to_thousands(cli):
    few, *_, many = cli.tables("augment --experiment size --repeats 4")["augmentation_gain"]
    assert (few["labels"], many["labels"]) == (40, 10_000)
    assert few["delta"] > many["delta"] > 0
    assert many["none"] > few["augmented"]


def test_details_add_the_tables_that_a_chapter_leaves_out(cli):
    assert "32.9..108.0" not in cli("augment").stdout
    assert "32.9..108.0" in cli("augment --details").stdout
    assert "Conclusion" not in cli("augment --table benefit").stdout
