"""The objects in the bucket: the database's record of them, and their transfer.

An object is recorded before it is written, and is marked as doomed before it is deleted. Nothing
ever needs to list the bucket, so a wrong or empty database deletes nothing from it.

Each object is encrypted with a key of its own, which its record holds under its team's data key.
Rotating that data key therefore rewrites records, and no object.
"""

import asyncio
import dataclasses
import secrets
from collections.abc import Collection, Mapping, Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, func, literal, select

from core.host.shares import Share
from core.machines.checkpoints.checkpoint import Manifest
from core.model.checkpoint_id import CheckpointKind
from core.model.clock import Clock
from core.model.errors import DiskFull, Unavailable
from core.storage import cipher
from core.storage.bucket import Bucket, Source, Written
from core.storage.database import Database, as_dict
from core.storage.pack import Part
from core.storage.schema import builds, doomed_objects, object_needs, objects, sandboxes, volumes
from core.storage.store import Store
from core.teams.keyring import Keyring
from core.templates.model import Status

BLOBS, UPLOADS = "blobs", "uploads"  # The other kinds are checkpoints and volumes.

_LONGEST_UPLOAD, _LONGEST_DOWNLOAD = 6 * 3600, 600
_BATCH = 500
_TRANSFERS = 16  # The limit in each direction. A transfer takes a thread and up to 48 MiB.
_LEFT_FREE = 2**29
_column = objects.c


@dataclasses.dataclass(frozen=True)
class Object:
    key: str
    sha256: str
    manifest: Manifest | None  # Only a checkpoint has one.
    location: str | None
    key_id: str | None
    sealed: bytes | None
    size: int


class Objects:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def begin(
        self,
        kind: str,
        name: str,
        manifest: Manifest | None,
        needs: Collection[str],
        **more: object,
    ) -> str:
        """Returns a key that has never been used, so no late write or delete can hit another."""
        key, now = f"{kind}/{name}/{secrets.token_hex(8)}", self._clock.now()
        row = {"key": key, "kind": kind, "name": name, "manifest": msgspec.to_builtins(manifest)}

        def begin(db: Connection) -> None:
            times = {"created_at": now, "held_until": now + _LONGEST_UPLOAD * 1000}
            db.execute(objects.insert(), row | times | more)
            if needs:
                db.execute(object_needs.insert(), [{"key": key, "needs": n} for n in set(needs)])

        await self._database.run(begin)
        return key

    async def finish(self, key: str, written: Written, hold: int) -> None:
        """Completes an upload. It is kept for `hold` seconds, then while a record needs it."""
        whole = {**written._asdict(), "held_until": self._clock.now() + hold * 1000}
        statement = objects.update().where(_column.key == key).values(whole)
        if not await self._database.run(lambda db: db.execute(statement).rowcount):
            raise Unavailable("the upload to the object store took too long")

    async def get(self, key: str) -> Object | None:
        query = select(objects).where(_column.key == key, _column.sha256.is_not(None))
        row = await self._database.run(lambda db: db.execute(query).first())
        return msgspec.convert(as_dict(row), Object) if row else None

    async def needed_by(self, key: str, name: str) -> Object | None:
        needs = select(object_needs.c.needs).where(object_needs.c.key == key)
        return await self.find(BLOBS, name, 0, _column.key.in_(needs))

    async def chain(self, key: str) -> list[Object]:
        """Returns an object that needs one other, which needs one other, and so on. It is last."""
        first = select(_column.key, literal(0).label("depth")).where(_column.key == key)
        links = first.cte(recursive=True)
        is_next = object_needs.c.key == links.c.key
        links = links.union_all(select(object_needs.c.needs, links.c.depth + 1).where(is_next))
        query = select(objects).where(_column.key == links.c.key).order_by(links.c.depth.desc())
        rows = await self._database.read(lambda db: db.execute(query).all())
        return [msgspec.convert(as_dict(row), Object) for row in rows]

    async def find(
        self, kind: str, name: str, hold: int = 0, *more: ColumnElement[bool]
    ) -> Object | None:
        """Returns the newest complete object so named, and keeps it for about `hold` seconds."""
        query = select(objects).where(_column.kind == kind, _column.name == name, *more)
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
            ~select(volumes).where(volumes.c.stored == _column.key).exists(),
            ~select(builds).where(is_a_build, builds.c.status != Status.ERROR).exists(),
            ~select(object_needs).where(object_needs.c.needs == _column.key).exists(),
        )

        def doom(db: Connection) -> Sequence[str]:
            discard(db, db.scalars(unneeded.limit(_BATCH)).all())
            is_due = doomed_objects.c.not_before <= self._clock.now()
            return db.scalars(select(doomed_objects.c.key).where(is_due).limit(_BATCH)).all()

        return await self._database.run(doom)

    async def forget(self, keys: Sequence[str]) -> None:
        statement = doomed_objects.delete().where(doomed_objects.c.key.in_(keys))
        await self._database.run(lambda db: db.execute(statement))

    async def relocate(
        self, old: Object, copy: str, written: Written, columns: Mapping[str, object]
    ) -> None:
        """Points a plain object's record at its encrypted copy, whose own record then goes."""
        is_plain = (_column.key == old.key) & _column.sealed.is_(None)
        moved = {"location": copy, **written._asdict(), **columns}
        later = self._clock.now() + _LONGEST_DOWNLOAD * 1000  # A node may be reading it.

        def relocate(db: Connection) -> None:
            is_kept = db.scalar(select(_column.key).where(_column.key == copy))
            if is_kept and db.execute(objects.update().where(is_plain), moved).rowcount:
                db.execute(objects.delete().where(_column.key == copy))
                db.execute(doomed_objects.insert(), {"key": old.key, "not_before": later})

        await self._database.run(relocate)


