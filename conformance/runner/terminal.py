"""Prints progress and results. A server's text goes to rich as `Text`, so it is never markup."""

import contextlib
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from conformance.runner.diff import Difference
from conformance.runner.report import Case, Group, Outcome, Report, Tally
from conformance.runner.text import line, plain

_COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "bold red", Outcome.NOT_RUN: "yellow"}


class Terminal:
    """Shows a live progress bar on a terminal, and otherwise prints a line for each case."""

    def __init__(self) -> None:
        self._console = _Console(markup=False, emoji=False, highlight=False)
        name = Column(ratio=1, no_wrap=True, overflow="ellipsis")
        self._bar = Progress(
            BarColumn(24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=name),
            console=self._console,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("Collecting the cases", total=None)
        self._done = self._total = 0

    def say(self, *parts: str | Text) -> None:
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    @contextlib.contextmanager
    def showing_progress(self) -> Iterator[None]:
        with self._bar if self._console.is_interactive else contextlib.nullcontext():
            yield

    def planned(self, cases: list[Case]) -> None:
        self._total = len(cases)
        self._bar.update(self._task, total=self._total)

    def started(self, case: Case) -> None:
        self._bar.update(self._task, description=case.id)

    def finished(self, case: Case) -> None:
        self._done += 1
        self._bar.advance(self._task)
        if case.outcome is Outcome.PASSED and self._console.is_interactive:
            return
        count = f"[{self._done:{len(str(self._total))}}/{self._total}] "
        reason = f": {line(case.reason)}" if case.reason else ""
        self.say(count, _outcome(case), " ", _name(case), reason)

    def stopping(self) -> None:
        self.say("Stopping, and removing what the run made. Interrupt again to leave at once.")

    def summary(self, report: Report) -> None:
        for group in report.groups:
            self._console.print()
            self._console.print(_table(group))
        self._console.print()
        for group in report.groups:
            self.say(f"{group.title}: {group.tally}.")
        if report.stopped:
            self.say(Text(plain(report.stopped), "yellow"))
        failed = [case for case in report.cases if case.outcome is Outcome.FAILED]
        if failed and all(case.extension for case in failed):
            self.say("Only extensions failed, which no other server owes: see --no-extensions.")

    def differences(self, a: Report, b: Report, found: list[Difference]) -> None:
        for side, report in (("A", a), ("B", b)):
            about = f"{report.server_url}, e2b {report.sdk_version}, {report.selection}"
            self.say(f"{side}: {line(about)}")
        for title, extension in (("E2B's behaviour", False), ("SPACE's extensions", True)):
            if group := [each for each in found if each.extension is extension]:
                self.say("\n", Text(title, "bold"))
            for difference in group:
                self.say(f"  {line(difference.id)}")
                self._side("A", difference.a)
                self._side("B", difference.b)
        ids = {case.id for case in a.cases + b.cases}
        self.say(f"\nCases that differ: {len(found)} of {len(ids)}.")
        idle = [{case.id for case in r.cases if case.outcome is Outcome.NOT_RUN} for r in (a, b)]
        if in_neither := idle[0] & idle[1]:
            self.say(f"Cases that ran on neither, and so show nothing: {len(in_neither)}.")

    def _side(self, side: str, case: Case | None) -> None:
        if case is None:
            self.say(f"    {side}: not in this report")
        elif case.outcome is Outcome.PASSED:
            self.say(f"    {side}: ", Text("passed", _COLOURS[case.outcome]))
        else:
            names = ", ".join(each.name for each in case.variants if each.outcome is case.outcome)
            which = f" [{line(names, 80)}]" if names else ""
            outcome = Text(case.outcome.label, _COLOURS[case.outcome])
            self.say(f"    {side}: ", outcome, f"{which}: {line(case.reason)}")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Continues silently, so that after `| head` the run still cleans up and writes reports."""
        self.quiet = True


def _outcome(case: Case) -> Text:
    return Text(f"{case.outcome.label:7}", _COLOURS[case.outcome])


def _name(case: Case) -> str:
    return f"{case.id} (extension)" if case.extension else case.id


def _table(group: Group) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(group.title, min_width=22)
    for outcome in Outcome:
        table.add_column(outcome.label.capitalize(), justify="right")
    for feature, cases in group.features.items():
        tally = Tally.of(cases)
        counts = zip((tally.passed, tally.failed, tally.not_run), Outcome, strict=True)
        table.add_row(feature, *(Text(str(n), _COLOURS[o] if n else "dim") for n, o in counts))
    return table
