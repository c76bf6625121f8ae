import json

from markdown_it import MarkdownIt
from reports import report_of, with_every_block

from cvlesson.render.blocks import Problem, Table, Topic
from cvlesson.render.text import as_csv, as_json, as_markdown
from cvlesson.utils.errors import Note


def test_an_empty_table_keeps_its_csv_header():
    assert as_csv(report_of(Table("quality", "Bad images", [], columns=("id", "issue")))) == "id,issue\n"


def test_json_has_every_row_of_every_table_and_a_summary_of_sentences():
    report = with_every_block("cat", rows=300)
    hidden = Table("hidden", "", [{"n": 1}], detail=True)
    report = report._replace(sections=[*report.sections, report.sections[0]._replace(blocks=[hidden])])
    document = json.loads(as_json(report))
    assert document["summary"] == ["Data of cat.", "Images of cat leak. Move cat.", "Weakest: cat."]
    assert [problem["code"] for problem in document["problems"]] == ["leak"]
    assert (len(document["tables"]["wide"]), document["tables"]["hidden"]) == (300, [{"n": 1}])


def test_users_text_is_never_markup_in_markdown():
    name = "*a* [b](c) <i>d</i> | `e` ``` &amp; _f_"
    tokens = MarkdownIt("commonmark").enable("table").parse(as_markdown(with_every_block(name)))
    pieces = [child for token in tokens for child in token.children or ()]
    assert {piece.type for piece in pieces} <= {"text", "strong_open", "strong_close"}
    assert {name, f"Images of {name} leak. Move {name}."} <= {piece.content for piece in pieces}


def test_any_summary_has_under_80_lines_of_markdown_with_its_failed_gates_and_worst_problem():
    problems = [Problem(0.5, str(n), f"P{n}.", "Act.") for n in range(100)]
    topics = [Topic("", ["Opening."] * 3), Topic("Problems", problems), *[Topic("Other", ["A\nB."] * 50)] * 8]
    gates = [Note("warning", "gate", f"gate {n}") for n in range(6)]
    notes = [*(Note(level, "odd", str(n)) for n in range(100) for level in ("info", "warning")), *gates]
    report = report_of(Table("long", "Long", [{"n": 1}] * 999), topics=topics, notes=notes)
    text = as_markdown(report._replace(summary_only=True))
    assert len(text.splitlines()) < 80
    assert all(part in text for part in ("1. P0.", "more with --details", *(gate.text for gate in gates)))
