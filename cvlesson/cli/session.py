"""One run of a command. Results go to standard output; progress, warnings and errors to standard error."""

import errno
import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import typer
from rich.console import Console

from cvlesson import api
from cvlesson.api.loading import load_unlabelled
from cvlesson.cli.options import GATES, READING, SPLITTING, TABLES, Options
from cvlesson.export.output import Output, Outputs, may_be_data, replaces_input
from cvlesson.render import terminal, text
from cvlesson.render.blocks import Report, Section, Table
from cvlesson.render.formatting import printable
from cvlesson.reporting.gates import Gates
from cvlesson.selection.question import Question
from cvlesson.utils import progress
from cvlesson.utils.errors import InputError, unknown
from cvlesson.utils.quoting import flag

PATIENCE_SECONDS = 1.0  # a quicker command shows no progress bar
_REFRESH_SECONDS = 0.1
_WRITERS = {"json": text.as_json, "csv": text.as_csv, "markdown": text.as_markdown}


class Session:
    """Checks all that it can before any image is read, so that a typing error costs no wait."""

    def __init__(self, command: str, options: Options) -> None:
        if options.data and options.count is not None:
            raise InputError("--count sizes the lesson, not --data", "give --split in counts to use fewer images")
        stray = [name for name, value in options.given(*READING).items() if (name, value) != ("group_by", "none")]
        if stray and not options.data:
            raise InputError(f"{flag(stray[0])} needs --data", "name your images with --data PATH")
        if options.table is not None and options.table not in TABLES:
            raise unknown("table", options.table, TABLES)
        self.options = options
        self.settings = options.given(*GATES, "cluster")  # the keywords that every call of the API takes
        self.gates = Gates.parse(command, **options.given(*GATES))
        self.gates.check_grouping(options.group_by)
        self.recipe = api.load_recipe(options.recipe, options.model) if options.recipe else None
        self.representations: list[str | api.Recipe] = [*(options.repr or ()), *filter(None, [self.recipe])]
        self.probes, self.transforms = options.probe or (), options.try_ or ()
        self.question = Question.parse(self.representations, self.probes, self.transforms)
        self.outputs = Outputs(options.force, filter(None, (options.data, options.recipe, options.against)))
        self._named: list[Output] = []

    def output(self, path: Path | None, option: str, *suffixes: str) -> Output | None:
        """Checks a file or folder for `finish` to write."""
        if path is None:
            return None
        is_read = path.is_file() and path.resolve() in map(Path.resolve, self.options.decisions or ())
        if is_read and (option == "--out" or may_be_data(path)):
            raise replaces_input(path)
        self._named.append(self.outputs.add(path, option, suffixes))
        return self._named[-1]

    def load(self) -> api.Data:
        options = self.options
        self.output(options.save_split, "--save-split", ".csv")  # last, since it may lie in another output
        if not options.data:
            return api.load_lesson(**options.given(*SPLITTING, "count"))
        return self._guarded(api.load(options.data, **options.given(*READING, *SPLITTING, "model", "cache", "cluster")))

    def load_unlabelled(self, **reading: Any) -> api.Data:
        reading = self.options.given(*READING, "seed", "cache") | reading
        return self._guarded(load_unlabelled(self.options.data, **reading))

    def _guarded(self, data: api.Data) -> api.Data:
        self.outputs.guard(map(data.dataset.images.path, range(len(data.dataset.images))))
        return data

    def refuse(self, why: str, *names: str) -> None:
        """Options that would have no effect."""
        if stray := list(self.options.given(*names)):
            raise InputError(f"{flag(stray[0])} does not go with {why}", "drop one of them")

    def shown(self, report: Report) -> Report:
        """What will be printed. Called before the outputs are published, since it may refuse `--table`."""
        return report.only(self.options.table) if self.options.table else report

    def finish(self, answer: api.Answer, *, ascii_only: bool = False, code: str | None = None) -> None:
        """Writes the outputs, prints the answer, and exits with status 1 if a gate failed."""
        shown = self.shown(answer.report)
        with self.outputs.writing():
            for output in self._named:
                if code and output.suffix == ".py":
                    output.draft.write_text(code, encoding="utf-8")
                    code = None
                else:
                    answer.write(output)
        self.print(shown, ascii_only=ascii_only, code=code)
        if not answer.passed:
            raise typer.Exit(1)

    def print(self, report: Report, *, ascii_only: bool = False, code: str | None = None) -> None:
        form, details = self.options.format, self.options.details or self.options.table is not None
        if code and form == "json":
            report = report._replace(sections=[*report.sections, Section("", [Table("export", "", [{"code": code}])])])
            code = None
        stream = sys.stderr if code else sys.stdout  # standard output holds code alone, so that it can go to a file
        with _writing(stream):
            if form == "table":
                report = report if details else terminal.fitted(report)
                terminal.show(report, _Console(stream), ascii_only=ascii_only, details=details)
            else:
                stream.write(_WRITERS[form](report))
        with _writing(sys.stdout):
            sys.stdout.write(code or "")
        for note in report.notes:
            if note.level == "warning" or form == "csv":
                say("failed:" if note.code == "gate" else f"{note.level}:", note.text)
        for output in self._named if sys.stderr.isatty() and not self.options.quiet else ():
            say("wrote:", str(output.path))


def prepare() -> None:
    """A closed stream swallows what it gets. Files and pipes get UTF-8 on every system."""
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def say(label: str, message: str) -> None:
    """A labelled message on standard error, never folded, so that paths in it can be copied."""
    lines = "\n".join(map(printable, message.split("\n"))) if label == "error:" else printable(message)
    with suppress(InputError), _writing(sys.stderr):
        print(f"{label:6} {lines}", file=sys.stderr)


class _Console(Console):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(file=stream, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1, which is that of a failed gate."""
        raise BrokenPipeError


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    try:
        yield
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would fail again as it exits
        # A reader that has seen enough is no fault. Windows reports that as EINVAL.
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:
            raise InputError(f"cannot write the result: {error.strerror}", "free some space") from None


def showing_progress(wanted: bool) -> AbstractContextManager[object]:
    if not wanted or not sys.stderr.isatty():
        return progress.listening(None)
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    due = time.monotonic() + PATIENCE_SECONDS
    columns = ("{task.description}", BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn())
    # With no thread of its own, the bar leaves the process safe to fork.
    bars = Progress(*columns, console=_Console(sys.stderr), transient=True, auto_refresh=False, redirect_stdout=False)

    @contextmanager
    def task(title: str, total: int) -> Iterator[progress.Advance]:
        def advance(count: int) -> None:
            nonlocal due
            bars.advance(number, count)
            if time.monotonic() >= due:
                due = time.monotonic() + _REFRESH_SECONDS
                bars.start()
                bars.refresh()

        number = bars.add_task(title, total=total)
        try:
            advance(0)
            yield advance
        finally:
            bars.remove_task(number)
            if not bars.tasks and bars.live.is_started:
                bars.stop()

    return progress.listening(task)
