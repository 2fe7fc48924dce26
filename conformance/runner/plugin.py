"""The pytest plugin that selects the cases, reports each result, and cleans up when stopped."""

import contextlib
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import pytest

from conformance.belongings import kill_every_command
from conformance.runner import events, preflight
from conformance.runner.errors import CannotRun
from conformance.runner.report import Case, Outcome, Variant
from conformance.runner.selection import feature_of
from conformance.runner.target import Target
from conformance.runner.text import plain, without_credentials

_SECONDS_TO_FINISH = 3
_SECONDS_TO_NOTICE = 0.5
_SECONDS_TO_COME_BACK = 5


class Plugin:
    def __init__(self, job: events.Job, target: Target, tell: Callable[[events.Event], None]):
        self._job = job
        self._target = target
        self._tell = tell
        self._plan: dict[pytest.Item, tuple[events.Position, Variant]] = {}
        self._must_stop = False
        self._in_test_body = False

    def stop(self) -> None:
        """Stops the run. Call this from a separate thread, because it never returns.

        The current case gets time to finish, since an interrupted create could outlast the cleanup.
        """
        self._must_stop = True
        while True:
            time.sleep(_SECONDS_TO_FINISH)
            if hasattr(signal, "pthread_kill"):  # This also interrupts a blocking system call.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                signal.raise_signal(signal.SIGINT)
            time.sleep(_SECONDS_TO_NOTICE)
            if self._in_test_body:
                # The sync SDK waits in native code, where no signal handler runs until data comes.
                # Killing its command ends the wait, and leaves the sandbox to the fixtures.
                with contextlib.suppress(Exception):  # The next round tries again.
                    kill_every_command()

    def on_signal(self, *_: object) -> None:
        """Interrupts only a test's body, never a fixture that is creating or removing things."""
        self._must_stop = True
        if self._in_test_body:
            self._in_test_body = False
            raise KeyboardInterrupt

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        pytest.register_assert_rewrite("conformance.wire")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            why = self._fit(report.longreprtext)
            self._tell(events.Stopped(f"The suite's {report.nodeid} did not load:\n{why}"))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        features: dict[str, str] = {}
        cases: list[Case] = []
        for case, members in _cases(items):
            essential = any(item.get_closest_marker("essential") for item in members)
            if self._job.selection.takes(case.id, essential=essential, extension=case.extension):
                for number, item in enumerate(members):
                    self._plan[item] = ((len(cases), number), case.variants[number])
                features[case.feature] = (members[0].module.__doc__ or "").strip().split("\n")[0]
                cases.append(case)
        items[:] = [item for item in items if item in self._plan]
        self._tell(events.Planned(features, cases))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        position, variant = self._plan[item]
        self._tell(events.Started(position))
        result = yield
        self._tell(events.Finished(position, variant))
        return result

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        try:
            if self._must_stop:
                raise KeyboardInterrupt
            self._in_test_body = True
            return (yield)
        except KeyboardInterrupt:
            pytest.skip(events.INTERRUPTED)
        finally:
            self._in_test_body = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        _, variant = self._plan[item]
        variant.seconds = round(variant.seconds + call.duration, 3)
        if variant.outcome is not Outcome.FAILED:  # Keep the first failure, which caused the rest.
            self._record(variant, report, call)
        # If this is set before the teardown, pytest tears down the shared fixtures too.
        if not item.session.shouldstop and (reason := self._reason_to_stop(report)):
            item.session.shouldstop = reason
            self._tell(events.Stopped(reason))
        return report

    def _record(
        self, variant: Variant, report: pytest.TestReport, call: pytest.CallInfo[None]
    ) -> None:
        if report.passed:
            if call.when == "call":
                variant.outcome = Outcome.PASSED
        elif call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
            variant.outcome = Outcome.NOT_RUN
            variant.reason = self._fit(str(call.excinfo.value)) or "The case gave no reason."
        else:  # An expected failure too: the server did not do what the case asks.
            phase = "" if call.when == "call" else f"In {call.when}: "
            what = _describe(call.excinfo.value) if call.excinfo else report.longreprtext
            variant.outcome, variant.reason = Outcome.FAILED, self._fit(phase + what)
            if call.excinfo:
                variant.trace = self._fit(_trace(call.excinfo.value, Path(self._job.suite)))

    def _reason_to_stop(self, report: pytest.TestReport) -> str | None:
        if self._must_stop:
            return events.INTERRUPTED
        if report.failed and (fault := self._why_the_server_is_gone()):
            return f"The server stopped answering: {fault}"
        if report.failed and self._job.fail_fast:
            return "The run stopped at its first failure."
        return None

    def _why_the_server_is_gone(self) -> CannotRun | None:
        deadline = time.monotonic() + _SECONDS_TO_COME_BACK
        while True:
            try:
                preflight.check_api(self._target)
            except CannotRun as fault:
                if time.monotonic() > deadline:
                    return fault
                time.sleep(0.5)
            else:
                return None

    def _fit(self, text: str) -> str:
        return plain(without_credentials(text, self._target.api_key))


def _cases(items: list[pytest.Function]) -> Iterator[tuple[Case, list[pytest.Function]]]:
    """Groups variants into cases. A function's `extension` variants form a case of their own."""
    functions: dict[tuple[str, str], dict[bool, list[pytest.Function]]] = {}
    for item in items:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        name = ".".join([*classes, item.originalname.removeprefix("test_")])
        groups = functions.setdefault((feature_of(item.path), name), {})
        groups.setdefault(bool(item.get_closest_marker("extension")), []).append(item)
    for (feature, name), groups in functions.items():
        for extension, members in groups.items():
            suffix = "_(extension)" if extension and len(groups) > 1 else ""
            variants = [Variant(plain(item.name.partition("[")[2][:-1])) for item in members]
            yield Case(feature, name + suffix, extension, Outcome.NOT_RUN, variants), members


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(_describe, error.exceptions))
    if isinstance(error, AssertionError | pytest.fail.Exception) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _trace(error: BaseException, suite: Path) -> str:
    """Formats only the suite's frames. The SDK's would add little but the user's local paths."""
    return "\n".join(
        f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent == suite
    )
