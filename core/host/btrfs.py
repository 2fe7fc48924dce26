"""Reads the details of btrfs's space accounting that `statvfs` leaves out."""

import fcntl
import uuid
from pathlib import Path

from core.host import linux

_FS_INFO = 0x8400_941F
_MIB, _GIB = 2**20, 2**30
_DATA_PER_METADATA = 16  # At worst, when each block is an extent of its own.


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
        """Bytes that are written but not counted as used until the next commit, within 30 s."""
        return self._count("data/bytes_may_use") + self._count("data/bytes_reserved")

    def metadata_size(self) -> int:
        return self._count("metadata/total_bytes")

    def usable(self, free: int, size: int) -> int:
        """How many of the `free` bytes data can rely on, after allowing for metadata."""
        on_disk, metadata = self._count("metadata/disk_total"), self.metadata_size()
        copies = on_disk // metadata
        unallocated = max(0, size - on_disk - self._count("data/disk_total"))
        # btrfs may allocate another metadata chunk at any moment.
        chunk = min(_GIB if size > 50 * _GIB else 256 * _MIB, size // 10) * copies
        taken = self._count("metadata/bytes_used") + self._count("global_rsv_size")
        # When btrfs reserves metadata for a write, it sets aside space for the next data chunk.
        for_metadata = metadata - taken + max(0, unallocated - min(_GIB, size // 10)) // copies
        return min(free - min(chunk, unallocated), for_metadata * _DATA_PER_METADATA)

    def _count(self, name: str) -> int:
        return int((self._sysfs / "allocation" / name).read_bytes())
