import io
import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reports import report_of, with_every_block
from rich.cells import cell_len
from rich.console import Console

from cvlesson.render import terminal
from cvlesson.render.blocks import Chart, Gallery, Picture, Problem, Section, Table, Text, Topic
from cvlesson.utils.errors import Note


def printed(report, width=80, **options):
    console = Console(file=io.StringIO(), width=width)
    terminal.show(report, console, **options)
    return console.file.getvalue()


def test_details_and_long_tables_wait_until_they_are_asked_for():
    long = Table("long", "Long", [{"class": f"c{n}x"} for n in range(200)])
    report = report_of(long, Table("hidden", "Hidden", [{"value": 12345}], detail=True))
    assert "12345" not in printed(report)
    assert "c199x" not in printed(report)
    assert all(text in printed(report) for text in ("200", "--table long"))
    assert all(text in printed(report, details=True) for text in ("12345", "c199x"))
    assert "12345" in printed(report.only("hidden"))


@given(st.integers(24, 120), st.integers(1, 14))
def test_a_table_fits_any_terminal_with_every_number_whole(width, columns):
    row = {"class": "cardboard"} | {f"score_of_run_{n}": n + 0.1234 for n in range(columns)}
    text = printed(report_of(Table("t", "T", [row]))._replace(next_commands=()), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert re.findall(r"\d+\.\d+", text) == [f"{n}.1234" for n in range(columns)]


def test_users_text_cannot_steer_the_terminal():
    text = printed(with_every_block("[red]\x1b[2J\u202e:smile:"), details=True)
    assert "\x1b" not in text
    assert "\u202e" not in text
    assert r"[red]\x1b[2J\u202e:smile:" in text


def test_small_pictures_stand_side_by_side_with_a_character_a_pixel():
    dark, light = (Picture(name, np.full((2, 4, 1), value, np.uint8), "z") for name, value in (("a", 26), ("b", 255)))
    lines = printed(report_of(Gallery("", [("", [dark, light])], exact=True))).splitlines()
    assert [line.split() for line in lines[:4]] == [["a", "b"], ["....", "@@@@"], ["....", "@@@@"], ["z", "z"]]


@given(st.integers(1, 700), st.integers(1, 700))
def test_a_picture_of_any_shape_fits_the_terminal(height, width):
    pictures = [Picture("raw", np.zeros((height, width, 3), np.uint8))] * 3
    for gallery in (Gallery("", [("", pictures)], exact=True), Gallery("", [("", pictures)], sketch=True)):
        assert max(map(len, printed(report_of(gallery)).splitlines())) <= 80


def test_a_histogram_puts_its_threshold_between_the_right_bars():
    counts = [1] + [0] * 99 + [9] + [0] * 154 + [3]
    chart = Chart("histogram", "", "pixels", (), counts, [101], positions=range(257), across="value")
    *bars, scale = printed(report_of(chart)).split("\n\n")[0].splitlines()
    assert bars[0].strip() == "#|"
    assert bars[-1].split() == [".", "#|", "#"]
    assert re.fullmatch("0-+ value -+256", scale)


def test_a_narrative_is_told_in_order_and_only_once():
    sections = [Section("Question", [Table("t", "Evidence", [{"n": 1}])], "Why?"), Section("End", [Text("Because.")])]
    words = printed(report_of()._replace(sections=sections, narrative=True)).split()
    assert [word for word in words if word[0].isalnum()] == [
        "Question",
        "Why?",
        "Evidence",
        "N",
        "1",
        "End",
        "Because.",
    ]


sentences = st.integers(1, 150).map(lambda count: "word " * count) | st.just("長い名前" * 90)


@given(
    st.lists(sentences, max_size=30),
    st.lists(st.lists(sentences, min_size=1, max_size=9), max_size=5),
    st.lists(sentences),
)
def test_any_summary_fits_one_screen_with_its_warnings(faults, others, warnings):
    problems = [Problem(0.5, str(n), f"P{n} {text}", text) for n, text in enumerate(["Worst.", *faults])]
    topics = [Topic("", ["Opening."]), Topic("Problems", problems), *(Topic("Other", points) for points in others)]
    report = terminal.fitted(report_of(topics=topics, notes=[Note("warning", "w", text) for text in warnings]))
    lines = [*printed(report).splitlines(), *(f"warning: {note.text}" for note in report.notes)]
    assert sum(max(1, -(-cell_len(line) // 80)) for line in lines) <= 60
    assert "P0 Worst." in lines[3]
    shown = sum(bool(re.match(r" ?\d+\. P", line)) for line in lines)
    assert shown == len(problems) or re.findall(r"\d+", lines[2]) == [str(len(problems) - shown)]


def test_a_failed_gate_is_never_cut_from_the_screen():
    gate = Note("warning", "gate", "Gate failed: " + "why " * 200)
    notes = [Note("warning", "w", f"{n} " * 70) for n in range(20)]
    assert gate in terminal.fitted(report_of(topics=[Topic("Score", ["Good."])], notes=[*notes, gate])).notes
