"""Measures and stops sandboxes and volumes for the guard, without the server's help.

Call `enforce` after each `read`. Any call may raise `OSError` while a sandbox starts or ends.
"""

import contextlib
import os
import signal
from pathlib import Path

from core.host import linux
from core.host.cgroups import Cgroup
from core.machines.room.policy import Reading
from core.storage.room import Verdict

_SECTOR, _BLOCK = 512, 4096
_USUAL_RESERVED_BLOCKS = 4096  # Or a fiftieth of a small disk.


class ContainerWriter:
    """Caps the disk by raising ext4's count of reserved blocks, which no process may use."""

    def __init__(self, disk: Path, cgroup: Cgroup, loops: linux.Loops) -> None:
        self._disk, self._cgroup = disk, cgroup
        self._verdict: Verdict | None = None
        with linux.opened_loop(disk, loops) as device:
            self._reserved = _open_reserved(device)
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
                (part.begin_to_freeze if verdict.is_held else part.thaw)()
        if verdict is Verdict.UNSTOPPABLE:
            self._cgroup.child("workload").kill()
        if verdict is Verdict.FREE or self._verdict in (None, Verdict.FREE):
            disk = os.statvfs(f"/proc/{_first_pid(self._cgroup.child('agent'))}/root")
            _cap(self._reserved, disk, verdict is not Verdict.FREE)
        self._verdict = verdict

    def close(self) -> None:
        os.close(self._reserved)


class MicroVmWriter:
    """Stops the VMM by signal. Only the agent can cap the disk, so the server asks for that."""

    def __init__(self, disk: Path, cgroup: Cgroup) -> None:
        self._disk = disk
        self._counters = Path(f"/proc/{(pid := _first_pid(cgroup))}/io")
        self._changed_at, self._counted = disk.stat().st_mtime_ns, self._count()
        self._cache = cgroup.memory_limit() // 5  # Linux throttles writers at this much dirty data.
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
        is_held = verdict.is_held
        # Stop it again if it writes, because the server continues a held VMM to pause it.
        if is_held != self._is_held or (is_held and self._has_written):
            signal.pidfd_send_signal(self._process, signal.SIGSTOP if is_held else signal.SIGCONT)
        self._is_held = is_held

    def close(self) -> None:
        os.close(self._process)

    def _count(self) -> int:
        return int(self._counters.read_bytes().partition(b"\nwrite_bytes:")[2].split()[0])


class VolumeWriter:
    """Caps a volume as a container's disk is capped. To hold it, its sandboxes are held."""

    def __init__(self, disk: Path, loops: linux.Loops) -> None:
        self._disk, self._loops = disk, loops
        self._is_capped: bool | None = None
        with linux.opened_loop(disk, loops) as device:
            self._reserved = _open_reserved(device)
            self._waiting = Path(f"/sys/fs/ext4/{device.name}/delayed_allocation_blocks")

    def read(self) -> Reading:
        os.pread(self._reserved, 32, 0)  # Fails once the volume is unmounted.
        waiting = int(self._waiting.read_bytes()) * _BLOCK
        size = self._disk.stat().st_blocks * _SECTOR + waiting
        return Reading(size, size, waiting)

    def enforce(self, verdict: Verdict) -> None:
        if (is_capped := verdict is not Verdict.FREE) != self._is_capped:
            with (
                linux.opened_loop(self._disk, self._loops) as device,
                linux.mounted_nowhere(device, "ext4") as root,
            ):
                _cap(self._reserved, os.statvfs(root), is_capped)
            self._is_capped = is_capped

    def close(self) -> None:
        os.close(self._reserved)


Writer = ContainerWriter | MicroVmWriter | VolumeWriter


def _open_reserved(device: Path) -> int:
    """Keep the file open, because its path could later refer to another disk on the device."""
    return os.open(f"/sys/fs/ext4/{device.name}/reserved_clusters", os.O_RDWR)


def _cap(reserved: int, disk: os.statvfs_result, is_capped: bool) -> None:
    usual = min(disk.f_blocks // 50, _USUAL_RESERVED_BLOCKS)
    os.pwrite(reserved, b"%d" % (max(disk.f_bfree, usual) if is_capped else usual), 0)


def _first_pid(cgroup: Cgroup) -> int:
    if not (pids := cgroup.pids()):
        raise ProcessLookupError
    return pids[0]
