"""Bringing the user's processes to rest for a pause or a snapshot, and letting them go again.

The host freezes and flushes a container from outside. Only a guest with its `own_kernel` has to
do that itself.
"""

import contextlib
import os
import threading
import time

from .channel import Channel
from .processes import Processes
from .turns import Turns
from .wire import Fault, Refusal

_WORKLOAD = "/sys/fs/cgroup/workload"
_LONGEST_WAIT = 2.0  # A process that is stuck in the kernel freezes on its way out.


class Freezer:
    def __init__(self, processes: Processes, turns: Turns) -> None:
        self._processes = processes
        self._turns = turns
        self._lock = threading.Lock()

    def freeze(self, channel: Channel, own_kernel: bool) -> None:
        self._turns.freeze(channel)
        if own_kernel:
            os.sync()  # While the servers of FUSE mounts can still answer.
        with self._lock:
            channel.wait(timeout=0)  # A host that gave up waiting may have sent its thaw already.
            self._processes.hold_deadlines()
            if own_kernel:
                _set_frozen(True)
        if own_kernel:
            _wait_until_frozen()
            _flush_root()

    def thaw(self, _: Channel, own_kernel: bool) -> None:
        with self._lock:
            if own_kernel:
                _set_frozen(False)
            self._processes.release_deadlines()
        self._turns.thaw()


def _flush_root() -> None:
    """Unlike `os.sync`, this tells of a write that failed, now or since the last time."""
    import ctypes  # Too large to load in every sandbox.

    root = os.open("/", os.O_RDONLY)
    try:
        if ctypes.CDLL(None).syncfs(root):
            raise Refusal(Fault.DISK_FULL, "the host did not take all of the sandbox's writes")
    finally:
        os.close(root)


def _set_frozen(frozen: bool) -> None:
    # The guest's root may have unmounted it. The host stops the whole machine anyway.
    with contextlib.suppress(OSError), open(f"{_WORKLOAD}/cgroup.freeze", "r+b", 0) as file:
        file.write(b"1" if frozen else b"0")


def _wait_until_frozen() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    with contextlib.suppress(OSError), open(f"{_WORKLOAD}/cgroup.events", "rb", 0) as events:
        while b"frozen 1" not in os.pread(events.fileno(), 256, 0) and time.monotonic() < deadline:
            time.sleep(0.001)
