"""Each sandbox's own log: what happened to it and why, for its team to read even after its end."""

import logging
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from core.model.clock import Clock
from core.model.errors import NotFound
from core.model.sandbox import Sandbox
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import Database
from core.storage.schema import sandbox_logs, teams

log = logging.getLogger(__name__)

MAX_PAGE = 1000
RETENTION = 7 * 86400
MAX_LINES_PER_TEAM = 1_000_000
MAX_LINES_READ = 10_000  # Of a sandbox's latest lines. A search holds up the database.
_TO_WRITE_OWN = 15.0  # Seconds that a reader waits for the latest lines to be written.
_column = sandbox_logs.c


class Line(NamedTuple):
    id: int
    time: int
    level: int  # As in `logging`.
    message: str


class Selection(NamedTuple):
    start: int | None = None  # The time to read from, in whichever direction.
    newest_first: bool = False
    least_level: int = logging.NOTSET
    containing: str = ""
    limit: int = MAX_PAGE
    after: int | None = None  # The id of the line to read on from, in whichever direction.


class Journal:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        # Lines are written in batches, so that no command waits for the disk.
        self.backlog = Backlog(database, "sandbox", _write, _describe_gap)

    def say(self, sandbox: Sandbox, message: str, level: int = logging.INFO) -> None:
        """Adds a line, and tells the operator too."""
        log.log(level, "Sandbox %s: %s", sandbox.id, message)
        self.note(sandbox.team_id, sandbox.id, message, level)

    def note(self, team_id: str, sandbox_id: str, message: str, level: int = logging.INFO) -> None:
        storable = message.replace("\0", "?").encode(errors="replace").decode()
        line = {"time": self._clock.now(), "level": level, "message": storable}
        self.backlog.add([{"team_id": team_id, "sandbox_id": sandbox_id, **line}], sandbox_id)

    async def read(self, team_id: str, sandbox_id: str, wanted: Selection) -> list[Line]:
        await self.backlog.settle(sandbox_id, _TO_WRITE_OWN)
        own = (_column.team_id == team_id) & (_column.sandbox_id == sandbox_id)
        ids, backwards = select(_column.id).where(own), wanted.newest_first
        too_old = ids.order_by(_column.id.desc()).offset(MAX_LINES_READ).limit(1)
        floor = func.coalesce(too_old.correlate(None).scalar_subquery(), 0)
        conditions = [own, _column.id > floor, _column.level >= wanted.least_level]
        if text := wanted.containing:  # LIKE would ignore case.
            conditions.append(func.replace(_column.message, text, "") != _column.message)
        if (after := wanted.after) is not None:
            conditions.append(_column.id < after if backwards else _column.id > after)
        if (start := wanted.start) is not None:
            conditions.append(_column.time <= start if backwards else _column.time >= start)
        query = select(_column.id, _column.time, _column.level, _column.message).where(*conditions)
        query = query.order_by(_column.id.desc() if backwards else _column.id).limit(wanted.limit)
        lines = await self._database.run(lambda db: [Line(*row) for row in db.execute(query)])
        if not lines and await self._database.run(lambda db: db.scalar(ids.limit(1))) is None:
            raise NotFound(f"there is no log of sandbox {sandbox_id[:100]!r}")
        return lines

    async def prune(self) -> None:
        """Deletes old lines. Each team has its own limit, so none can push out another's."""
        before = self._clock.now() - RETENTION * 1000

        def prune(db: Connection) -> None:
            db.execute(sandbox_logs.delete().where(_column.time < before))
            for team_id in db.scalars(select(teams.c.id)).all():
                own = _column.team_id == team_id
                newest = select(_column.id).where(own).order_by(_column.id.desc())
                if surplus := db.scalar(newest.offset(MAX_LINES_PER_TEAM).limit(1)):
                    db.execute(sandbox_logs.delete().where(own, _column.id <= surplus))

        await self._database.run(prune)


def _write(db: Connection, rows: Rows) -> None:
    db.execute(sandbox_logs.insert(), rows)


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    message = f"This log lacks {count} of its lines here, because {reason}."
    return {**first, "level": logging.WARNING, "message": message}
