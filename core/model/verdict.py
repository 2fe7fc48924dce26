"""What the guard of the store's free space has decided about one sandbox."""

import enum

from core.model.errors import DiskFull


class Verdict(enum.StrEnum):
    FREE = "free"
    CAPPED = "capped"  # Its disk is full, as far as its programs can tell.
    HELD = "held"  # It is capped, and its processes are stopped too.
    UNSTOPPABLE = "unstoppable"  # It is held, but a system call in progress goes on writing.

    @property
    def is_held(self) -> bool:
        return self in (Verdict.HELD, Verdict.UNSTOPPABLE)


def no_room() -> DiskFull:
    return DiskFull("the sandbox is held still until the host's disk has room again")
