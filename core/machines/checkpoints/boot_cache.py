"""The checkpoints that new sandboxes start from. They are a cache, keyed by how each is made."""

import asyncio
import contextlib
import hashlib
import json
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from core.host import files
from core.machines.checkpoints import checkpoint
from core.machines.checkpoints.checkpoint import Checkpoint
from core.machines.once import Once
from core.model.errors import Unrestorable
from core.storage.store import Store

MAX_KEPT = 32
_KEEP_UNUSED = 86400  # Since before this server started, which is how an upgrade leaves them.


class BootCache:
    def __init__(self, store: Store) -> None:
        self._directory = store.directory("origins")
        self._ready: Once[Checkpoint] = Once()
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
            by_use = await asyncio.to_thread(self._newest_first)
            for rank, (used_at, path) in enumerate(by_use):
                abandoned = path.with_suffix("") not in self._used
                if rank >= MAX_KEPT or (abandoned and time.time() - used_at > _KEEP_UNUSED):
                    self.doubt(path)
                    await asyncio.to_thread(files.remove_tree, path)

    def doubt(self, path: Path) -> None:
        """Has the next `get` look at it again, and make it anew if it is damaged."""
        self._ready.forget(path)

    async def _ensure(self, path: Path, build: Callable[[Path], Awaitable[None]]) -> Checkpoint:
        async with self._collecting:
            is_whole = await asyncio.to_thread(_is_whole, path)
        if not is_whole:
            await build(path)
            await self.collect()
        return await asyncio.to_thread(Checkpoint.read, path)

    def _newest_first(self) -> list[tuple[float, Path]]:
        found = []
        for path in self._directory.iterdir():
            with contextlib.suppress(FileNotFoundError):
                found.append((path.stat().st_mtime, path))
        return sorted(found, reverse=True)


def _is_whole(path: Path) -> bool:
    try:
        return not Checkpoint.read(path).damage()
    except (FileNotFoundError, Unrestorable):
        return False
