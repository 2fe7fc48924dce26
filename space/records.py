"""Where a deployment's records and keys are: in a data directory, or in a cluster's settings."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from core.admin.keys import Keys, derive, first_api_key
from core.model.settings import Settings
from core.sandboxes.cluster import members
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.postgres import Postgres
from core.storage.sqlite import Sqlite
from core.teams.store import Teams

T = TypeVar("T")


def keys_of(settings: Settings) -> Keys:
    """Blocks."""
    if settings.database_url:
        return Keys.derived(settings)
    return Keys.stored_in(DataDir(settings.data_dir))


async def join_cluster(database: Database, settings: Settings, runtime: str | None = None) -> None:
    """The first process sets each fact, and one that differs is refused before it does harm."""
    facts = {"--cluster-key": derive(settings, "fingerprint").hex()}
    if runtime:
        facts |= {"--runtime": runtime, "--bucket": settings.bucket or ""}
    await database.run(lambda db: members.agree(db, facts))
    await Teams(database).add_first_key(first_api_key(settings))


def with_database(settings: Settings, work: Callable[[Database], Coroutine[Any, Any, T]]) -> T:
    """Runs one of the operator's operations on the records, whether or not a server is running."""

    async def run(database: Database) -> T:
        if settings.database_url:
            await join_cluster(database, settings)
        return await work(database)

    with contextlib.closing(_open(settings)) as database:
        return asyncio.run(run(database))


def _open(settings: Settings) -> Database:
    if settings.database_url:
        return Postgres(settings.database_url, connections=1)
    (data := DataDir(settings.data_dir)).require_used()
    return Sqlite(data.database)
