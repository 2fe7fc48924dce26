"""The build cache, which keeps the disk that each step of a team's builds produced."""

import dataclasses
import hashlib
from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, select

from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.clock import Clock
from core.model.sandbox import new_id
from core.storage.database import Database, as_dict
from core.storage.schema import build_layers

RETRY_FLAWED = 86400  # A layer with a warning is rebuilt after this many seconds.
MAX_PER_TEAM = 2000

_column = build_layers.c


@dataclasses.dataclass(frozen=True)
class Layer:
    """A cached disk. Rebuilding it gives it a new id, which invalidates the layers above it."""

    id: str = dataclasses.field(default_factory=new_id)
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Set by a pulled image.
    warning: str | None = None  # This is logged in every build that uses the layer.

    @property
    def checkpoint(self) -> CheckpointId:
        return CheckpointId(CheckpointKind.LAYERS, self.id)


def key_of(*how_it_is_made: object) -> str:
    return hashlib.sha256(msgspec.json.encode(how_it_is_made, order="sorted")).hexdigest()


class Layers:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def find(self, team_id: str, key: str) -> Layer | None:
        matching = select(_column.id).where(_column.team_id == team_id, _column.key == key)
        is_recent = _column.created_at > self._clock.now() - RETRY_FLAWED * 1000
        matching = matching.where(_column.warning.is_(None) | is_recent)
        newest = matching.order_by(_column.created_at.desc()).limit(1).scalar_subquery()
        used = build_layers.update().where(_column.id == newest).values(used_at=self._clock.now())
        row = await self._database.run(lambda db: db.execute(used.returning(build_layers)).first())
        return msgspec.convert(as_dict(row), Layer) if row else None

    async def add(self, team_id: str, key: str, layer: Layer) -> None:
        times = dict.fromkeys(("created_at", "used_at"), self._clock.now())
        row = {**msgspec.to_builtins(layer), "team_id": team_id, "key": key, **times}
        await self._database.run(lambda db: db.execute(build_layers.insert(), row))

    async def checkpoints(self) -> list[CheckpointId]:
        ids = await self._database.run(lambda db: db.scalars(select(_column.id)).all())
        return [Layer(each).checkpoint for each in ids]

    async def forget(self, team_id: str) -> list[CheckpointId]:
        statement = build_layers.delete().where(_column.team_id == team_id).returning(_column.id)
        ids = await self._database.run(lambda db: db.scalars(statement).all())
        return [Layer(each).checkpoint for each in ids]

    async def prune(self, retention: int) -> list[CheckpointId]:
        def prune(db: Connection) -> list[str]:
            stale = _column.used_at < self._clock.now() - retention * 1000
            ids = list(db.scalars(build_layers.delete().where(stale).returning(_column.id)))
            for team_id in db.scalars(select(_column.team_id).distinct()).all():
                own = select(_column.id).where(_column.team_id == team_id)
                surplus = _column.id.in_(own.order_by(_column.used_at.desc()).offset(MAX_PER_TEAM))
                ids += db.scalars(build_layers.delete().where(surplus).returning(_column.id))
            return ids

        return [Layer(each).checkpoint for each in await self._database.run(prune)]
