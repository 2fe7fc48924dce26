"""Each running sandbox's use of CPU, memory and disk. The last hour is kept, in memory."""

import asyncio
import contextlib
import dataclasses
import struct
import time
from collections.abc import Collection
from typing import NamedTuple

from core.guest.model import Usage
from core.machines.slot import Slot
from core.model import clock
from core.model.errors import SpaceError
from core.sandboxes.index import Index
from core.sandboxes.node import Node

INTERVAL = 5
RETENTION = 3600
# A sandbox that has used almost no CPU since its last reading is not woken: that one is repeated.
_IDLE_CPU_SECONDS, _LONGEST_REPEAT = 0.001, 60
_PACKED = struct.Struct("qHf5qi")  # A tenth of the memory that Python's objects would take.


class Sample(NamedTuple):
    time: int
    cpus: int
    cpu_percent: float  # Of all its CPUs together, since the sample before.
    memory_used: int
    memory_cache: int
    memory_total: int
    disk_used: int
    disk_total: int
    oom_kills: int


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
            self.packed += _PACKED.pack(*_sample(reading.cpus, 100 * min(max(share, 0), 1), usage))
        self.last_reading, self.sampled_at = reading, now


class Metrics:
    def __init__(self, node: Node, index: Index) -> None:
        self._node, self._index = node, index
        self._series: dict[str, _Series] = {}

    def of(self, sandbox_id: str) -> list[Sample]:
        packed = self._series[sandbox_id].packed if sandbox_id in self._series else b""
        return [Sample(*fields) for fields in _PACKED.iter_unpack(packed)]

    def latest(self, sandbox_id: str) -> Sample | None:
        packed = self._series[sandbox_id].packed if sandbox_id in self._series else b""
        return Sample(*_PACKED.unpack(packed[-_PACKED.size :])) if packed else None

    async def now(self, sandbox_id: str) -> Sample:
        """A new reading of a sandbox that is awake. Its use of the CPUs is the last sample's."""
        slot, last = self._node.slot(sandbox_id), self.latest(sandbox_id)
        usage = await slot.machine.usage(slot.size)
        return _sample(slot.size.cpus, last.cpu_percent if last else 0, usage)

    async def tick(self) -> None:
        """Call each second. Each sandbox is sampled on its own schedule, to spread the work."""
        now, oldest, due = time.monotonic(), clock.now() - RETENTION * 1000, {}
        for slot in (slot for slot in self._node.slots.values() if slot.is_awake):
            series = self._series.get(slot.id) or self._series.setdefault(slot.id, _Series())
            if now >= series.due and not series.measuring:
                series.due = now + (INTERVAL - 0.5 if series.last_reading else 0)
                due[slot] = series
        spent = await asyncio.to_thread(_cpu_seconds, due) if due else {}
        for slot, series in due.items():
            if series.last_reading and series.last_reading.holds(now, spent.get(slot)):
                series.add(series.last_reading, now)
            else:
                series.measuring = asyncio.create_task(_measure(slot, series, spent.get(slot)))
        for sandbox_id, series in list(self._series.items()):
            while series.packed and _PACKED.unpack_from(series.packed)[0] < oldest:
                del series.packed[: _PACKED.size]
            if not self._node.is_awake(sandbox_id):
                series.last_reading, series.due = None, 0
                if not (series.packed and sandbox_id in self._index):
                    del self._series[sandbox_id]


def _sample(cpus: int, cpu_percent: float, usage: Usage) -> Sample:
    memory = usage.memory_used, usage.memory_cache, usage.memory_total
    disk = usage.disk_used, usage.disk_total
    return Sample(clock.now(), cpus, cpu_percent, *memory, *disk, usage.oom_kills)


def _cpu_seconds(slots: Collection[Slot]) -> dict[Slot, float]:
    """As the host counts them, which wakes no guest. A sandbox that has gone is left out."""
    found = {}
    for slot in slots:
        with contextlib.suppress(OSError):
            found[slot] = slot.allocation.cgroup.cpu_seconds()
    return found


async def _measure(slot: Slot, series: _Series, spent: float | None) -> None:
    try:
        with contextlib.suppress(SpaceError, OSError):  # A gap in the samples says enough.
            usage, last = await slot.machine.usage(slot.size), series.last_reading
            series.add(_Reading(now := time.monotonic(), spent, slot.size.cpus, usage), now)
            if usage.oom_kills > (last.usage.oom_kills if last else 0):
                await slot.machine.agent.collect_oom_kills()
    finally:
        series.measuring = None
