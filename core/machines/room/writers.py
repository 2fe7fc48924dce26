"""Sandboxes as the guard measures and stops them: from outside, and with no word from the server.

Any call may raise `OSError`, since a sandbox may be starting or ending.
"""

import contextlib
import os
import signal
from pathlib import Path
from typing import Protocol

from core.host import loop
from core.host.cgroups import Cgroup
from core.machines.room.policy import Reading
from core.model.verdict import Verdict

_SECTOR = 512
_USUAL_RESERVED_BLOCKS = 4096  # Or a fiftieth of a small disk.
_STOPPED = (Verdict.HELD, Verdict.UNSTOPPABLE)


class Writer(Protocol):
    def read(self) -> Reading: ...

    def enforce(self, verdict: Verdict) -> None:
        """Call after each reading."""

    def close(self) -> None: ...


class ContainerWriter:
    """The cap is ext4's count of blocks that it keeps for itself, which no process may take."""

    def __init__(self, disk: Path, cgroup: Cgroup, loops: dict[str, list[Path]]) -> None:
        self._disk, self._cgroup = disk, cgroup
        self._verdict: Verdict | None = None
        with loop.opened(disk, loops) as device:
            # Unlike its path, this never comes to mean the next disk that the device is given to.
            self._reserved = os.open(f"/sys/fs/ext4/{device.name}/reserved_clusters", os.O_RDWR)
            self._counters = Path(f"/sys/block/{device.name}/stat")

    def read(self) -> Reading:
        os.pread(self._reserved, 32, 0)  # Fails once the disk is unmounted.
        unflushed = self._cgroup.unflushed()
        flushed = int(self._counters.read_bytes().split()[6]) * _SECTOR
        return Reading(self._disk.stat().st_blocks * _SECTOR + unflushed, flushed + unflushed)

    def enforce(self, verdict: Verdict) -> None:
        if verdict is self._verdict:
            return
        for part in (self._cgroup.child("workload"), self._cgroup.child("agent")):
            with contextlib.suppress(FileNotFoundError):  # On cgroup v1, the first freezes both.
                (part.begin_to_freeze if verdict in _STOPPED else part.thaw)()
        if verdict is Verdict.UNSTOPPABLE:
            self._cgroup.child("workload").kill()
        if verdict is Verdict.FREE or self._verdict in (None, Verdict.FREE):
            self._cap(verdict is not Verdict.FREE)
        self._verdict = verdict

    def close(self) -> None:
        os.close(self._reserved)

    def _cap(self, is_capped: bool) -> None:
        disk = os.statvfs(f"/proc/{_first_pid(self._cgroup.child('agent'))}/root")
        usual = min(disk.f_blocks // 50, _USUAL_RESERVED_BLOCKS)
        os.pwrite(self._reserved, b"%d" % (max(disk.f_bfree, usual) if is_capped else usual), 0)


class MicroVmWriter:
    """Only its agent can cap its disk, so that is left to the server."""

    def __init__(self, disk: Path, cgroup: Cgroup) -> None:
        self._disk = disk
        self._counters = Path(f"/proc/{(pid := _first_pid(cgroup))}/io")
        self._changed_at, self._counted = disk.stat().st_mtime_ns, self._count()
        self._cache = cgroup.memory_limit() // 5  # Where Linux makes writers wait.
        self._written, self._has_written = 0, False
        self._is_held: bool | None = None
        self._process = os.pidfd_open(pid)

    def read(self) -> Reading:
        signal.pidfd_send_signal(self._process, 0)  # Fails once it has ended.
        disk, counted = self._disk.stat(), self._count()
        self._has_written = disk.st_mtime_ns != self._changed_at
        if self._has_written:  # Otherwise it is saving its memory, for which room was reserved.
            self._written += counted - self._counted
        self._changed_at, self._counted = disk.st_mtime_ns, counted
        return Reading(disk.st_blocks * _SECTOR, self._written, self._cache)

    def enforce(self, verdict: Verdict) -> None:
        is_held = verdict in _STOPPED
        # The server lets a held one go on for long enough to pause it.
        if is_held != self._is_held or (is_held and self._has_written):
            signal.pidfd_send_signal(self._process, signal.SIGSTOP if is_held else signal.SIGCONT)
        self._is_held = is_held

    def close(self) -> None:
        os.close(self._process)

    def _count(self) -> int:
        return int(self._counters.read_bytes().partition(b"\nwrite_bytes:")[2].split()[0])


def _first_pid(cgroup: Cgroup) -> int:
    if not (pids := cgroup.pids()):
        raise ProcessLookupError
    return pids[0]
