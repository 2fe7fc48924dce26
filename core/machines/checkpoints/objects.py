"""The objects in the bucket: the database's record of them, and their transfer.

An object is recorded before it is written, and is marked as doomed before it is deleted. Nothing
ever needs to list the bucket, so a wrong or empty database deletes nothing from it.
"""

import asyncio
import dataclasses
import secrets
from collections.abc import Collection, Sequence

import msgspec
from sqlalchemy import Connection, select

from core.machines.checkpoints.checkpoint import Manifest
from core.model.checkpoint_id import CheckpointKind
from core.model.clock import Clock
from core.model.errors import DiskFull, Unavailable
from core.storage.bucket import Bucket
from core.storage.database import Database, as_dict
from core.storage.pack import Part
from core.storage.schema import builds, doomed_objects, object_needs, objects, sandboxes
from core.storage.store import Store
from core.templates.model import Status

BLOBS, UPLOADS = "blobs", "uploads"  # The other kinds are those of checkpoints.

_LONGEST_UPLOAD = 6 * 3600
_BATCH = 500
_TRANSFERS = 16  # The limit in each direction. A transfer takes a thread and up to 48 MiB.
_LEFT_FREE = 2**29
_column = objects.c


@dataclasses.dataclass(frozen=True)
class Object:
    key: str
    sha256: str
    manifest: Manifest | None  # Only a checkpoint has one.


class Objects:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def begin(
        self, kind: str, name: str, manifest: Manifest | None, needs: Collection[str]
    ) -> str:
        """Returns a key that has never been used, so no late write or delete can hit another."""
        key, now = f"{kind}/{name}/{secrets.token_hex(8)}", self._clock.now()
        row = {"key": key, "kind": kind, "name": name, "manifest": msgspec.to_builtins(manifest)}

        def begin(db: Connection) -> None:
            times = {"created_at": now, "held_until": now + _LONGEST_UPLOAD * 1000}
            db.execute(objects.insert(), row | times)
            if needs:
                db.execute(object_needs.insert(), [{"key": key, "needs": n} for n in set(needs)])

        await self._database.run(begin)
        return key

    async def finish(self, key: str, sha256: str, hold: int) -> None:
        """Completes an upload. It is kept for `hold` seconds, then while a record needs it."""
        whole = {"sha256": sha256, "held_until": self._clock.now() + hold * 1000}
        statement = objects.update().where(_column.key == key).values(whole)
        if not await self._database.run(lambda db: db.execute(statement).rowcount):
            raise Unavailable("the upload to the object store took too long")

    async def get(self, key: str) -> Object | None:
        query = select(objects).where(_column.key == key, _column.sha256.is_not(None))
        row = await self._database.run(lambda db: db.execute(query).first())
        return msgspec.convert(as_dict(row), Object) if row else None

    async def find(self, kind: str, name: str, hold: int = 0) -> Object | None:
        """Returns the newest complete object so named, and keeps it for about `hold` seconds."""
        query = select(objects).where(_column.kind == kind, _column.name == name)
        query = query.where(_column.sha256.is_not(None)).order_by(_column.created_at.desc())

        def find(db: Connection) -> Object | None:
            if (row := db.execute(query.limit(1)).first()) is None:
                return None
            if hold and row.held_until < self._clock.now() + hold * 900:  # Most uses write nothing.
                held = {"held_until": self._clock.now() + hold * 1000}
                db.execute(objects.update().where(_column.key == row.key), held)
            return msgspec.convert(as_dict(row), Object)

        return await self._database.run(find)

    async def doom(self) -> Sequence[str]:
        """Returns the keys that nothing can refer to again. Delete them, then call `forget`."""
        is_a_build = (_column.kind == CheckpointKind.BUILDS) & (builds.c.id == _column.name)
        unneeded = select(_column.key).where(
            _column.held_until < self._clock.now(),
            ~select(sandboxes).where(sandboxes.c.stored == _column.key).exists(),
            ~select(builds).where(is_a_build, builds.c.status != Status.ERROR).exists(),
            ~select(object_needs).where(object_needs.c.needs == _column.key).exists(),
        )

        def doom(db: Connection) -> Sequence[str]:
            if keys := db.scalars(unneeded.limit(_BATCH)).all():
                db.execute(objects.delete().where(_column.key.in_(keys)))
                db.execute(doomed_objects.insert(), [{"key": key} for key in keys])
            return db.scalars(select(doomed_objects).limit(_BATCH)).all()

        return await self._database.run(doom)

    async def forget(self, keys: Sequence[str]) -> None:
        statement = doomed_objects.delete().where(doomed_objects.c.key.in_(keys))
        await self._database.run(lambda db: db.execute(statement))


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
