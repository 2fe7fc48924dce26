"""Archives for COPY steps, in the bucket: one node may take an upload, and another build."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from core.builds.uploads import RETENTION, Uploads
from core.machines.checkpoints.object_store import ObjectStore
from core.machines.checkpoints.objects import UPLOADS
from core.storage.pack import Part
from core.storage.store import Store


class SharedUploads(Uploads):
    def __init__(self, store: Store, limit_mb: int, object_store: ObjectStore) -> None:
        super().__init__(store, limit_mb)
        self._object_store = object_store

    async def _renew(self, name: str) -> bool:
        return bool(await self._object_store.objects.find(UPLOADS, name, RETENTION))

    async def _keep(self, name: str, stage: Path) -> None:
        await self._object_store.put(UPLOADS, name, [Part(stage)], RETENTION)

    @contextlib.asynccontextmanager
    async def _at_hand(self, name: str) -> AsyncIterator[Path]:
        async with self._stage() as stage:
            if stored := await self._object_store.objects.find(UPLOADS, name):
                await self._object_store.get(stored, [Part(stage)])
            yield stage
