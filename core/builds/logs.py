"""Builds' logs. Each lasts as long as its build's record, unless its team has logged too much."""

import logging
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from core.guest.model import Output
from core.model import clock
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import Database, delete_all
from core.storage.schema import build_logs, builds, templates

MAX_LINES = 50_000  # This limits the output of commands. The builder's own lines are always kept.
MAX_LINES_PER_TEAM = 1_000_000
MAX_LINE = 2000
MAX_PAGE = 100

_EMPTIED = "This log was deleted, to make room for those of the team's newer builds."
_column = build_logs.c


class Line(NamedTuple):
    time: int
    level: int  # As in `logging`.
    step: str | None
    message: str


class BuildLog:
    def __init__(self, database: Database, build_id: str) -> None:
        self.step: str | None = None
        self._database = database
        self._build_id = build_id
        self._unwritten = Backlog(database, "build", self._write, _describe_gap)
        self._unfinished: dict[tuple[str, str], bytes] = {}  # By prefix and stream.
        self._lines_of_output = 0

    def say(self, message: str, level: int = logging.INFO) -> None:
        while self._unfinished:
            (prefix, _), rest = self._unfinished.popitem()
            self._add_output(rest, prefix)
        self._add(message, level)

    def show(self, output: Output, prefix: str = "", *, mark_warnings: bool = False) -> None:
        """Logs a command's output. `mark_warnings` raises the level of "warning: " lines."""
        if self._lines_of_output > MAX_LINES:
            return
        text = self._unfinished.pop((prefix, output.stream), b"") + output.data
        *lines, rest = text.split(b"\n", MAX_LINES)
        for line in lines:
            self._add_output(line, prefix, mark_warnings)
        if rest:
            self._unfinished[prefix, output.stream] = rest[-4 * MAX_LINE :]

    async def flush(self) -> None:
        await self._unwritten.flush()

    async def read(
        self,
        offset: int,
        limit: int,
        least_level: int = logging.NOTSET,
        start: int | None = None,
        *,
        newest_first: bool = False,
    ) -> list[Line]:
        """Returns a page of lines. `start` is the time to read from, forwards or backwards."""
        query = select(_column.time, _column.level, _column.step, _column.message)
        query = query.where(_column.build_id == self._build_id, _column.level >= least_level)
        if start is not None:
            query = query.where(_column.time <= start if newest_first else _column.time >= start)
        query = query.order_by(_column.id.desc() if newest_first else _column.id)
        query = query.offset(offset).limit(limit)
        return await self._database.read(lambda db: [Line(*row) for row in db.execute(query)])

    def _add_output(self, raw: bytes, prefix: str, mark_warnings: bool = False) -> None:
        # A progress bar redraws its line. The last drawing is the one to keep.
        line = raw.rstrip().rpartition(b"\r")[2].decode(errors="replace")
        self._lines_of_output += 1
        if self._lines_of_output == MAX_LINES:
            self._add(f"Output beyond {MAX_LINES} lines is not logged.", logging.WARNING)
        elif line and self._lines_of_output < MAX_LINES:
            message = line.removeprefix("warning: ") if mark_warnings else line
            self._add(prefix + message, logging.INFO if message == line else logging.WARNING)

    def _add(self, message: str, level: int) -> None:
        storable = message[:MAX_LINE].replace("\0", "?").encode(errors="replace").decode()
        line = Line(clock.now(), level, self.step, storable)
        self._unwritten.add([{"build_id": self._build_id, **line._asdict()}])

    def _write(self, db: Connection, rows: Rows) -> None:
        if db.scalar(select(builds.c.id).where(builds.c.id == self._build_id)):
            db.execute(build_logs.insert(), rows)


async def make_room(database: Database, team_id: str) -> None:
    """Empties the logs of the team's oldest builds, if its finished builds have too many lines."""
    sizes = select(builds.c.id, func.count()).select_from(build_logs.join(builds).join(templates))
    sizes = sizes.where(templates.c.team_id == team_id, builds.c.finished_at.is_not(None))
    sizes = sizes.group_by(builds.c.id).order_by(builds.c.created_at.desc())
    total = 0
    for build_id, lines in await database.read(lambda db: db.execute(sizes).all()):
        total += lines
        if total > MAX_LINES_PER_TEAM and lines > 1:
            await delete_all(database, _column.id, _column.build_id == build_id)
            (emptied := BuildLog(database, build_id)).say(_EMPTIED, logging.WARNING)
            await emptied.flush()


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    message = f"This log lacks {count} of its lines here, because {reason}."
    return {**first, "level": logging.WARNING, "message": message}
