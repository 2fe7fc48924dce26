"""Lets the threads that answer requests run ahead of everything else on a host that is full.

No weight does that. The kernel's fair scheduler still gives the lightest task a whole tick now and
then, and a request that passes through several threads meets several such ticks. So these threads
get the lowest real-time priority, which they keep only while they leave half of the CPUs to others.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from core.host import linux

_MOST_CPUS = len(os.sched_getaffinity(0)) / 2
_READINGS_OFF = 10  # After one in which they used more.

_threads: list[threading.Thread] = []
_processes: set[int] = set()


def enrol_this_thread() -> None:
    policy = os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK
    if policy == os.SCHED_OTHER:  # Any other is the operator's choice.
        linux.make_prompt(0, real_time=False)
        _threads.append(threading.current_thread())


@contextlib.contextmanager
def enrolling(pid: int) -> Iterator[None]:
    """Includes the main thread of a helper, which may have given up the right to do this."""
    _processes.add(pid)
    try:
        yield
    finally:
        _processes.remove(pid)


def _enrolled() -> set[int]:
    own = {each.native_id for each in _threads if each.native_id and each.is_alive()}
    return own | _processes if own else own


class Precedence:
    def __init__(self) -> None:
        self._is_needed = False
        self._readings_off = 0
        self._ahead: set[int] = set()
        self._spent: dict[int, float] = {}
        self._read_at = time.monotonic()

    async def check_use(self) -> None:
        """Call each second. It waits for no other thread, which the ones ahead could starve."""
        has_overrun = self._cpus_used(_enrolled()) >= _MOST_CPUS and self._ahead
        self._readings_off = _READINGS_OFF if has_overrun else self._readings_off - 1
        self.set_needed(self._is_needed)

    def set_needed(self, is_needed: bool) -> None:
        self._is_needed, enrolled = is_needed, _enrolled()
        ahead = enrolled if is_needed and self._readings_off <= 0 else set()
        for thread in enrolled & (ahead ^ self._ahead):
            with contextlib.suppress(OSError):  # The host may allow no real-time threads.
                linux.make_prompt(thread, real_time=thread in ahead)
        self._ahead = ahead

    def _cpus_used(self, threads: set[int]) -> float:
        before, self._spent = self._spent, {}
        then, self._read_at = self._read_at, time.monotonic()
        for thread in threads:
            with contextlib.suppress(OSError):  # It has just ended.
                self._spent[thread] = linux.cpu_seconds_of(thread)
        used = sum(spent - before.get(thread, spent) for thread, spent in self._spent.items())
        return used / (self._read_at - then)
