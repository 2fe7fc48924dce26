"""Each running sandbox's use of CPU, memory and disk. The last hour is kept, in memory."""

import asyncio
import contextlib
import dataclasses
import struct
import time
from typing import NamedTuple

from core.guest.model import Usage
from core.model import clock
from core.model.errors import SpaceError
from core.sandboxes.node import Node

INTERVAL = 5
RETENTION = 3600
# A sandbox that has all but not run since its last reading is as it was, so that is repeated.
_IDLE_CPU_SECONDS, _LONGEST_REPEAT = 0.001, 60
_PACKED = struct.Struct("qHf5q")  # A tenth of the memory that Python's objects would take.


class Sample(NamedTuple):
    time: int
    cpus: int
    cpu_percent: float  # Of all its CPUs together, since the sample before.
    memory_used: int
    memory_cache: int
    memory_total: int
    disk_used: int
    disk_total: int


class _Reading(NamedTuple):
    at: float
    spent: float | None  # CPU seconds, as the host counted them just before.
    cpus: int
    usage: Usage

    def holds(self, now: float, spent: float | None) -> bool:
        if spent is None or self.spent is None:
            return False
        # A machine that has been started anew counts from nothing.
        return 0 <= spent - self.spent < _IDLE_CPU_SECONDS and now - self.at < _LONGEST_REPEAT


@dataclasses.dataclass
class _Series:
    packed: bytearray = dataclasses.field(default_factory=bytearray)
    last_reading: _Reading | None = None
    sampled_at: float = 0
    due: float = 0
    measuring: asyncio.Task[None] | None = None

    def add(self, reading: _Reading, now: float) -> None:
        if last := self.last_reading:
            usage = reading.usage
            seconds = usage.cpu_seconds - last.usage.cpu_seconds
            share = seconds / (now - self.sampled_at) / reading.cpus
            self.packed += _PACKED.pack(
                *(clock.now(), reading.cpus, 100 * min(max(share, 0), 1)),
                *(usage.memory_used, usage.memory_cache, usage.memory_total),
                *(usage.disk_used, usage.disk_total),
            )
        self.last_reading, self.sampled_at = reading, now


class Metrics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._series: dict[str, _Series] = {}

    def of(self, sandbox_id: str) -> list[Sample]:
        packed = self._series[sandbox_id].packed if sandbox_id in self._series else b""
        return [Sample(*fields) for fields in _PACKED.iter_unpack(packed)]

    def latest(self, sandbox_id: str) -> Sample | None:
        packed = self._series[sandbox_id].packed if sandbox_id in self._series else b""
        return Sample(*_PACKED.unpack(packed[-_PACKED.size :])) if packed else None

    async def tick(self) -> None:
        """Call each second. Each sandbox keeps a beat of its own, which spreads the work."""
        now, oldest, due = time.monotonic(), clock.now() - RETENTION * 1000, {}
        for sandbox_id in self._node.awake:
            series = self._series.get(sandbox_id) or self._series.setdefault(sandbox_id, _Series())
            if now >= series.due and not series.measuring:
                series.due = now + (INTERVAL - 0.5 if series.last_reading else 0)
                due[sandbox_id] = series
        spent = await self._node.cpu_seconds(due) if due else {}
        for sandbox_id, series in due.items():
            if series.last_reading and series.last_reading.holds(now, spent.get(sandbox_id)):
                series.add(series.last_reading, now)
            else:
                measuring = self._measure(sandbox_id, series, spent.get(sandbox_id))
                series.measuring = asyncio.create_task(measuring)
        for sandbox_id, series in list(self._series.items()):
            while series.packed and _PACKED.unpack_from(series.packed)[0] < oldest:
                del series.packed[: _PACKED.size]
            if sandbox_id not in self._node.awake:
                series.last_reading, series.due = None, 0
                if not series.packed:
                    del self._series[sandbox_id]

    def forget(self, sandbox_id: str) -> None:
        self._series.pop(sandbox_id, None)

    async def _measure(self, sandbox_id: str, series: _Series, spent: float | None) -> None:
        try:
            with contextlib.suppress(SpaceError, OSError):  # A gap says enough.
                cpus, usage = await self._node.usage(sandbox_id)
                series.add(_Reading(now := time.monotonic(), spent, cpus, usage), now)
        finally:
            series.measuring = None
