"""How a command reaches a data directory's or a cluster's records, with or without a server."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from core.admin import keys
from core.model.settings import Settings
from core.sandboxes.cluster import members
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.postgres import Postgres
from core.storage.sqlite import Sqlite
from core.teams.store import Teams

T = TypeVar("T")

CLUSTER = ("database_url", "cluster_key")
RECORDS = ("data_dir", *CLUSTER)  # The settings that say where they are.


def with_database(settings: Settings, work: Callable[[Database], Coroutine[Any, Any, T]]) -> T:
    async def run(database: Database) -> T:
        if settings.database_url:
            await members.agree(database, settings)
            await Teams(database).add_first_key(keys.first_api_key(settings))
        return await work(database)

    with contextlib.closing(_open(settings)) as database:
        return asyncio.run(run(database))


def _open(settings: Settings) -> Database:
    if settings.database_url:
        return Postgres(settings.database_url, connections=1)
    (data := DataDir(settings.data_dir)).require_used()
    return Sqlite(data.database)
