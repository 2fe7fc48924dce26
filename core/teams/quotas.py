"""How much one team may have. A check on records runs in the transaction that adds one."""

from typing import Annotated

import msgspec
from sqlalchemy import Connection, bindparam, select

from core.model.errors import OverQuota, TeamFull, Unauthorized
from core.storage.schema import teams

MAX_LIMIT = 10**9
AT_ONCE = ("running", "cpus", "memory_mb", "disk_mb")  # These count what is running.

_Limit = Annotated[int, msgspec.Meta(ge=0, le=MAX_LIMIT)] | None
_QUOTA = select(teams.c.quota).where(teams.c.id == bindparam("team"), ~teams.c.is_deleted)
_TOUCH = teams.update().where(teams.c.id == bindparam("team")).values(quota=teams.c.quota)
_WORDS = {
    "running": "running sandboxes",
    "cpus": "CPUs in running sandboxes",
    "memory_mb": "MiB of memory in running sandboxes",
    "disk_mb": "MiB of disk in running sandboxes",
    "stored_mb": "MiB stored in suspended sandboxes, snapshots, templates and volumes",
    "sandboxes": "sandboxes, paused ones included",
    "snapshots": "snapshots",
    "templates": "builds of templates",
    "builds": "builds in progress",
    "volumes": "volumes, their snapshots included",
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
    disk_mb: _Limit = None
    stored_mb: _Limit = None
    requests: _Limit = None  # In a second.
    volumes: _Limit = 1000

    def check(self, remark: str = "", /, **wanted: int) -> None:
        """Raises if a total that the team would reach is over the limit of the same name."""
        for name, total in wanted.items():
            if (most := getattr(self, name)) is not None and total > most:
                kind = TeamFull if name in AT_ONCE else OverQuota
                now = "has" if name == "stored_mb" else "would have"
                raise kind(f"your team may have {most} {_WORDS[name]}, and {now} {total}{remark}")


def of(db: Connection, team_id: str) -> Quota:
    if (stored := db.scalar(_QUOTA, {"team": team_id})) is None:
        raise Unauthorized("the team has been deleted")
    return msgspec.convert(stored, Quota)


def lock(db: Connection, team_id: str) -> None:
    """Has the team's other checks wait for this transaction. Call it before counting.

    It is a write, so that a serializable transaction whose snapshot is out of date starts again.
    """
    db.execute(_TOUCH, {"team": team_id})
