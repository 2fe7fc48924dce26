"""The file in which a gateway that has lost its server leaves the decisions that it still held.

The server makes it, and the gateway inherits it, locked. So whoever gets the lock next, this server
or a later one, knows that the gateway has ended. Everything here blocks.
"""

import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

import msgspec

from core.attachments.egress.control import Delivery

_RESERVED = 2 * 2**20  # For the day when the disk is full.
_LONGEST_WAIT = 5.0


def create(path: Path) -> BinaryIO:
    path.unlink(missing_ok=True)
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    except OSError:  # A full disk must not cut every sandbox off.
        return open(os.devnull, "wb")
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with contextlib.suppress(OSError):
        os.posix_fallocate(descriptor, 0, _RESERVED)
        os.fsync(descriptor)
    return open(descriptor, "wb")


def write(descriptor: int, deliveries: list[Delivery]) -> None:
    packed = msgspec.msgpack.encode(deliveries)
    with contextlib.suppress(OSError), open(descriptor, "wb", closefd=False) as file:
        file.write(len(packed).to_bytes(8))
        file.write(packed)


def read(path: Path) -> list[Delivery] | None:
    """None if the gateway did not get to write it."""
    with contextlib.suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
        deadline = time.monotonic() + _LONGEST_WAIT
        while not _try_to_lock(file) and time.monotonic() < deadline:
            time.sleep(0.02)
        length = min(int.from_bytes(file.read(8)), os.fstat(file.fileno()).st_size)
        return msgspec.msgpack.decode(file.read(length), type=list[Delivery])
    return None


def _try_to_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
