"""What btrfs knows of its own space, and `statvfs` leaves out."""

import fcntl
import uuid
from pathlib import Path

from core.host import linux

_FS_INFO = 0x8400_941F
_MIB, _GIB = 2**20, 2**30


class Btrfs:
    def __init__(self, sysfs: Path) -> None:
        self._sysfs = sysfs

    @classmethod
    def at(cls, directory: Path) -> "Btrfs | None":
        try:
            with linux.opened(directory) as descriptor:
                info = fcntl.ioctl(descriptor, _FS_INFO, bytes(1024))
        except OSError:  # Another file system.
            return None
        sysfs = Path(f"/sys/fs/btrfs/{uuid.UUID(bytes=info[16:32])}")
        return cls(sysfs) if (sysfs / "allocation/data").exists() else None

    def devices(self) -> list[Path]:
        return [Path("/dev", device.name) for device in (self._sysfs / "devices").iterdir()]

    def uncommitted(self) -> int:
        """A write counts as used only at the next commit, up to 30 s later."""
        return self._count("data/bytes_may_use") + self._count("data/bytes_reserved")

    def next_metadata_chunk(self, size: int) -> int:
        """Space that counts as free until, from one moment to the next, metadata takes it."""
        metadata = self._count("metadata/disk_total")
        copies = metadata // self._count("metadata/total_bytes")
        chunk = min(_GIB if size > 50 * _GIB else 256 * _MIB, size // 10)
        return max(0, min(chunk * copies, size - metadata - self._count("data/disk_total")))

    def _count(self, name: str) -> int:
        return int((self._sysfs / "allocation" / name).read_bytes())
