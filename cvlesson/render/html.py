"""A report as one self-contained HTML page."""

import re
from base64 import b64encode
from bisect import bisect
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cvlesson.render import charts, pixels
from cvlesson.render.blocks import Block, Gallery, Problem, Report, Review, Section, Table
from cvlesson.render.formatting import TONES, Grid, grid, printable
from cvlesson.utils.parallel import spread

MOST_BYTES = 4_800_000  # under the 5 MB that mail and issue trackers take
PHONE_CHARACTERS = 44  # what a table can hold side by side at 390 pixels


class Budget(NamedTuple):
    side: int  # of a picture, in pixels
    pictures: int  # in a gallery
    rows: int  # in a table


# Tried in turn until the page fits.
BUDGETS = (Budget(384, 240, 250), Budget(256, 96, 250), Budget(192, 48, 100), Budget(128, 16, 25), Budget(96, 2, 5))
_REVIEW_BYTES = 3_400_000
_SMALL_SIDES = (384, 320, 288, 256, 224, 192, 160, 128, 96, 64)
_SIDES_AND_QUALITIES = ((512, 75), (448, 60), *((side, 45) for side in _SMALL_SIDES))
_FIRST, _SAMPLED = 60, 24  # a queue's first images are the largest; so many tell the size of them all


def as_html(report: Report, review: Review | None = None) -> str:
    pictures = _pictures_of(review) if review else {}
    for budget in BUDGETS:
        sections = [s._replace(blocks=[_within(block, budget) for block in s.blocks]) for s in report.sections]
        evidence, sections = _sorted_out(sections, report.problems)
        template = environment(budget=budget).get_template("page.html")
        page = template.render(report=report, evidence=evidence, sections=sections, review=review, pictures=pictures)
        if len(page.encode()) <= MOST_BYTES:
            break
    return page


def _pictures_of(review: Review) -> dict[int, str]:
    """Each row's picture, as large as the page has room for."""
    scales = {row: 0.6 for rows in review.typical.values() for row in rows}
    for kind, _, items in reversed(review.queues):
        for place, item in enumerate(items):
            scale = 0.7 if kind == "sure" else 1.5 if place < _FIRST and kind != "pairs" else 1
            scales |= {item[side]: scale for side in ("row", "twin") if side in item}

    def urls(rows: Sequence[int], side: int, quality: int) -> list[str]:
        sides = [(row, round(side * scales[row])) for row in rows]
        return spread(lambda each: _data_url(*pixels.encoded(review.draw(*each), each[1], quality)), sides)

    sample = list(scales)[:: 1 + len(scales) // _SAMPLED]
    room = _REVIEW_BYTES * len(sample) / len(scales)
    too_large = bisect(_SIDES_AND_QUALITIES[:-1], False, key=lambda way: sum(map(len, urls(sample, *way))) <= room)
    return dict(zip(scales, urls(list(scales), *_SIDES_AND_QUALITIES[too_large]), strict=True))


def environment(*packages: str, budget: Budget = BUDGETS[0]) -> Environment:
    """For templates that extend base.html or import blocks.html; each package keeps its own in templates/."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "cvlesson.render")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    made.filters |= {
        "grid": lambda table: grid(table, budget.rows),
        "kind": lambda block: type(block).__name__,
        "pieces": lambda text: re.split("(?<=[/_])", text),
        "options": lambda text: re.split(r"(?<![\w-])(--table [a-z_]{1,20}|--[a-z][a-z-]{1,24})", text),
        "tone": lambda text: TONES.get(text, ""),
        "image_url": lambda image: _data_url(*pixels.encoded(image, budget.side)),
        "webp_url": lambda image: _data_url(*pixels.encoded(image, budget.side, webp_quality=50)),
        "sha256": lambda script: b64encode(sha256(script.encode()).digest()).decode(),
        "chart_url": lambda chart: _data_url("image/svg+xml", charts.svg(chart)),
    }
    made.tests |= {"tiny": pixels.is_tiny, "wide": _is_wide}
    return made


def _sorted_out(sections: list[Section], problems: list[Problem]) -> tuple[dict[str, list[Block]], list[Section]]:
    """Each problem's evidence, pictures first, and the sections without it. Empty blocks and sections are dropped."""
    evidence: dict[str, list[Block]] = {problem.code: [] for problem in problems}
    rest = []
    for section in sections:
        blocks: list[Block] = []
        for block in filter(_has_content, section.blocks):
            evidence.get(getattr(block, "problem", ""), blocks).append(block)
        if blocks or section.text:
            folded_last = sorted(blocks, key=lambda block: isinstance(block, Table) and block.detail)
            rest.append(section._replace(blocks=folded_last))
    return {code: _pictures_first(blocks) for code, blocks in evidence.items()}, rest


def _pictures_first(evidence: Sequence[Block]) -> list[Block]:
    """Tables are folded away where pictures make the case."""
    tables = [block for block in evidence if isinstance(block, Table)]
    others = [block for block in evidence if not isinstance(block, Table)]
    return [*others, *(table._replace(detail=bool(others)) for table in tables)]


def _has_content(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows if block.brief is None else block.brief)
    return not isinstance(block, Gallery) or any(pictures for _, pictures in block.strips)


def _within(block: Block, budget: Budget) -> Block:
    """A gallery with no more pictures than the budget allows: its first strips, or the start of the first."""
    if not isinstance(block, Gallery):
        return block
    totals = list(accumulate(len(pictures) for _, pictures in block.strips))
    if max(totals, default=0) <= budget.pictures:
        return block
    kept = block.strips[: max(1, bisect(totals, budget.pictures))]
    strips = [(name, pictures[: budget.pictures]) for name, pictures in kept]
    caption = f"{block.caption} The first {sum(len(pictures) for _, pictures in strips)} of {totals[-1]:,} pictures."
    return block._replace(strips=strips, caption=caption.strip())


def _is_wide(table: Grid) -> bool:
    longest_words = [max(map(len, " ".join([each.header, *each.texts]).split(" "))) for each in table.columns]
    return sum(longest_words) + 1.5 * len(longest_words) > PHONE_CHARACTERS


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
