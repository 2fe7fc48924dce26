"""The result of a run, and its JSON form. `docs/conformance.md` describes each field."""

import enum
import json
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

import msgspec

from conformance.runner.errors import CannotRun
from conformance.runner.selection import Selection
from conformance.runner.text import line

FORMAT = 1
"""Rises when a field goes or changes its meaning. Readers ignore fields that they do not know."""

_FILE_LIMIT = 64 << 20


class Outcome(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not_run"

    @classmethod
    def of_all(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        seen = set(outcomes)
        if cls.FAILED in seen:
            return cls.FAILED
        return cls.PASSED if seen == {cls.PASSED} else cls.NOT_RUN

    @property
    def label(self) -> str:
        return self.replace("_", " ")


class Variant(msgspec.Struct):
    """One run of a case with one set of parameters, for example through the async SDK."""

    name: str
    outcome: Outcome = Outcome.NOT_RUN
    seconds: float = 0
    reason: str = ""
    trace: str = ""


class Case(msgspec.Struct):
    """One test function."""

    feature: str
    name: str
    extension: bool
    outcome: Outcome
    variants: Annotated[list[Variant], msgspec.Meta(min_length=1)]

    @property
    def id(self) -> str:
        return f"{self.feature}/{self.name}"

    @property
    def reason(self) -> str:
        return next((each.reason for each in self.variants if each.outcome is self.outcome), "")


class Tally(msgspec.Struct):
    passed: int
    failed: int
    not_run: int

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Self:
        counts = Counter(case.outcome for case in cases)
        return cls(counts[Outcome.PASSED], counts[Outcome.FAILED], counts[Outcome.NOT_RUN])

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.not_run

    def __str__(self) -> str:
        return f"{self.passed} of {self.total} passed, {self.failed} failed, {self.not_run} not run"


class Group(msgspec.Struct):
    """Cases that are counted together: E2B's behaviour, or SPACE's extensions."""

    title: str
    extension: bool
    tally: Tally
    features: dict[str, list[Case]]


class Report(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT
    suite_version: str
    sdk_version: str
    server_url: str
    started_at: datetime
    seconds: float
    selection: Selection
    stopped: str | None
    features: dict[str, str]
    cases: list[Case]

    @property
    def succeeded(self) -> bool:
        tally = Tally.of(self.cases)
        return not self.stopped and tally.passed > 0 and tally.failed == 0

    @property
    def groups(self) -> list[Group]:
        groups = []
        for title, extension in (("E2B's behaviour", False), ("SPACE's extensions", True)):
            if cases := [case for case in self.cases if case.extension is extension]:
                features: dict[str, list[Case]] = {}
                for case in cases:
                    features.setdefault(case.feature, []).append(case)
                groups.append(Group(title, extension, Tally.of(cases), features))
        return groups

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def load(path: Path) -> Report:
    def refuse(why: str) -> CannotRun:
        return CannotRun(
            f"{path} is not a conformance report: {line(why)}. "
            "Give the report.json that `space conformance` wrote."
        )

    try:
        with path.open("rb") as file:
            content = file.read(_FILE_LIMIT + 1)
    except OSError as error:
        raise CannotRun(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _FILE_LIMIT:
        raise refuse(f"it is over {_FILE_LIMIT >> 20} MiB")
    try:
        fields = json.loads(content)  # This also accepts UTF-16 and a BOM, from Windows.
    except (ValueError, RecursionError) as error:
        raise refuse(f"it is not JSON ({error})" if content.strip() else "it is empty") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise refuse("it has no whole number as its format_version")
    if version > FORMAT:
        raise CannotRun(f"{path} is in format {version}, and this release reads {FORMAT}. Upgrade.")
    try:
        report = msgspec.convert(fields, Report)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise refuse(str(error)) from None
    for case_id, count in Counter(case.id for case in report.cases).items():
        if count > 1:
            raise refuse(f"it has {case_id} {count} times")
    for case in report.cases:
        if case.outcome is not Outcome.of_all(each.outcome for each in case.variants):
            raise refuse(f"the outcome of {case.id} does not follow from its variants")
    return report
