"""Turns a command's report into chapters of the lesson. The tables' rows are left as they are."""

from collections.abc import Mapping
from dataclasses import replace

from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson.chapters import choosing, copies, representations, task
from cvlesson.lesson.facts import Chapter, Facts, Options, Suggestion
from cvlesson.render.blocks import Block, Code, Report, Section, Text, tables_in
from cvlesson.selection.question import Question
from cvlesson.utils.errors import unknown

TITLE = "From pixels to numbers"
WIDTH = 80  # the lesson is laid out for a terminal this wide
_BY_COMMAND = {"normalize": representations.chapter, "sweep": choosing.chapter, "augment": copies.chapter}
_EXPERIMENTS = {"leak": copies.leak, "size": copies.size}
_LAST_SUGGESTIONS = (task.RULE_AT_WORK, representations.LUCK, copies.LEAK, copies.SIZE, copies.PAGE)
OWN_PHOTOS = Section(
    "Last step: your own photos",
    [
        Text(
            "Put a few dozen photos of each label in its own folder, such as photos/cat/ and photos/dog/, and "
            "unlabelled ones in new/. The first command splits, chooses and tests, as you did here. The second labels "
            "the new photos."
        ),
        Code("", "cvlesson report --data photos/ --out report.html --save ready/\ncvlesson predict ready/ --data new/"),
    ],
)


def told(
    report: Report, dataset: Dataset | None, question: Question, options: Options, augmented: Trial | None = None
) -> Report:
    """The chapters, then the tables that they did not show, then the commands to run next.

    `dataset` is None for `generate`, which keeps no images. `options` are the command's own.
    """
    chapters = _chapters(Facts(report, dataset, question, augmented), options) if dataset else [task.generated(report)]
    sections = [Section(c.title, [*c.blocks, Text(f"Conclusion: {c.conclusion}")], c.question) for c in chapters]
    shown, tables = tables_in(sections), tables_in(report.sections)
    others: list[Block] = [t._replace(detail=True) for t in tables if not any(t.rows is each.rows for each in shown)]
    suggestions = chapters[0].suggestions if len(chapters) == 1 else _LAST_SUGGESTIONS
    if dataset and "seed" in dataset.options:
        purpose = f"New images: seeds under {len(dataset.images):,} apart share some"
        suggestions = [*suggestions, Suggestion(purpose, "report", {"seed": other_seed(dataset)})]
    commands = {each.line(dataset.options if dataset else options): each.purpose for each in suggestions}
    sections += [Section("", others), Section("", [Code("Next", _commented(commands))])]
    is_last = report.command in ("report", "augment") and not options.get("experiment")
    return report._replace(
        title=TITLE if len(chapters) > 1 else report.title,
        summary=[chapter.conclusion for chapter in chapters],
        sections=[*sections, OWN_PHOTOS] if is_last else sections,
        main=shown[0].name if options.get("experiment") else report.main,
        next_commands=list(commands),
        narrative=True,
    )


def other_seed(dataset: Dataset) -> int:
    """One that shares no image with this run: further on by the next power of ten."""
    return dataset.seed + 10 ** len(str(len(dataset.images) * dataset.repeats))


def _chapters(facts: Facts, options: Options) -> list[Chapter]:
    if experiment := options.get("experiment"):
        if experiment not in _EXPERIMENTS:
            raise unknown("experiment", experiment, _EXPERIMENTS)
        return [_EXPERIMENTS[experiment](facts)]
    if options.get("index") is not None:
        return [task.close_up(facts, options["index"], bool(options.get("values")))]
    if facts.report.command == "report":
        usual = replace(facts, question=Question.parse())  # its comparison is the lesson's own, whatever was asked
        return [task.chapter(facts, 0), representations.chapter(usual), choosing.chapter(facts), copies.chapter(facts)]
    return [_BY_COMMAND.get(facts.report.command, task.overview)(facts)]


def _commented(commands: Mapping[str, str]) -> str:
    """Each command with its purpose as a shell comment: beside it where there is room, else above it."""
    column = max(map(len, commands))
    lines = []
    for command, purpose in commands.items():
        choices = (f"{command:{column}}  # {purpose}", f"{command}  # {purpose}")
        lines.append(next((line for line in choices if len(line) <= WIDTH - 2), f"# {purpose}\n{command}"))
    return "\n".join(lines)
