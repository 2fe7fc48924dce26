"""How much more the store can take. Every method blocks.

A guest acknowledges a write long before the store sees it, so the store must never run out. Its
last `RESERVE` bytes are therefore no part of its room: the guard stops every writer within them.
"""

import contextlib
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
# More cores write more in the moment that it takes to stop them.
RESERVE = (192 + 48 * min(os.cpu_count() or 1, 32)) * _MIB
_HEADROOM = max(3 * 2**30, 3 * RESERVE)  # How far an image keeps ahead.


class Level(NamedTuple):
    spare: int  # Free in the store as it is, less all that is on its way there.
    growth: int  # What its image could still take from the host.
    promised: int  # To the server's own writes.
    size: int = 0  # Of the store as it is.

    @property
    def room(self) -> int:
        """Negative within the reserve."""
        return self.spare + self.growth - self.promised - RESERVE


class Room:
    def __init__(self, data: DataDir, containers: Cgroup | None) -> None:
        """What `containers` write waits in the host's memory, where the store does not count it."""
        self.promised = 0
        self.on_promise: Callable[[], None] = lambda: None
        self._path = data.store
        self._containers = containers
        self._image = image if (image := Image(data)).exists() else None
        self._btrfs = Btrfs.at(self._path)
        self._promising = threading.Lock()

    def level(self) -> Level:
        # In the order in which a write passes through them, so that none is missed.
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
        """Keeps that much from sandboxes, for the server to write in the block."""
        self.require(size, purpose)
        with self._promising:  # Again, for those that passed together.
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
        """What has been deleted counts as free only after this."""
        with linux.opened(self._path) as root:
            linux.sync_file_system(root)

    def grow(self) -> None:
        """Keeps an image ahead of need."""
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
