"""Transfers files between this node's store and the bucket."""

import asyncio
from collections.abc import Collection, Sequence

from core.machines.checkpoints.checkpoint import Manifest
from core.machines.checkpoints.objects import Object, Objects
from core.model.errors import DiskFull
from core.storage.bucket import Bucket
from core.storage.pack import Part
from core.storage.store import Store

_TRANSFERS = 16  # The limit in each direction. A transfer takes a thread and up to 48 MiB.
_LEFT_FREE = 2**29


class ObjectStore:
    def __init__(self, store: Store, objects: Objects, bucket: Bucket) -> None:
        self.objects = objects
        self._store = store
        self._bucket = bucket
        self._sending, self._receiving = (asyncio.Semaphore(_TRANSFERS) for _ in range(2))

    async def put(
        self,
        kind: str,
        name: str,
        parts: Sequence[Part],
        hold: int,
        manifest: Manifest | None = None,
        needs: Collection[str] = (),
    ) -> str:
        """Returns the new object's key."""
        async with self._sending:
            key = await self.objects.begin(kind, name, manifest, needs)
            sha256 = await asyncio.to_thread(self._bucket.put, key, parts)
        await self.objects.finish(key, sha256, hold)
        return key

    async def get(self, stored: Object, parts: Sequence[Part]) -> None:
        async with self._receiving:
            await asyncio.to_thread(
                self._bucket.get, stored.key, stored.sha256, parts, self._make_room
            )

    async def collect(self) -> None:
        while keys := await self.objects.doom():
            await asyncio.to_thread(self._bucket.delete, keys)
            await self.objects.forget(keys)

    def _make_room(self) -> None:
        self._store.room.grow()
        if self._store.room.left() < _LEFT_FREE:
            raise DiskFull("the host has no room for what is in the object store")