def discard(db: Connection, keys: Sequence[str]) -> None:
    """Drops the records of objects, and leaves the objects for `collect` to delete."""
    if keys:
        statement = objects.delete().where(_column.key.in_(keys))
        places = db.scalars(statement.returning(func.coalesce(_column.location, _column.key))).all()
        db.execute(doomed_objects.insert(), [{"key": place} for place in places])


class ObjectStore:
    def __init__(self, store: Store, objects: Objects, bucket: Bucket, keyring: Keyring) -> None:
        self.objects = objects
        self._store, self._bucket, self._keyring = store, bucket, keyring
        self._sending, self._receiving = Share(_TRANSFERS), Share(_TRANSFERS)

    async def put(
        self,
        owner: str,
        kind: str,
        name: str,
        parts: Sequence[Part],
        hold: int,
        manifest: Manifest | None = None,
        needs: Collection[str] = (),
    ) -> str:
        """Returns the new object's key."""
        secret = None if self._keyring.has_old_node else cipher.new_key()
        with await self._sending.wait():
            columns = await self._columns(owner, secret)
            key = await self.objects.begin(kind, name, manifest, needs, **columns)
            written = await asyncio.to_thread(self._bucket.put, key, parts, secret)
        await self.objects.finish(key, written, hold)
        return key

    async def get(self, stored: Object, parts: Sequence[Part]) -> None:
        secret = None
        if stored.key_id and stored.sealed:
            secret = await self._keyring.open(stored.key_id, stored.sealed)
        source = Source(stored.location or stored.key, stored.sha256, secret)
        with await self._receiving.wait():
            await asyncio.to_thread(self._bucket.get, source, parts, self._make_room)

    async def find_blob(self, owner: str, name: str, hold: int) -> Object | None:
        """Each team has its own copy of a built template, so that none needs another's key."""
        is_own = (_column.team_id == (owner or None)) & _column.sealed.is_not(None)
        is_usable = _column.sealed.is_(None) if self._keyring.has_old_node else is_own
        return await self.objects.find(BLOBS, name, hold, is_usable)

    async def encrypt(self, plain: Object, owner: str) -> None:
        """Replaces an object of the first release with an encrypted copy."""
        columns = await self._columns(owner, secret := cipher.new_key())
        copy = await self.objects.begin("encrypted", secrets.token_hex(4), None, ())
        source = Source(plain.key, plain.sha256, None)
        written = await asyncio.to_thread(self._bucket.copy, source, copy, secret)
        await self.objects.relocate(plain, copy, written, columns)

    async def collect(self) -> None:
        while keys := await self.objects.doom():
            await asyncio.to_thread(self._bucket.delete, keys)
            await self.objects.forget(keys)

    async def _columns(self, owner: str, secret: bytes | None) -> dict[str, object]:
        sealed = (await self._keyring.seal(owner, secret))._asdict() if secret else {}
        return {"team_id": owner or None, **sealed}

    def _make_room(self) -> None:
        self._store.room.grow()
        if self._store.room.left() < _LEFT_FREE:
            raise DiskFull("the host has no room for what is in the object store")
