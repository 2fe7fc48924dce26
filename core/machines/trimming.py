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
from core.model.errors import GuestError, GuestUnreachable

_FITRIM, _WHOLE_DISK = 0xC018_5879, struct.pack("3Q", 0, 2**64 - 1, 0)


def trim_mounted(disk: Path) -> None:
    """A container's, which the host's kernel has mounted. Blocks."""
    with loop.opened(disk) as device, linux.mounted_nowhere(device, "ext4") as root:
        linux.sync_file_system(root)
        fcntl.ioctl(root, _FITRIM, _WHOLE_DISK)


async def trim_through(agent: Guest, disk: io.FileIO) -> None:
    """A microVM's. Open `disk` before looking for `agent`, lest it be a later machine's."""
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
