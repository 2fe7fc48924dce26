"""A volume's ext4 image, mounted on the host. Everything here blocks.

The mount is in no directory, so it slows no sandbox's start, and no other program can stumble on
it. Containers and file servers get mounts of their own, of the same loop device. Those keep the
device alive while the server is away, and the next server finds it again by the image's inode.
"""

import contextlib
import os
import tempfile
from pathlib import Path

from core.host import ext4, files, linux

_OPTIONS = ("discard", "noinit_itable")  # The first gives deleted files' blocks back to the store.
_INERT = linux.MOUNT_NODEV | linux.MOUNT_NOATIME
_SECTORS_WRITTEN = 6


def make(path: Path, size_mb: int) -> None:
    with tempfile.TemporaryDirectory() as nothing, files.staged_file(path) as stage:
        ext4.create(stage, Path(nothing), free_mb=size_mb)
        with contextlib.closing(MountedImage(stage)) as image:
            os.rmdir("lost+found", dir_fd=image.root)  # `git clone` wants an empty directory.
            os.fchmod(image.root, 0o777)
            image.sync()


class MountedImage:
    def __init__(self, path: Path) -> None:
        with contextlib.ExitStack() as held:
            try:
                self._device = held.enter_context(linux.opened_loop(path))
            except FileNotFoundError:
                self._device = held.enter_context(linux.new_loop(path))
            mount = held.enter_context(self.new_mount(linux.MOUNT_NOSUID | linux.MOUNT_NOEXEC))
            self.root = held.enter_context(linux.opened(f"/proc/self/fd/{mount}"))
            self.close = held.pop_all().close

    def new_mount(self, attributes: int) -> contextlib.AbstractContextManager[int]:
        """Another mount of the same file system, for the caller to put somewhere."""
        return linux.new_mount(self._device, "ext4", _OPTIONS, attributes | _INERT)

    def sync(self) -> int:
        """Writes all changes to the image. Returns a number that differs if there were any."""
        linux.sync_file_system(self.root)
        return int(
            Path(f"/sys/block/{self._device.name}/stat").read_text().split()[_SECTORS_WRITTEN]
        )

    def used_bytes(self) -> int:
        usage = os.statvfs(self.root)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
