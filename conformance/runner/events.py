"""The JSON messages between the session and its worker process.

The worker gets a `Job` as its argument and prints one `Event` on each line. It stops when its
standard input closes, so it also cleans up when the session's process is killed.
"""

import msgspec

from conformance.runner.report import Case, Variant
from conformance.runner.selection import Selection

Position = tuple[int, int]
"""The index of a case in the plan, and the index of a variant in that case."""


class Job(msgspec.Struct):
    suite: str
    selection: Selection
    fail_fast: bool


class Planned(msgspec.Struct, tag=True):
    features: dict[str, str]
    cases: list[Case]


class Started(msgspec.Struct, tag=True):
    position: Position


class Finished(msgspec.Struct, tag=True):
    position: Position
    variant: Variant


class Stopped(msgspec.Struct, tag=True):
    """The rest of the plan will not run."""

    reason: str


Event = Planned | Started | Finished | Stopped

INTERRUPTED = "The run was interrupted."
