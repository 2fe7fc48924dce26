"""Flushes running sandboxes' disks, and frees the blocks of the files that they have deleted."""

import asyncio
import contextlib
import fcntl
import io
import logging
import os
import socket
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

from core.guest.client import Guest
from core.guest.model import Command
from core.host import linux
from core.host.cgroups import Cgroup
from core.machines import guest_kit
from core.machines.checkpoints.checkpoint import DISK
from core.machines.machine import Machine, agent_pool
from core.model.errors import GuestError, GuestUnreachable, SpaceError
from core.model.states import State
from core.network.namespace import NetworkNamespace
from core.storage.data_dir import DataDir

log = logging.getLogger(__name__)

_FITRIM, _WHOLE_DISK = 0xC018_5879, struct.pack("3Q", 0, 2**64 - 1, 0)
_AT_ONCE, _TIMEOUT = 16, 60  # For `trim_all`.
# A trim is worthwhile once this many bytes have been deleted, or are allocated to no file.
_DELETED, _UNEXPLAINED = 8 * 2**20, 32 * 2**20


class Trimmer:
    """Decides when one machine's disk is worth trimming."""

    def __init__(self) -> None:
        self._looked_at = self._used = self._slack_after_trim = 0

    def has_written(self, disk: Path) -> bool:
        """Whether the disk has changed since `trim_if_worthwhile` last looked. Blocks."""
        try:
            return disk.stat().st_mtime_ns != self._looked_at
        except FileNotFoundError:
            return False

    async def trim_if_worthwhile(self, machine: Machine) -> None:
        disk, used = await asyncio.to_thread(machine.disk.stat), await machine.disk_used()
        slack = disk.st_blocks * 512 - used
        if self._used - used > _DELETED or slack - self._slack_after_trim > _UNEXPLAINED:
            await machine.trim()
            size = (await asyncio.to_thread(machine.disk.stat)).st_blocks * 512
            # Files may have changed meanwhile. Take the larger use, which favours another trim.
            self._slack_after_trim = size - max(used, await machine.disk_used())
        self._looked_at, self._used = disk.st_mtime_ns, used


def trim_mounted(disk: Path, loops: linux.Loops | None = None) -> None:
    """Trims a container's disk or a volume, which the host's kernel has mounted. Blocks."""
    with linux.opened_loop(disk, loops) as device, linux.mounted_nowhere(device, "ext4") as root:
        linux.sync_file_system(root)
        fcntl.ioctl(root, _FITRIM, _WHOLE_DISK)


async def trim_through(agent: Guest, disk: io.FileIO) -> None:
    """Trims a microVM's disk. Open `disk` first, or it could belong to a later machine."""
    try:
        async with agent.free_blocks() as (spans, connection):
            # Even if this is cancelled, the guest must not write before the last hole is made.
            copies = io.FileIO(os.dup(disk.fileno()), "r+"), connection.dup()
            await asyncio.to_thread(_punch, spans, *copies)
    except GuestUnreachable:
        raise
    except GuestError:  # An agent of protocol 1 can only flush.
        sync = Command([f"{guest_kit.TOOLS}/bin/busybox", "sync"], cwd="/", user="root")
        async for _ in agent.start(sync):
            pass


def _punch(spans: Iterable[range], disk: io.FileIO, connection: socket.socket) -> None:
    with disk, connection:
        size = os.fstat(disk.fileno()).st_size
        for span in spans:
            if unused := range(span.start, min(span.stop, size)):
                linux.punch_hole(disk.fileno(), unused)


async def trim_all(data: DataDir, states: Mapping[str, str]) -> None:
    """Flushes and trims disks from outside the server. `states` has each sandbox's state by id."""
    limit, containers = asyncio.Semaphore(_AT_ONCE), data.runtime() == "container"
    # A paused microVM cannot answer, and it flushed its disk when it was paused.
    unflushed = (State.RUNNING, State.PAUSED) if containers else (State.RUNNING,)

    async def trim_one(sandbox_id: str) -> None:
        disk = data.store / "sandboxes" / sandbox_id / DISK
        try:
            async with limit:
                if containers:
                    await asyncio.to_thread(trim_mounted, disk)
                else:
                    async with asyncio.timeout(_TIMEOUT):
                        await _trim_microvm(disk, data.cgroup.child(sandbox_id))
        except FileNotFoundError:  # It is no longer running.
            pass
        except (SpaceError, OSError) as error:  # One sandbox must not stop the whole backup.
            message = "Sandbox %s did not flush its disk, so its latest writes may be missing: %r"
            log.warning(message, sandbox_id, error)

    await asyncio.gather(*(trim_one(each) for each in states if states[each] in unflushed))


async def _trim_microvm(path: Path, cgroup: Cgroup) -> None:
    with contextlib.ExitStack() as opened:
        disk = opened.enter_context(io.FileIO(path, "r+"))
        if not (pids := cgroup.pids()):
            return
        network = opened.enter_context(contextlib.closing(NetworkNamespace.of_process(pids[0])))
        agent = Guest(opened.enter_context(contextlib.closing(agent_pool(network))))
        await trim_through(agent, disk)
