"""The spill file, where a gateway that loses its server writes the audit records it still holds.

The server creates and locks the file, and the gateway inherits the lock. A server that can take the
lock therefore knows that the gateway has ended. Every function here blocks.
"""

import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

import msgspec

from core.attachments.egress.control import Delivery
from core.host import linux

_RESERVED = 2 * 2**20  # Bytes allocated in advance, in case the disk is full when they are needed.
_LOCK_TIMEOUT = 5.0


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
    """Waits for the gateway to end. Returns None if it ended without writing the file."""
    with contextlib.suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while not linux.try_to_lock(file.fileno()) and time.monotonic() < deadline:
            time.sleep(0.02)
        length = min(int.from_bytes(file.read(8)), os.fstat(file.fileno()).st_size)
        return msgspec.msgpack.decode(file.read(length), type=list[Delivery])
    return None
