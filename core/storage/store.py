"""The store holds disks and memory images, on a file system that can reflink files.

That file system is a btrfs `Image` in the data directory, or the directory's own dedicated disk.
"""

import fcntl
import math
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from core.host import files, linux, programs
from core.host.cache import Artifact
from core.host.cgroups import Cgroup
from core.model.errors import HostError
from core.storage.data_dir import DataDir
from core.storage.image import Image
from core.storage.room import Room

VOLUMES = "volumes"  # Has a directory for each volume, named by its id.

_BORROWED = 3600
_FICLONE = 0x4004_9409


def clone(source: Path, target: Path) -> None:
    with source.open("rb") as original, target.open("xb") as copy:
        fcntl.ioctl(copy, _FICLONE, original.fileno())


class Store:
    def __init__(
        self, data: DataDir, *, dedicated_disk: bool = False, containers: Cgroup | None = None
    ) -> None:
        """Opens the store. `dedicated_disk` matters only when the store is first created."""
        self.data, self.path = data, data.store
        self._lock = threading.Lock()
        self._held_until: dict[str, float] = {}
        self.path.mkdir(exist_ok=True)
        image = Image(data)
        if not (image.exists() or any(self.path.iterdir())):
            if not dedicated_disk:
                image.make()
            elif not _can_clone(self.path):
                raise HostError(f"--dedicated-disk needs btrfs or XFS at {data.path}.")
        self.is_image = image.exists()
        if self.is_image:
            image.mount()
        self.room = Room(data, containers)
        self.room.grow()

    def directory(self, name: str) -> Path:
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def keep(self, artifact: Artifact) -> Path:
        """Returns a read-only copy of a cached file, which survives deletion of the cache."""

        def copy(home: Path) -> None:
            with self.room.reserved(artifact.path.stat().st_blocks * 512, artifact.path.name):
                programs.run("cp", "--reflink=auto", "--", artifact.path, home)

        return self.add(artifact.digest, copy, math.inf)

    def add(self, name: str, fill: Callable[[Path], object], hold: float = _BORROWED) -> Path:
        """Returns the blob `name`. If it is missing, `fill` puts its one file in a directory."""
        with self._lock:
            self._hold(name, hold)
            if not (home := self.directory("blobs") / name).exists():
                with files.staged_directory(home) as stage:
                    fill(stage)
                    next(stage.iterdir()).chmod(0o555)
        return self._blob(name)

    def borrow(self, name: str) -> Path | None:
        """Returns the blob if it exists, and keeps it for long enough to be hard-linked."""
        with self._lock:
            self._hold(name, _BORROWED)
            return self._blob(name) if (self.path / "blobs" / name).exists() else None

    def mounted(self, digest: str) -> Path:
        """Mounts an image once for all containers, so that they share its pages in memory."""
        target = self.directory("mounts") / digest
        if not target.is_mount():
            with self._lock:
                target.mkdir(exist_ok=True)
                if not target.is_mount():
                    flags = linux.MS_RDONLY | linux.MS_NODEV | linux.MS_NOSUID
                    linux.mount_image(self._blob(digest), target, "ext4", flags)
        return target

    def collect(self) -> None:
        """Removes the blobs that this server does not hold, and that no checkpoint links to."""
        with self._lock:
            now = time.monotonic()
            held = self._held_until = {n: t for n, t in self._held_until.items() if t > now}
            for home in list(self.directory("blobs").iterdir()):
                if home.name in held or any(f.stat().st_nlink > 1 for f in home.iterdir()):
                    continue
                if (mount := self.path / "mounts" / home.name).is_mount():
                    linux.unmount(mount)
                files.remove_tree(mount)
                files.remove_tree(home.rename(home.with_suffix(".partial")))

    def _hold(self, name: str, seconds: float) -> None:
        self._held_until[name] = max(self._held_until.get(name, 0), time.monotonic() + seconds)

    def _blob(self, digest: str) -> Path:
        (kept,) = (self.path / "blobs" / digest).iterdir()
        return kept


def _can_clone(directory: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        original = Path(scratch, "original")
        original.write_bytes(bytes(4096))
        try:
            clone(original, original.with_name("copy"))
        except OSError:
            return False
    return True
