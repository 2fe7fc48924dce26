"""How much one team may have. Each check runs in the transaction that takes what it counts."""

import msgspec
from sqlalchemy import Connection, bindparam, select

from core.model.errors import OverQuota, TeamFull
from core.storage.database import Database
from core.storage.schema import teams

_QUOTA = select(teams.c.quota).where(teams.c.id == bindparam("team"))
_WORDS = {
    "running": "running sandboxes",
    "cpus": "CPUs in running sandboxes",
    "memory_mb": "MiB of memory in running sandboxes",
    "sandboxes": "sandboxes, paused ones included",
    "snapshots": "snapshots",
    "templates": "builds of templates",
    "builds": "builds in progress",
}


class Quota(msgspec.Struct, frozen=True, omit_defaults=True):
    """None leaves it to the host's own limits."""

    running: int | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    sandboxes: int | None = 10_000
    snapshots: int | None = 1000
    templates: int | None = 10_000
    builds: int | None = 100

    def check(self, **wanted: int) -> None:
        """`wanted` has the totals that the team would reach, by the names of these fields."""
        for name, total in wanted.items():
            if (most := getattr(self, name)) is not None and total > most:
                kind = TeamFull if name in ("running", "cpus", "memory_mb") else OverQuota
                raise kind(f"your team may have {most} {_WORDS[name]}")


class Quotas:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def by_team_name(self) -> dict[str, Quota]:
        rows = await self._database.run(lambda db: db.execute(select(teams)).all())
        return {row.name: msgspec.convert(row.quota, Quota) for row in rows}

    async def change(self, team_id: str, **limits: int | None) -> None:
        """What a team has beyond a new limit, it keeps."""

        def change(db: Connection) -> None:
            quota = msgspec.to_builtins(msgspec.structs.replace(of(db, team_id), **limits))
            db.execute(teams.update().where(teams.c.id == team_id).values(quota=quota))

        await self._database.run(change)


def of(db: Connection, team_id: str) -> Quota:
    return msgspec.convert(db.scalar(_QUOTA, {"team": team_id}), Quota)
