"""The database of records: `sqlite` on one machine, `postgres` in a cluster."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

import alembic.command
import alembic.config
import alembic.script
import alembic.util
from sqlalchemy import Column, ColumnElement, Connection, Row, Select, or_, select

from core.model.errors import HostError

T = TypeVar("T")

BATCH = 200  # The most rows that housekeeping changes in one transaction.
_MIGRATIONS = "core.storage:migrations"


class Database(Protocol):
    async def run(self, transaction: Callable[[Connection], T], *, durably: bool = True) -> T:
        """Commits what `transaction` does, as if it ran alone. If this raises, nothing changed.

        `transaction` runs off the event loop, and may run more than once. If not `durably`, a power
        cut can lose the commit, until a later durable commit.
        """

    async def run_unisolated(
        self, transaction: Callable[[Connection], T], *, durably: bool = True
    ) -> T:
        """Like `run`, but each statement sees what others have committed by then.

        Two such transactions that change one row take turns, where `run` would repeat one of them.
        So this is for frequent ones that add to a total, or that lock what they depend on.
        """

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Like `run`, for a transaction that changes nothing. It does not wait for a writer."""

    async def compact(self) -> None:
        """Clears the values that records used to have out of the file, where that is ours to do."""

    async def empty_the_log(self) -> None:
        """The quick part of `compact`, which is enough for what this release has written."""

    def close(self) -> None: ...


async def scalar(database: Database, query: Select[Any]) -> Any:
    """Returns the first column of the query's first row, or None."""
    return await database.read(lambda db: db.scalar(query.limit(1)))


async def delete_all(database: Database, column: Column[Any], *conditions: Any) -> None:
    """Deletes the matching rows in short transactions, so that no request waits for long."""

    some = select(column).where(*conditions).limit(BATCH).correlate(None)
    statement = column.table.delete().where(column.in_(some), *conditions)
    while await database.run(lambda db: db.execute(statement).rowcount, durably=False) >= BATCH:
        pass


def has_text(db: Connection, text: str, *columns: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether any of the columns has `text` in it. Letters of ASCII match in either case."""
    pattern = "%" + re.sub(r"[/%_]", r"/\g<0>", text) + "%"
    if db.dialect.name == "sqlite":  # Its LIKE ignores case, and `ilike` would take twice as long.
        return or_(*(column.like(pattern, escape="/") for column in columns))
    return or_(*(column.ilike(pattern, escape="/") for column in columns))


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
