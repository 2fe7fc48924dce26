"""The workload's memory, as its cgroup counts it: kills for lack of it, and /proc/meminfo."""

import os
import threading
import time

from . import cgroup

REFRESH_SECONDS = 1.0
_V2_NAMES = ("anon", "file", "shmem", "file_dirty", "file_writeback")
_V1_NAMES = ("total_rss", "total_cache", "total_shmem", "total_dirty", "total_writeback")
_UNUSED = ("Buffers", "SwapCached", "SwapTotal", "SwapFree", "Slab", "SReclaimable")


class Memory:
    def __init__(self, own_kernel: bool) -> None:
        """Keeps the cgroup's files open, because the guest's root may unmount them."""
        self._is_v1 = cgroup.is_v1()
        below = "memory" if self._is_v1 else ""
        names = ("oom_control", "limit_in_bytes") if self._is_v1 else ("events", "max")
        self._events, self._limit, self._statistics = (
            os.open(f"{cgroup.ROOT}/{below}/memory.{name}", os.O_RDONLY)
            for name in (*names, "stat")
        )
        # In a container, that is an ordinary file that is mounted over the host's.
        self._meminfo = None if own_kernel else os.open("/proc/meminfo", os.O_WRONLY)
        self._refreshed_at = -REFRESH_SECONDS
        self._taken = 0
        self._taking = threading.Lock()
        self.refresh()

    def oom_kills(self) -> int:
        """How many processes the kernel has killed for lack of memory since the machine booted."""
        return _counts(self._events)["oom_kill"]

    def take_oom_kills(self) -> int:
        """How many since the last such call, whichever server made it."""
        with self._taking:
            before, self._taken = self._taken, self.oom_kills()
            return self._taken - before

    def refresh(self) -> float:
        """Rewrites a container's /proc/meminfo if that is due. Returns when it is due again."""
        if self._meminfo is None:
            return float("inf")
        if (wait := self._refreshed_at + REFRESH_SECONDS - time.monotonic()) > 0:
            return wait
        self._refreshed_at = time.monotonic()
        lines = (f"{name + ':':16}{size // 1024:10} kB\n" for name, size in self._sizes().items())
        os.pwrite(self._meminfo, "".join(lines).encode(), 0)
        return REFRESH_SECONDS

    def _sizes(self) -> dict[str, int]:
        total, counts = int(os.pread(self._limit, 64, 0)), _counts(self._statistics)
        names = _V1_NAMES if self._is_v1 else _V2_NAMES
        private, cached, shared, dirty, writeback = (counts[name] for name in names)
        return {
            "MemTotal": total,
            "MemFree": max(total - private - cached, 0),
            "MemAvailable": max(total - private - shared, 0),
            "Cached": cached,
            "Active": counts["active_anon"] + counts["active_file"],
            "Inactive": counts["inactive_anon"] + counts["inactive_file"],
            "Dirty": dirty,
            "Writeback": writeback,
            "AnonPages": private,
            "Shmem": shared,
            **dict.fromkeys(_UNUSED, 0),
        }


def _counts(descriptor: int) -> dict[str, int]:
    lines = os.pread(descriptor, 16384, 0).decode().splitlines()
    return {name: int(count) for name, count in map(str.split, lines)}
