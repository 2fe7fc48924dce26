"""Volumes in the database."""

import dataclasses
from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Text, cast, func, select

from core.attachments.volumes.model import NAME, Volume
from core.model.errors import AlreadyExists, Elsewhere, NotFound
from core.storage.database import Database, as_dict
from core.storage.schema import object_needs, sandboxes, volumes
from core.teams import quotas

_column = volumes.c
_IS_MOUNTED = (
    select(sandboxes.c.id)
    .where(sandboxes.c.team_id == _column.team_id)
    .where(cast(sandboxes.c.volumes, Text).contains(_column.id))
    .exists()
)


class VolumeRecords:
    def __init__(self, database: Database, node_id: str | None = None) -> None:
        self._database, self.node_id = database, node_id
        self._is_ours = _column.node_id == node_id  # On a single server, every volume is.
        self._is_free = self._is_ours | _column.node_id.is_(None)

    async def add(self, volume: Volume, source_id: str | None = None) -> Volume:
        """With a source, the new volume shares all that is stored of that one."""

        def add(db: Connection) -> Volume:
            is_own = (_column.team_id == volume.team_id) & _column.name.is_not(None)
            if _select(db, is_own, _column.name == volume.name):
                raise AlreadyExists(f"a volume named {volume.name!r} already exists")
            count = db.execute(select(func.count()).where(is_own)).scalar_one()
            quotas.of(db, volume.team_id).check(volumes=count + 1)
            row: dict[str, Any] = dataclasses.asdict(volume) | {"home_id": self.node_id}
            if source_id:
                source = _get(db, source_id)
                row |= {n: getattr(source, n) for n in ("used_bytes", "revision", "stored")}
            db.execute(volumes.insert(), row)
            return Volume(**row)

        return await self._database.run(add)

    async def get(self, volume_id: str) -> Volume:
        """Also finds a volume that is deleted but still mounted."""
        return await self._database.read(lambda db: _get(db, volume_id))

    async def find(self, team_id: str, reference: str) -> Volume:
        """Finds a volume by its id or its name."""
        if found := await self.among(team_id, [reference]):
            return found[0]
        raise NotFound(f"volume {reference[:200]!r} not found")

    async def among(self, team_id: str, references: Collection[str]) -> list[Volume]:
        """A match by id comes before a match by name."""
        wanted = list(filter(NAME.fullmatch, references))
        is_named = _column.id.in_(wanted) | _column.name.in_(wanted)
        found = await self._where(_column.team_id == team_id, _column.name.is_not(None), is_named)
        return sorted(found, key=lambda volume: volume.id not in wanted)

    async def with_ids(self, ids: Collection[str]) -> list[Volume]:
        return await self._where(_column.id.in_(ids))

    async def page(self, team_id: str, after: str, limit: int, containing: str) -> list[Volume]:
        query = select(volumes).where(_column.team_id == team_id, _column.name > after)
        if containing:
            query = query.where(_column.name.icontains(containing, autoescape=True))
        query = query.order_by(_column.name).limit(limit)
        return await self._database.read(lambda db: list(map(_as_volume, db.execute(query))))

    async def used_bytes(self, team_id: str | None) -> list[tuple[str, int]]:
        """The total of one team, or of each."""
        query = select(_column.team_id, func.sum(_column.used_bytes)).group_by(_column.team_id)
        query = query.where(_column.team_id == team_id) if team_id else query
        rows = await self._database.read(lambda db: db.execute(query).all())
        return [(team, int(total)) for team, total in rows]

    async def delete(self, volume_id: str) -> None:
        await self._update(volume_id, name=None)

    async def abandoned(self) -> list[Volume]:
        """Those that are deleted, and that no sandbox and no other node has."""
        return await self._where(_column.name.is_(None), self._is_free, ~_IS_MOUNTED)

    async def forget(self, volume_id: str) -> bool:
        """False if the volume is no longer abandoned."""
        statement = volumes.delete().where(_column.id == volume_id, self._is_free, ~_IS_MOUNTED)
        return bool(await self._database.run(lambda db: db.execute(statement).rowcount))

    async def save(self, old: Volume, revision: str, used_bytes: int, key: str | None) -> None:
        """`key` names the object that has the changes since the old revision."""

        def save(db: Connection) -> None:
            latest = _get(db, old.id)
            if (latest.node_id, latest.revision) != (self.node_id, old.revision):
                raise Elsewhere("another node has taken the volume over")
            if latest.stored:
                db.execute(object_needs.insert(), {"key": key, "needs": latest.stored})
            changes = {"revision": revision, "used_bytes": used_bytes, "stored": key}
            db.execute(volumes.update().where(_column.id == old.id), changes)

        await self._database.run(save, durably=key is not None)

    async def note_user(self, volume_id: str, sole_user: str | None) -> str | None:
        """Records which sandbox alone has used the volume of late. Returns the one before."""

        def swap(db: Connection) -> str | None:
            before: str | None = db.scalar(select(_column.sole_user).where(_column.id == volume_id))
            if before != sole_user:
                db.execute(
                    volumes.update().where(_column.id == volume_id), {"sole_user": sole_user}
                )
            return before

        return await self._database.run(swap)

    # A cluster's

    async def held(self) -> list[Volume]:
        return await self._where(self._is_ours)

    async def claim(self, volume_id: str) -> Volume:
        await self._update(volume_id, self._is_free, node_id=self.node_id, home_id=self.node_id)
        if (volume := await self.get(volume_id)).node_id != self.node_id:
            raise Elsewhere(
                f"volume {volume.name or volume.id!r} is in use on another node, "
                "and a sandbox's volumes must all be on its own"
            )
        return volume

    async def release(self, volume_id: str) -> None:
        await self._update(volume_id, self._is_ours, node_id=None)

    async def replace_object(self, old: str, new: str) -> None:
        """Makes all that relied on one object rely on another, which gives the same image."""

        def replace(db: Connection) -> None:
            db.execute(object_needs.update().where(object_needs.c.needs == old).values(needs=new))
            db.execute(volumes.update().where(_column.stored == old).values(stored=new))

        await self._database.run(replace)

    async def _where(self, *conditions: ColumnElement[bool]) -> list[Volume]:
        return await self._database.read(lambda db: _select(db, *conditions))

    async def _update(self, volume_id: str, *more: ColumnElement[bool], **values: object) -> None:
        statement = volumes.update().where(_column.id == volume_id, *more).values(values)
        await self._database.run(lambda db: db.execute(statement))


def _get(db: Connection, volume_id: str) -> Volume:
    if found := _select(db, _column.id == volume_id):
        return found[0]
    raise NotFound("the volume has been deleted")


def _select(db: Connection, *conditions: ColumnElement[bool]) -> list[Volume]:
    return list(map(_as_volume, db.execute(select(volumes).where(*conditions))))


def _as_volume(row: Any) -> Volume:
    return msgspec.convert(as_dict(row), Volume)
