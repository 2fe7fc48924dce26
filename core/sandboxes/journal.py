"""Each sandbox's own log: what happened to it and why, for its team to read even after its end."""

import logging
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from core.model.clock import Clock
from core.model.errors import NotFound
from core.model.sandbox import Sandbox
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import Database, prune
from core.storage.schema import sandbox_logs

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
        self._unwritten = Backlog(database, "sandbox", _write, _describe_gap)

    async def open(self, directory: Path, node_id: str | None) -> None:
        """Takes over the lines that the last server had not written."""
        await self._unwritten.open(directory, node_id)

    async def close(self) -> None:
        await self._unwritten.close()

    def say(self, sandbox: Sandbox, message: str, level: int = logging.INFO) -> None:
        """Adds a line, and tells the operator too."""
        log.log(level, "Sandbox %s: %s", sandbox.id, message)
        self.note(sandbox.team_id, sandbox.id, message, level)

    def note(self, team_id: str, sandbox_id: str, message: str, level: int = logging.INFO) -> None:
        storable = message.replace("\0", "?").encode(errors="replace").decode()
        line = {"time": self._clock.now(), "level": level, "message": storable}
        self._unwritten.add([{"team_id": team_id, "sandbox_id": sandbox_id, **line}], sandbox_id)

    async def flush(self) -> None:
        """In batches, so that no command waits for the disk."""
        await self._unwritten.flush()

    async def read(self, team_id: str, sandbox_id: str, wanted: Selection) -> list[Line]:
        await self._unwritten.settle(sandbox_id, _TO_WRITE_OWN)
        own = select(_column.id, _column.time, _column.level, _column.message).where(
            _column.team_id == team_id, _column.sandbox_id == sandbox_id
        )
        too_old = own.with_only_columns(_column.id).order_by(_column.id.desc())
        floor = func.coalesce(
            too_old.offset(MAX_LINES_READ).limit(1).correlate(None).scalar_subquery(), 0
        )
        query = own.where(_column.id > floor, _column.level >= wanted.least_level).limit(
            wanted.limit
        )
        query = query.order_by(_column.id.desc() if wanted.newest_first else _column.id)
        if wanted.containing:  # LIKE would ignore case.
            query = query.where(
                func.replace(_column.message, wanted.containing, "") != _column.message
            )
        if (after := wanted.after) is not None:
            query = query.where(_column.id < after if wanted.newest_first else _column.id > after)
        if (start := wanted.start) is not None:
            query = query.where(
                _column.time <= start if wanted.newest_first else _column.time >= start
            )
        lines = await self._database.run(lambda db: [Line(*row) for row in db.execute(query)])
        if not lines and await self._database.run(lambda db: db.scalar(own.limit(1))) is None:
            raise NotFound(f"there is no log of sandbox {sandbox_id[:100]!r}")
        return lines

    async def prune(self) -> None:
        before = self._clock.now() - RETENTION * 1000
        await self._database.run(lambda db: prune(db, sandbox_logs, before, MAX_LINES_PER_TEAM))


def _write(db: Connection, rows: Rows) -> None:
    db.execute(sandbox_logs.insert(), rows)


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    message = f"This log lacks {count} of its lines here, because {reason}."
    return {**first, "level": logging.WARNING, "message": message}
