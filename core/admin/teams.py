"""Removes all that a deleted team owns. Each server does what it can, and the last finishes."""

import contextlib
import dataclasses

from sqlalchemy import Connection, select

from core.builds.service import Builds
from core.machines.checkpoints import objects
from core.model.errors import Elsewhere, NotFound
from core.sandboxes.engine import Engine
from core.storage import facts, schema
from core.storage.backlog import Backlog
from core.storage.database import Database, delete_all
from core.teams.credentials import Credentials
from core.teams.keyring import Purpose

_LOGS = (
    *(schema.sandbox_logs.c.id, schema.egress_audit.c.id, schema.new_events.c.id),
    *(schema.sandbox_events.c.number, schema.usage.c.digest),
    *(schema.lifecycle_events.c.id, schema.webhooks.c.id),
)


@dataclasses.dataclass(frozen=True)
class Removal:
    _database: Database
    _credentials: Credentials
    _engine: Engine
    _builds: Builds
    _journal: Backlog

    async def carry_on(self) -> None:
        for team in [each for each in self._credentials.teams.values() if each.is_deleted]:
            await self._remove(team.id)

    async def _remove(self, team_id: str) -> None:
        own = select(schema.sandboxes.c.id).where(schema.sandboxes.c.team_id == team_id)
        for sandbox_id in await self._database.read(lambda db: db.scalars(own).all()):
            with contextlib.suppress(Elsewhere, NotFound):
                await self._engine.kill(team_id, sandbox_id)
        await self._builds.delete_all_of(team_id)
        unnamed = (
            schema.volumes.update().where(schema.volumes.c.team_id == team_id).values(name=None)
        )
        await self._database.run(lambda db: db.execute(unnamed))
        await self._journal.flush()
        for column in _LOGS:
            await delete_all(self._database, column, column.table.c.team_id == team_id)
        await self._database.run(lambda db: _finish(db, team_id))


def _finish(db: Connection, team_id: str) -> None:
    for table in (schema.sandboxes, schema.volumes):
        if db.scalar(select(table.c.id).where(table.c.team_id == team_id)):
            return  # The node that has it has yet to remove it.
    in_bucket = select(schema.objects.c.key).where(schema.objects.c.team_id == team_id)
    db.execute(schema.object_needs.delete().where(schema.object_needs.c.key.in_(in_bucket)))
    objects.discard(db, db.scalars(in_bucket).all())
    for table in (*(column.table for column in _LOGS), schema.build_layers):
        db.execute(table.delete().where(table.c.team_id == team_id))
    db.execute(schema.secrets.delete().where(schema.secrets.c.scope.startswith(f"team:{team_id}")))
    keys = schema.server_keys
    db.execute(keys.delete().where(keys.c.purpose == Purpose.DATA, keys.c.owner == team_id))
    db.execute(schema.teams.delete().where(schema.teams.c.id == team_id))
    facts.note_new_keys(db)
