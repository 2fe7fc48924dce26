"""Starting a machine in a slot, from a template or a checkpoint, with either runtime."""

import asyncio
import collections
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from core.host.files import full_disk_named
from core.machines.allocation import Allocation
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.checkpoint import Checkpoint, Manifest
from core.machines.checkpoints.store import CheckpointStore
from core.machines.machine import Machine
from core.model.checkpoint_id import CheckpointId
from core.model.errors import HostError, NotFound, Unrestorable
from core.model.sandbox import Size
from core.network.namespace import NetworkNamespace
from core.templates.model import Template

Source = Template | CheckpointId


class Preparation(Protocol):
    """Something that is done to every machine, whoever it is for."""

    recipe: str  # All that decides what it does.

    async def prepare(self, machine: Machine) -> str | None:
        """Returns a warning if it fails."""


class Runtime(Protocol):
    saves_memory: bool  # If not, its checkpoints hold only files.
    prepares_ahead: bool  # Whether what `prepare` returns has had the preparations already.
    recipe: list[str]  # Everything besides the disk that determines its memory images.

    async def prepare(self, template: Template, size: Size) -> Checkpoint:
        """Returns the checkpoint that such sandboxes start from. The first call is slow."""

    def lay_out(self, allocation: Allocation) -> NetworkNamespace:
        """Makes the allocation's cgroup, user ids and network, unless it has them. Blocks."""

    async def launch(self, allocation: Allocation, manifest: Manifest, size: Size) -> Machine:
        """Starts what the allocation holds, and returns once its agent answers."""

    def find(self, allocation: Allocation) -> Machine | None:
        """Returns the machine that an earlier server left running in the allocation. Blocks."""


class Launcher:
    def __init__(self, runtime: Runtime, checkpoints: CheckpointStore, cache: BootCache) -> None:
        self.runtime, self._checkpoints, self._cache = runtime, checkpoints, cache
        # A guest can drag out its own start, so no one team may take every permit.
        permits = 2 * (os.cpu_count() or 1)
        self._permits = asyncio.Semaphore(permits + 2)
        self._permits_of = collections.defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(permits)
        )

    async def launch(
        self,
        allocation: Allocation,
        team_id: str,
        source: Source,
        size: Size,
        set_up: Callable[[Machine], Awaitable[None]],
        *,
        memory: bool,
    ) -> None:
        """`set_up` takes the machine over, and runs while its disk is still being flushed."""

        async def launch_from(path: Path) -> None:
            with full_disk_named():
                manifest = await asyncio.to_thread(allocation.fill, path, memory=memory)
                async with self._permits_of[team_id], self._permits:
                    flushed = asyncio.create_task(asyncio.to_thread(allocation.flush, manifest))
                    try:
                        await set_up(await self.runtime.launch(allocation, manifest, size))
                    finally:
                        await flushed

        if not isinstance(source, Template):
            await self._checkpoints.fetch(source)
            return await launch_from(self._checkpoints.path(source))
        cached = await self.runtime.prepare(source, size)
        try:
            await self._checkpoints.prepare_source(cached, source)
            return await launch_from(cached.path)
        except (Unrestorable, NotFound) as error:
            self._cache.invalidate(cached.path)
            raise HostError(f"template {source.id} did not start: {error}") from None

    async def collect(self) -> None:
        await self._cache.collect()
        await self._checkpoints.collect()
