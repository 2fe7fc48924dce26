"""Wall-clock time as the records keep it."""

import datetime
import time
from collections.abc import Callable

Clock = Callable[[], int]

EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def now() -> int:
    """Milliseconds since the epoch: the finest time that every SDK can send back unchanged."""
    return time.time_ns() // 1_000_000


def as_datetime(milliseconds: int) -> datetime.datetime:
    return EPOCH + datetime.timedelta(milliseconds=milliseconds)
