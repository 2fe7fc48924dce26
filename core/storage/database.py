"""The database of records: `sqlite` on one machine, `postgres` in a cluster."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

import alembic.command
import alembic.config
import alembic.script
import alembic.util
from sqlalchemy import Connection, Row, Table, select

from core.model.errors import HostError
from core.storage.schema import teams

T = TypeVar("T")

_MIGRATIONS = "core.storage:migrations"


class Database(Protocol):
    async def run(self, transaction: Callable[[Connection], T], *, durably: bool = True) -> T:
        """Commits what `transaction` does, as if it ran alone. If this raises, nothing changed.

        `transaction` runs off the event loop, and may run more than once. If not `durably`, a power
        cut can lose the commit, until a later durable commit.
        """

    def close(self) -> None: ...


def as_dict(row: Row[Any]) -> dict[str, Any]:
    """Converts a row to a dict whose keys are plain strings, as msgspec requires."""
    return {str(name): value for name, value in row._mapping.items()}


def spread_attachments(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Each attachment is stored under its own name, beside the other fields of its record."""
    return {k: v for k, v in fields.items() if k != "attachments"} | {**fields["attachments"]}


def gather_attachments(stored: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The reverse: whatever is not a field of the dataclass `kind` is an attachment."""
    own = {field.name for field in dataclasses.fields(kind)}
    return {**stored, "attachments": {k: v for k, v in stored.items() if k not in own}}


def prune(db: Connection, table: Table, before: int, keep_per_team: int) -> None:
    """Deletes a log's old rows. Each team has its own limit, so none can push out another's."""
    column = table.c
    db.execute(table.delete().where(column.time < before))
    for team_id in db.scalars(select(teams.c.id)).all():
        own = column.team_id == team_id
        newest = select(column.id).where(own).order_by(column.id.desc())
        if surplus := db.scalar(newest.offset(keep_per_team).limit(1)):
            db.execute(table.delete().where(own, column.id <= surplus))


def migrate(connection: Connection) -> None:
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", _MIGRATIONS)
    try:
        alembic.script.ScriptDirectory.from_config(config)
    except alembic.util.CommandError:  # `upgrade` would blame the database for this error.
        raise HostError(
            "SPACE cannot read its own migrations. Install it where this user can read it."
        ) from None
    alembic.command.upgrade(config, "head")
