"""Caches the checkpoints that new sandboxes start from, under a hash of how each is made."""

import asyncio
import hashlib
import json
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from core.host import files
from core.machines.checkpoints import checkpoint
from core.machines.checkpoints.checkpoint import Checkpoint
from core.machines.checkpoints.single_flight import SingleFlight
from core.model.errors import Unrestorable
from core.storage.store import Store

MAX_KEPT = 32
_KEEP_UNUSED = 86400  # For checkpoints that this server has never used, as after an upgrade.


class BootCache:
    def __init__(self, store: Store) -> None:
        self._directory = store.directory("origins")
        self._ready: SingleFlight[Checkpoint] = SingleFlight()
        self._used: set[Path] = set()
        self._collecting = asyncio.Lock()

    async def get(self, recipe: object, build: Callable[[Path], Awaitable[None]]) -> Checkpoint:
        """`build` makes the checkpoint at the path that it is given."""
        key = hashlib.sha256(json.dumps([checkpoint.FORMAT, recipe]).encode()).hexdigest()
        path = self._directory / key[:24]
        self._used.add(path)
        source = await self._ready.get(path, lambda: self._ensure(path, build))
        await asyncio.to_thread(os.utime, path)  # Marks it as recently used.
        return source

    async def collect(self) -> None:
        async with self._collecting:
            ages = await asyncio.to_thread(files.ages, self._directory)
            for rank, path in enumerate(sorted(ages, key=ages.__getitem__)):
                abandoned = path.with_suffix("") not in self._used
                if rank >= MAX_KEPT or (abandoned and ages[path] > _KEEP_UNUSED):
                    self.invalidate(path)
                    await asyncio.to_thread(files.remove_tree, path)

    def invalidate(self, path: Path) -> None:
        """Makes the next `get` check the checkpoint again, and rebuild it if it is damaged."""
        self._ready.forget(path)

    async def _ensure(self, path: Path, build: Callable[[Path], Awaitable[None]]) -> Checkpoint:
        async with self._collecting:
            is_intact = await asyncio.to_thread(_is_intact, path)
        if not is_intact:
            await build(path)
            await self.collect()
        return await asyncio.to_thread(Checkpoint.read, path)


def _is_intact(path: Path) -> bool:
    try:
        return not Checkpoint.read(path).damage()
    except (FileNotFoundError, Unrestorable):
        return False
