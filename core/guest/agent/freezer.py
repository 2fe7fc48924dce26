"""Freezes the user's processes for a pause or a snapshot, and thaws them afterwards.

The host freezes and flushes a container from outside. Only a microVM, which has its `own_kernel`,
must do that itself.
"""

import contextlib
import os
import threading
import time

from . import cgroup
from .channel import Channel
from .locks import FileLocks
from .processes import Processes
from .volumes import Volumes
from .wire import Fault, Refusal

_LONGEST_WAIT = 2.0  # Wait no longer: a process stuck in the kernel freezes when it leaves it.
_TRIES, _POLLS_PER_TRY = 60, 25  # For a moment without locks. That is about two seconds.


class Freezer:
    def __init__(self, processes: Processes, file_locks: FileLocks, volumes: Volumes) -> None:
        self._volumes = volumes
        self._processes = processes
        self._file_locks = file_locks
        self._lock = threading.Lock()

    def freeze(self, channel: Channel, own_kernel: bool) -> None:
        self._file_locks.freeze(channel)
        if own_kernel:
            os.sync()  # Sync before freezing, while the servers of FUSE mounts can still answer.
        with self._lock:
            channel.wait(timeout=0)  # Stop if the host gave up. It may have sent its thaw already.
            self._processes.hold_deadlines()
            if own_kernel:
                _set_frozen(True)
        if own_kernel:
            _wait_until_frozen()
            self._go_on_until_unlocked(channel)
            _flush("/")
            for path in self._volumes.paths():
                with contextlib.suppress(OSError, Refusal):  # The writer is told of a full volume.
                    _flush(path)

    def thaw(self, _: Channel, own_kernel: bool) -> None:
        self._volumes.drop_unless_wanted()
        with self._lock:
            if own_kernel:
                _set_frozen(False)
            self._processes.release_deadlines()
        self._file_locks.thaw()

    def _go_on_until_unlocked(self, channel: Channel) -> None:
        """A lock on a volume would keep other sandboxes waiting, and may not survive a suspend."""
        for _ in range(_TRIES):
            if not self._volumes.has_locks():
                return
            with self._lock:
                channel.wait(timeout=0)
                _set_frozen(False)
                for _ in range(_POLLS_PER_TRY):
                    time.sleep(0.001)
                    if not self._volumes.has_locks():
                        break
                _set_frozen(True)
            _wait_until_frozen()


def _flush(path: str) -> None:
    """Flushes a file system. Unlike `os.sync`, this reports writes that failed since last time."""
    import ctypes  # Too large to load in every sandbox.

    root = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None).syncfs(root):
            raise Refusal(Fault.DISK_FULL, "the host did not take all of the sandbox's writes")
    finally:
        os.close(root)


def _set_frozen(frozen: bool) -> None:
    # The guest's root may have unmounted the cgroup. The host stops the whole machine anyway.
    with contextlib.suppress(OSError), open(f"{cgroup.ROOT}/cgroup.freeze", "r+b", 0) as file:
        file.write(b"1" if frozen else b"0")


def _wait_until_frozen() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    with contextlib.suppress(OSError), open(f"{cgroup.ROOT}/cgroup.events", "rb", 0) as events:
        while b"frozen 1" not in os.pread(events.fileno(), 256, 0) and time.monotonic() < deadline:
            time.sleep(0.001)
