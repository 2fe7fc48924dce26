"""The btrfs image that holds the store. Every method blocks.

The image is fully allocated, and grows in steps before the space is needed. Another program that
fills the host's disk therefore cannot make btrfs's writes fail, which would turn it read-only.
"""

import contextlib
import fcntl
import os
import shutil
import struct
from collections.abc import Iterator

from core.host import files, linux, programs
from core.host.btrfs import Btrfs
from core.model.errors import HostError
from core.storage.data_dir import DataDir

_MIB, _GIB = 2**20, 2**30
STEP = 2 * _GIB
_LEAST_STEP, _FIRST_SIZE, _LEAST_SIZE = 128 * _MIB, 4 * _GIB, 2 * _GIB
_LEAST_METADATA = 64 * _MIB
_LEFT_FOR_RECORDS = 192 * _MIB, _GIB  # The database gets a sixteenth of the disk, within these.
# Discarding would make the image sparse again. Without the ratio, data takes every block group of
# a nearly full image, and then not even an empty file can be made.
_MOUNT_OPTIONS = "nodiscard,metadata_ratio=6"
_BTRFS_RESIZE, _RESIZE_ARGUMENT = 0x5000_9403, struct.Struct("8x4088s")


class Image:
    def __init__(self, data: DataDir) -> None:
        self._file, self._mount = data.store_image, data.store

    def exists(self) -> bool:
        return self._file.exists()

    def make(self) -> None:
        if (size := min(_FIRST_SIZE, self.possible_growth())) < _LEAST_SIZE:
            raise HostError(
                f"{self._file.parent} has room for {size // _MIB} MiB of sandboxes and images, and "
                f"needs {_LEAST_SIZE // _MIB}. Free some space, or put --data-dir on a larger disk."
            )
        with files.staged_file(self._file) as stage:
            linux.overwrite_in_place(stage)
            with linux.opened(stage, os.O_WRONLY) as file:
                os.posix_fallocate(file, 0, size)
            programs.run("mkfs.btrfs", "--quiet", "--nodiscard", "--metadata", "single", stage)

    def mount(self) -> None:
        if not self._mount.is_mount():
            linux.mount_image(self._file, self._mount, "btrfs", linux.MS_NOATIME, _MOUNT_OPTIONS)
        # mkfs gives metadata only 8 MiB, so writes would fail once data has most of the rest. A
        # balance moves the metadata to a chunk of full size.
        if self._btrfs().metadata_size() < _LEAST_METADATA:
            with contextlib.suppress(HostError):  # The image may be too full to balance.
                programs.run("btrfs", "balance", "start", "-m", self._mount)

    def possible_growth(self) -> int:
        disk, (least, most) = shutil.disk_usage(self._file.parent), _LEFT_FOR_RECORDS
        growth = (disk.free - min(max(disk.total // 16, least), most)) // _MIB * _MIB
        return growth if growth >= _LEAST_STEP else 0

    def grow(self) -> bool:
        """Grows the image by one step. Returns False if the host's disk has no more space."""
        with self._locked() as file:
            # First use any space that a failed resize left, or retries would fill the disk.
            if (size := os.fstat(file).st_size) <= self._size():
                if not (step := min(STEP, self.possible_growth())):
                    return False
                try:
                    os.posix_fallocate(file, size, step)
                except OSError:  # Another program took the room first.
                    os.ftruncate(file, size)
                    return False
                os.fsync(file)  # After a power cut, btrfs refuses a device that has become smaller.
            linux.resize_loop(*self._btrfs().devices())
            self._resize("max")
        return True

    def shrink(self) -> None:
        """Returns one step of space to the host. btrfs first moves any data out of that part."""
        with self._locked() as file:
            if (size := self._size() - STEP) >= _FIRST_SIZE:
                self._resize(str(size))
                os.ftruncate(file, size)
                linux.resize_loop(*self._btrfs().devices())

    def _size(self) -> int:
        return shutil.disk_usage(self._mount).total

    def _btrfs(self) -> Btrfs:
        if btrfs := Btrfs.at(self._mount):
            return btrfs
        raise HostError(f"{self._file} is not mounted at {self._mount}.")

    def _resize(self, size: str) -> None:
        with linux.opened(self._mount) as root:
            linux.slow_ioctl(root, _BTRFS_RESIZE, _RESIZE_ARGUMENT.pack(size.encode()))
            linux.sync_file_system(root)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[int]:
        """Locks the image, because both the server and the disk guard resize it."""
        with linux.opened(self._file, os.O_WRONLY) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
