"""Opens a deployment's records and keys for a command, whether or not a server is running."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from core.admin.keys import open_credentials
from core.model.clock import Clock
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.postgres import Postgres
from core.storage.sqlite import Sqlite
from core.teams.credentials import Credentials

T = TypeVar("T")


def with_database(settings: Settings, work: Callable[[Database], Coroutine[Any, Any, T]]) -> T:
    return with_credentials(settings, lambda database, _: work(database))


def with_credentials(
    settings: Settings, work: Callable[[Database, Credentials], Coroutine[Any, Any, T]]
) -> T:
    async def run(database: Database) -> T:
        return await work(database, await open_credentials(settings, database, Clock()))

    with contextlib.closing(open_database(settings)) as database:
        return asyncio.run(run(database))


def credentials_of(settings: Settings) -> Credentials:
    """For reading the server's keys. The database is closed again."""
    return with_credentials(settings, lambda _, credentials: asyncio.sleep(0, credentials))


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        return Postgres(settings.database_url, connections=1)
    (data := DataDir(settings.data_dir)).require_used()
    return Sqlite(data.database)
