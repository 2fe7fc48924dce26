"""Flushing a running sandbox's disk, and freeing the blocks of the files that it has deleted."""

import asyncio
import fcntl
import io
import os
import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from core.guest.client import Guest
from core.guest.model import Command
from core.host import linux, loop
from core.machines import guest_kit
from core.machines.machine import Machine
from core.model.errors import GuestError, GuestUnreachable

_FITRIM, _WHOLE_DISK = 0xC018_5879, struct.pack("3Q", 0, 2**64 - 1, 0)


# A trim is worthwhile once so many bytes of files have gone, or so many belong to no file.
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
            # Whichever way its files changed meanwhile, err towards another trim.
            self._slack_after_trim = size - max(used, await machine.disk_used())
        self._looked_at, self._used = disk.st_mtime_ns, used


def trim_mounted(disk: Path) -> None:
    """Trims a container's disk, which the host's kernel has mounted. Blocks."""
    with loop.opened(disk) as device, linux.mounted_nowhere(device, "ext4") as root:
        linux.sync_file_system(root)
        fcntl.ioctl(root, _FITRIM, _WHOLE_DISK)


async def trim_through(agent: Guest, disk: io.FileIO) -> None:
    """Trims a microVM's disk. Open `disk` first, or it could belong to a later machine."""
    try:
        async with agent.free_blocks() as (spans, line):
            # Even if this is cancelled, the guest must not write before the last hole is made.
            copies = io.FileIO(os.dup(disk.fileno()), "r+"), line.dup()
            await asyncio.to_thread(_punch, spans, *copies)
    except GuestUnreachable:
        raise
    except GuestError:  # An agent of protocol 1 can only flush.
        sync = Command([f"{guest_kit.TOOLS}/bin/busybox", "sync"], cwd="/", user="root")
        async for _ in agent.start(sync):
            pass


def _punch(spans: Iterable[range], disk: io.FileIO, line: socket.socket) -> None:
    with disk, line:
        size = os.fstat(disk.fileno()).st_size
        for span in spans:
            if unused := range(span.start, min(span.stop, size)):
                linux.punch_hole(disk.fileno(), unused)
