"""The database of records: `sqlite` on one machine, `postgres` in a cluster."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import alembic.command
import alembic.config
import alembic.script
import alembic.util
from sqlalchemy import Connection, Row

from core.model.errors import HostError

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
