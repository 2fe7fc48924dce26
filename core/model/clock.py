"""Time as the records keep it: milliseconds since the epoch, which every SDK can send back."""

import datetime
import time

EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


class Clock:
    """Deadlines, leases and retention go by the clock that they are given, so a test can skip."""

    def now(self) -> int:
        return now()

    def monotonic(self) -> float:
        return time.monotonic()


def now() -> int:
    """For a timestamp that only says when something happened."""
    return time.time_ns() // 1_000_000


def as_datetime(milliseconds: int) -> datetime.datetime:
    return EPOCH + datetime.timedelta(milliseconds=milliseconds)
