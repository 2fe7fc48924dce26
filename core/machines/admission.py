"""Decides whether this host can start another sandbox. Every method blocks.

It measures what is in use, because most sandboxes use a hundredth of what they were promised.
"""

import dataclasses

from core.host import linux
from core.model.errors import HostFull
from core.model.settings import Settings
from core.storage.store import Store

_MEMORY_TO_START_MB = 64
_DISK_TO_START = 2**30  # A small disk needs only a twentieth of its size.


@dataclasses.dataclass(frozen=True)
class Admission:
    settings: Settings
    store: Store
    saves_memory: bool

    def check_start(self) -> None:
        if self._spare_mb() < _MEMORY_TO_START_MB:
            raise HostFull("its memory is down to the reserve (--reserved-memory)")
        to_suspend = self.store.data.cgroup.memory().used if self.saves_memory else 0
        disk = self.store.room.level()
        needed = min(_DISK_TO_START, (disk.size + disk.growth) // 20)
        if disk.room - to_suspend < needed:
            raise HostFull(f"its disk has less than {needed >> 20} MiB free for a new sandbox")

    def is_short_of_memory(self) -> bool:
        """This is true well before `check_start` would refuse, because a suspend takes time."""
        return self._spare_mb() < linux.meminfo_mb("MemTotal") // 10

    def has_plenty(self) -> bool:
        """Whether there is room to spare for the warm pool."""
        return self.fullness() < 1 and not self.is_short_of_memory()

    def fullness(self) -> float:
        """Returns the share of memory that is in use, or 1 if the host would refuse a start."""
        try:
            self.check_start()
        except HostFull:
            return 1
        return 1 - self._spare_mb() / linux.meminfo_mb("MemTotal")

    def _spare_mb(self) -> int:
        return linux.meminfo_mb("MemAvailable") - self.settings.reserved_memory
