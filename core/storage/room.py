"""Tracks the free space in the store. Every method blocks.

A guest acknowledges a write long before the store sees it, so the store must never run out. The
last `RESERVE` bytes do not count as free, and the disk guard stops all writers before they run out.
"""

import contextlib
import enum
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from core.host import linux
from core.host.btrfs import Btrfs
from core.host.cgroups import Cgroup
from core.model.errors import DiskFull
from core.storage.data_dir import DataDir
from core.storage.image import STEP, Image

_MIB = 2**20
# More cores can write more in the time that it takes to stop them.
RESERVE = (192 + 48 * min(os.cpu_count() or 1, 32)) * _MIB
_HEADROOM = max(3 * 2**30, 3 * RESERVE)  # The free space that an image grows to keep.


class Level(NamedTuple):
    spare: int  # The store's free bytes, less the writes that have not reached it yet.
    growth: int  # The bytes by which the store's image could still grow.
    promised: int  # The bytes reserved for the server's own writes.
    size: int = 0  # The store's current size.

    @property
    def room(self) -> int:
        """The bytes that sandboxes may still use. This is negative once the reserve is in use."""
        return self.spare + self.growth - self.promised - RESERVE


class Verdict(enum.StrEnum):
    """What the disk guard has decided about one sandbox."""

    FREE = "free"
    CAPPED = "capped"  # Its disk is full, as far as its programs can tell.
    HELD = "held"  # It is capped, and its processes are stopped too.
    UNSTOPPABLE = "unstoppable"  # It is held, but a system call in progress goes on writing.

    @property
    def is_held(self) -> bool:
        return self in (Verdict.HELD, Verdict.UNSTOPPABLE)


def no_room() -> DiskFull:
    return DiskFull("the sandbox is held still until the host's disk has room again")


class Room:
    def __init__(self, data: DataDir, containers: Cgroup | None) -> None:
        """`containers` is the cgroup whose unflushed writes must also count as used space."""
        self.promised = 0
        self.on_promise: Callable[[], None] = lambda: None
        self._path = data.store
        self._containers = containers
        self._image = image if (image := Image(data)).exists() else None
        self._btrfs = Btrfs.at(self._path)
        self._promising = threading.Lock()

    def level(self) -> Level:
        # Read the stages in the order in which a write passes through them, so that none is missed.
        coming = 0
        with contextlib.suppress(FileNotFoundError):  # The cgroup has yet to be made.
            coming += self._containers.unflushed() if self._containers else 0
        coming += self._btrfs.uncommitted() if self._btrfs else 0
        disk = shutil.disk_usage(self._path)
        free = self._btrfs.usable(disk.free, disk.total) if self._btrfs else disk.free
        growth = self._image.possible_growth() if self._image else 0
        return Level(free - coming, growth, self.promised, disk.total)

    def left(self) -> int:
        return max(0, self.level().room)

    def require(self, size: int, purpose: str) -> None:
        if self.left() < size:
            self.commit()
        if (left := self.left()) < size:
            raise DiskFull(
                f"{purpose} takes up to {size // _MIB} MiB, and the host has {left // _MIB} MiB"
            )

    @contextlib.contextmanager
    def reserved(self, size: int, purpose: str) -> Iterator[None]:
        """Reserves `size` bytes for the server to write during the block."""
        self.require(size, purpose)
        with self._promising:  # Check again, in case concurrent callers all passed.
            if self.left() < size:
                raise DiskFull(f"the room for {purpose} has just been taken")
            self.promised += size
        try:
            self.on_promise()
            self.grow()
            yield
        finally:
            with self._promising:
                self.promised -= size
            self.on_promise()

    def commit(self) -> None:
        """Syncs the store. Deleted files count as free space only after this."""
        with linux.opened(self._path) as root:
            linux.sync_file_system(root)

    def grow(self) -> None:
        """Grows the store's image, if it has one, until it has enough free space."""
        while self._image and self._surplus() < 0 and self._image.grow():
            pass

    def is_too_large(self) -> bool:
        return self._image is not None and self._surplus() > 2 * STEP

    def shrink(self) -> None:
        if self._image and self.is_too_large():
            self._image.shrink()

    def _surplus(self) -> int:
        level = self.level()
        return level.spare - level.promised - _HEADROOM
