"""One run of the suite: starts the worker, follows its events and makes the report."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO, Protocol

import msgspec

from conformance.runner import events
from conformance.runner.errors import CannotRun
from conformance.runner.report import Case, Outcome, Report, Variant
from conformance.runner.selection import SUITE, Selection
from conformance.runner.target import Target
from conformance.runner.text import MESSAGE_LIMIT, plain, without_credentials

# These variables make Python drop assertions or raise warnings, or make pytest compute long diffs.
_CHANGES_THE_RUN = ("PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONINSPECT", "CI", "BUILD_NUMBER")
_ORDERLY_STATUSES = (0, 1, 5)  # All passed, some failed, none chosen.
_ABANDONED = "The run was interrupted twice, so some of what it made may be left on the server."


class Progress(Protocol):
    def planned(self, cases: list[Case]) -> None: ...
    def started(self, case: Case) -> None: ...
    def finished(self, case: Case) -> None: ...
    def stopping(self) -> None: ...


def run(
    target: Target,
    selection: Selection,
    progress: Progress,
    *,
    fail_fast: bool = False,
    suite: Path = SUITE,
) -> Report:
    """Runs the suite. An interrupt ends it early with a report, and a second skips the cleanup."""
    started_at, began = datetime.now(UTC).replace(microsecond=0), time.monotonic()
    results = _Results(progress)
    interrupts: list[int] = []
    with (
        on_interrupt(lambda number, _: interrupts.append(number)),
        tempfile.TemporaryFile() as log,
        _start_worker(events.Job(str(suite), selection, fail_fast), target, log) as worker,
    ):
        assert worker.stdin
        assert worker.stdout
        for event in _events_and_ticks(worker.stdout):
            if event:
                results.take(event)
            if interrupts and not worker.stdin.closed:
                worker.stdin.close()
                progress.stopping()
            if len(interrupts) > 1:
                worker.kill()
        status = worker.wait()
        if len(interrupts) > 1:
            results.stopped = _ABANDONED
        elif interrupts:
            results.stopped = events.INTERRUPTED
        elif not results.stopped and not (status in _ORDERLY_STATUSES and results.is_complete):
            results.crashed(f"pytest ended with status {status}:\n{_end_of(log, target)}")
    if not results.cases:
        raise CannotRun(results.stopped or f"The selection is empty: {selection}.")
    return Report(
        suite_version=version("space-sandbox"),
        sdk_version=version("e2b"),
        server_url=target.url,
        started_at=started_at,
        seconds=round(time.monotonic() - began, 1),
        selection=selection,
        stopped=results.stopped,
        features=results.features,
        cases=results.closed(),
    )


@contextlib.contextmanager
def on_interrupt(handler: "signal._HANDLER") -> Iterator[None]:
    """Installs `handler` for Ctrl+C and for termination signals, except those that are ignored."""
    with contextlib.ExitStack() as handlers:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is not signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, handler))
        yield


class _Results:
    def __init__(self, progress: Progress) -> None:
        self.features: dict[str, str] = {}
        self.cases: list[Case] = []
        self.stopped: str | None = None
        self._progress = progress
        self._running: events.Position | None = None

    @property
    def is_complete(self) -> bool:
        return not any(map(_unreached, self.cases))

    def take(self, event: events.Event) -> None:
        match event:
            case events.Planned():
                self.features, self.cases = event.features, event.cases
                self._progress.planned(self.cases)
            case events.Started():
                self._running = event.position
                self._progress.started(self.cases[event.position[0]])
            case events.Finished():
                self._running = None
                case = self.cases[event.position[0]]
                case.variants[event.position[1]] = event.variant
                case.outcome = Outcome.of_all(each.outcome for each in case.variants)
                if not _unreached(case):
                    self._progress.finished(case)
            case events.Stopped():
                self.stopped = event.reason

    def crashed(self, how: str) -> None:
        self.stopped = how
        if position := self._running:
            name = self.cases[position[0]].variants[position[1]].name
            self.take(events.Finished(position, Variant(name, Outcome.FAILED, reason=how)))

    def closed(self) -> list[Case]:
        for case in self.cases:
            for variant in _unreached(case):
                variant.reason = (self.stopped or "").partition("\n")[0].rstrip(":")
        return self.cases


def _unreached(case: Case) -> list[Variant]:
    return [each for each in case.variants if each.outcome is Outcome.NOT_RUN and not each.reason]


def _start_worker(job: events.Job, target: Target, log: IO[bytes]) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in target.environment(os.environ).items()
        if not name.startswith("PYTEST_") and name not in _CHANGES_THE_RUN
    }
    # The worker must import what this process does, not the user's packages of the same names.
    # It gets this process's import path, and -P keeps the user's directory from going before it.
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-P", "-m", "conformance.runner.worker"]
    return subprocess.Popen(
        [*command, msgspec.json.encode(job).decode()],
        env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        # Keep the terminal's Ctrl+C from the worker. One option is for POSIX, and one for Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _events_and_ticks(pipe: IO[bytes]) -> Iterator[events.Event | None]:
    """Yields each event, or None after 0.1 s. A thread reads, as pipes block signals on Windows."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        for line in pipe:
            lines.put(line)
        lines.put(b"")

    threading.Thread(target=read, daemon=True).start()
    decoder = msgspec.json.Decoder(events.Event)
    while True:
        try:
            line = lines.get(timeout=0.1)
        except queue.Empty:
            yield None
            continue
        if not line.endswith(b"\n"):
            return
        yield decoder.decode(line)


def _end_of(log: IO[bytes], target: Target) -> str:
    log.seek(0)
    text = without_credentials(log.read().decode(errors="replace"), target.api_key)
    return plain(text.strip()[-MESSAGE_LIMIT // 2 :])
