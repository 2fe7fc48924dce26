"""Each sandbox's own log: what happened to it and why, for its team to read even after its end."""

import contextlib
import enum
import logging
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from core.model.clock import Clock
from core.model.errors import NotFound, SpaceError
from core.model.sandbox import Sandbox
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import Database, delete_all, scalar
from core.storage.schema import sandbox_logs, teams
from core.teams.keyring import Keyring

log = logging.getLogger(__name__)

MAX_PAGE = 1000
RETENTION = 7 * 86400
MAX_LINES_PER_TEAM = 1_000_000
MAX_LINES_READ = 10_000  # Of a sandbox's latest lines. A search holds up the database.
MAX_OF_A_KIND = 200  # In a timeline.
_LONGEST_COMMAND = 300
_TO_WRITE_OWN = 15.0  # Seconds that a reader waits for the latest lines to be written.
_column = sandbox_logs.c
_OPTIONAL = dict.fromkeys(("kind", "amount", "key_id", "sealed"))


class Kind(enum.StrEnum):
    """What a line is about. Those of the first release are all notices."""

    NOTICE = "notice"
    PROCESS = "process"  # A command has started, or has succeeded. A timeline leaves these out.
    COMMAND_FAILED = "command_failed"  # The amount is its status.
    OUT_OF_MEMORY = "out_of_memory"  # The amount is the number of processes killed.
    PEAK_MEMORY = "peak_memory"  # The amount is in bytes. Only a timeline has these.
    ENDED = "ended"


class Moment(NamedTuple):
    time: int
    kind: Kind
    message: str
    amount: int | None
    command: str | None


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
    def __init__(self, database: Database, clock: Clock, keyring: Keyring) -> None:
        self._database, self._clock, self._keyring = database, clock, keyring
        # Lines are written in batches, so that no command waits for the disk.
        self.backlog = Backlog(database, "sandbox", _write, _describe_gap)

    def say(
        self, sandbox: Sandbox, message: str, level: int = logging.INFO, **columns: object
    ) -> None:
        """Adds a line, and tells the operator too."""
        log.log(level, "Sandbox %s: %s", sandbox.id, message)
        self.note(sandbox.team_id, sandbox.id, message, level, **columns)

    def note(
        self,
        team_id: str,
        sandbox_id: str,
        message: str,
        level: int = logging.INFO,
        **columns: object,
    ) -> None:
        storable = message.replace("\0", "?").encode(errors="replace").decode()
        line = {"time": self._clock.now(), "level": level, "message": storable, **columns}
        self.backlog.add([{"team_id": team_id, "sandbox_id": sandbox_id, **line}], sandbox_id)

    async def note_failure(
        self, team_id: str, sandbox_id: str, message: str, status: int | None, argv: Sequence[str]
    ) -> None:
        """The command's text is encrypted, since people put keys on command lines."""
        columns: dict[str, object] = {"kind": Kind.COMMAND_FAILED, "amount": status}
        text = argv[3] if len(argv) == 4 and list(argv[1:3]) == ["-l", "-c"] else shlex.join(argv)
        with contextlib.suppress(SpaceError):  # The command's end matters more.
            plain = text[:_LONGEST_COMMAND].encode(errors="replace")
            columns |= (await self._keyring.seal(team_id, plain))._asdict() if plain else {}
        self.note(team_id, sandbox_id, message, logging.INFO, **columns)

    async def timeline(self, team_id: str, sandbox_id: str) -> list[Moment]:
        """The latest lines of each kind, so that a flood of one hides none of another."""
        await self.backlog.settle(sandbox_id, _TO_WRITE_OWN)
        own = (_column.team_id == team_id) & (_column.sandbox_id == sandbox_id)
        kind = func.coalesce(_column.kind, Kind.NOTICE.value)
        latest = select(sandbox_logs).where(own).order_by(_column.id.desc()).limit(MAX_OF_A_KIND)
        queries = [latest.where(kind == each.value) for each in Kind if each is not Kind.PROCESS]
        rows = await self._database.read(lambda db: [r for q in queries for r in db.execute(q)])
        moments = []
        for row in sorted(rows, key=lambda row: row.id):
            text = row.key_id and (await self._keyring.open(row.key_id, row.sealed)).decode()
            what = Kind(row.kind or Kind.NOTICE)
            moments.append(Moment(row.time, what, row.message, row.amount, text))
        return moments

    async def read(self, team_id: str, sandbox_id: str, wanted: Selection) -> list[Line]:
        await self.backlog.settle(sandbox_id, _TO_WRITE_OWN)
        own = (_column.team_id == team_id) & (_column.sandbox_id == sandbox_id)
        ids, backwards = select(_column.id).where(own), wanted.newest_first
        too_old = ids.order_by(_column.id.desc()).offset(MAX_LINES_READ).limit(1)
        floor = func.coalesce(too_old.correlate(None).scalar_subquery(), 0)
        conditions = [own, _column.id > floor, _column.level >= wanted.least_level]
        conditions.append(_column.kind.is_distinct_from(Kind.PEAK_MEMORY.value))
        if text := wanted.containing:  # LIKE would ignore case.
            conditions.append(func.replace(_column.message, text, "") != _column.message)
        if (after := wanted.after) is not None:
            conditions.append(_column.id < after if backwards else _column.id > after)
        if (start := wanted.start) is not None:
            conditions.append(_column.time <= start if backwards else _column.time >= start)
        query = select(_column.id, _column.time, _column.level, _column.message).where(*conditions)
        query = query.order_by(_column.id.desc() if backwards else _column.id).limit(wanted.limit)
        lines = await self._database.read(lambda db: [Line(*row) for row in db.execute(query)])
        if not lines and await scalar(self._database, ids) is None:
            raise NotFound(f"there is no log of sandbox {sandbox_id[:100]!r}")
        return lines

    async def team_of(self, sandbox_id: str) -> str | None:
        """The id of the team whose log has lines of this sandbox."""
        await self.backlog.settle(sandbox_id, _TO_WRITE_OWN)
        query = select(_column.team_id).where(_column.sandbox_id == sandbox_id).limit(1)
        team_id: str | None = await scalar(self._database, query)
        return team_id

    async def prune(self) -> None:
        """Deletes old lines. Each team has its own limit, so none can push out another's."""
        before = self._clock.now() - RETENTION * 1000
        await delete_all(self._database, _column.id, _column.time < before)
        for team_id in await self._database.read(lambda db: db.scalars(select(teams.c.id)).all()):
            own = _column.team_id == team_id
            newest = select(_column.id).where(own).order_by(_column.id.desc())
            if surplus := await scalar(self._database, newest.offset(MAX_LINES_PER_TEAM)):
                await delete_all(self._database, _column.id, own, _column.id <= surplus)


def _write(db: Connection, rows: Rows) -> None:
    db.execute(sandbox_logs.insert(), [_OPTIONAL | row for row in rows])


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    message = f"This log lacks {count} of its lines here, because {reason}."
    return {**first, **_OPTIONAL, "level": logging.WARNING, "message": message}
