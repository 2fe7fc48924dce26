"""How much one team may have. Each check runs in the transaction that takes what it counts."""

from typing import Annotated

import msgspec
from sqlalchemy import Connection, bindparam, select

from core.model.errors import OverQuota, TeamFull
from core.storage.schema import teams

MAX_LIMIT = 10**9

_Limit = Annotated[int, msgspec.Meta(ge=0, le=MAX_LIMIT)] | None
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
    """A limit of None means that only the host's own limits apply."""

    running: _Limit = None
    cpus: _Limit = None
    memory_mb: _Limit = None
    sandboxes: _Limit = 10_000
    snapshots: _Limit = 1000
    templates: _Limit = 10_000
    builds: _Limit = 100

    def check(self, **wanted: int) -> None:
        """Raises if a total that the team would reach is over the limit of the same name."""
        for name, total in wanted.items():
            if (most := getattr(self, name)) is not None and total > most:
                kind = TeamFull if name in ("running", "cpus", "memory_mb") else OverQuota
                raise kind(f"your team may have {most} {_WORDS[name]}")


def of(db: Connection, team_id: str) -> Quota:
    return msgspec.convert(db.scalar(_QUOTA, {"team": team_id}), Quota)
