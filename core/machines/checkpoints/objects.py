"""The database's record of what is in the bucket. Each method is one transaction.

An object is recorded before it is written, and is marked as doomed before it is deleted. Nothing
ever needs to list the bucket, so a wrong or empty database deletes nothing from it.
"""

import dataclasses
import secrets
from collections.abc import Collection, Sequence

import msgspec
from sqlalchemy import Connection, select

from core.machines.checkpoints.checkpoint import Manifest
from core.model.checkpoint_id import CheckpointKind
from core.model.clock import Clock
from core.model.errors import Unavailable
from core.storage.database import Database, as_dict
from core.storage.schema import builds, doomed_objects, object_needs, objects, sandboxes
from core.templates.model import Status

BLOBS, UPLOADS = "blobs", "uploads"  # The other kinds are those of checkpoints.

_LONGEST_UPLOAD = 6 * 3600
_BATCH = 500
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
