"""Finding the loop device through which `linux.mount_image` mounted a file."""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from core.host import linux

_GET_STATUS, _SET_CAPACITY = 0x4C05, 0x4C07
_STATUS = struct.Struct("QQ216x")  # The device and the inode of the backing file.


def candidates() -> dict[str, list[Path]]:
    """Lists loop devices by the name of their file's directory. Confirm a match with `opened`.

    The rest of the file's path is no use, because it depends on the namespace that mounted it.
    """
    found: dict[str, list[Path]] = {}
    for name in os.listdir("/sys/block"):
        with contextlib.suppress(OSError):
            file = Path(os.fsdecode(Path(f"/sys/block/{name}/loop/backing_file").read_bytes()))
            found.setdefault(file.parent.name, []).append(Path("/dev", name))
    return found


@contextlib.contextmanager
def opened(image: Path, among: dict[str, list[Path]] | None = None) -> Iterator[Path]:
    """Yields the image's loop device, and holds it open so that no other file can take it."""
    wanted = image.stat()
    for device in (candidates() if among is None else among).get(image.parent.name, ()):
        with linux.opened(device) as descriptor:
            status = fcntl.ioctl(descriptor, _GET_STATUS, bytes(_STATUS.size))
            if _STATUS.unpack(status) == (wanted.st_dev, wanted.st_ino):
                yield device
                return
    raise FileNotFoundError(f"{image} is not mounted")


def follow_size(device: Path) -> None:
    """Updates a loop device's size after its file has grown or shrunk."""
    with linux.opened(device) as descriptor:
        fcntl.ioctl(descriptor, _SET_CAPACITY)
