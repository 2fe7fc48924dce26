"""Each team's events, numbered without gaps so that a reader knows what it has missed.

Most are changes of state. Such an event is written in the transaction that changes its sandbox, so
no crash or outage can part the two. It gets its number later, or all of a team's concurrent changes
would race for the next one.
"""

import asyncio
import itertools
import operator
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from core.model import clock
from core.model.sandbox import Sandbox
from core.model.states import State
from core.storage.database import BATCH, Database, as_dict
from core.storage.schema import new_events, sandbox_events

KEPT_PER_TEAM = 10_000
_INTERVAL = 0.25
_PAGE = 100

_column = sandbox_events.c
_NOTE = new_events.insert()
_OLDEST_NEW = select(new_events).order_by(new_events.c.id).limit(BATCH)


class Event(NamedTuple):
    number: int
    time: int
    sandbox_id: str
    state: str
    previous: str | None  # None for a new sandbox.
    incident: str | None  # What befell a running sandbox, if the event is no change of state.


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._numbering = asyncio.Lock()
        self._asked_at: dict[str, float] = {}
        self._known: dict[str, int] = {}

    async def add(self, sandbox: Sandbox, incident: str) -> None:
        who = {"team_id": sandbox.team_id, "sandbox_id": sandbox.id}
        row = who | {"time": clock.now(), "state": State.RUNNING, "incident": incident}
        await self._database.run(lambda db: db.execute(_NOTE, row).close())

    async def number(self) -> None:
        """Numbers the new events. Readers call this, so a job need do so only now and then."""
        async with self._numbering:
            while await self._database.run(_number):
                pass

    async def latest(self, team_id: str) -> int:
        await self.number()
        return await self._database.run(lambda db: _latest(db, team_id))

    async def follow(self, team_id: str, after: int) -> AsyncIterator[Event]:
        """Reads the database, which has every node's events. A reader holds one page at most."""
        while True:
            while await self._cached_latest(team_id) <= after:  # noqa: ASYNC110
                await asyncio.sleep(_INTERVAL)
            for event in (page := await self._page(team_id, after)):
                yield event
            after = page[-1].number if page else self._known[team_id]

    async def _cached_latest(self, team_id: str) -> int:
        """Cached briefly, so that a team's many readers cost the database no more than one."""
        if (now := time.monotonic()) >= self._asked_at.get(team_id, -_INTERVAL) + _INTERVAL:
            self._asked_at[team_id] = now
            self._known[team_id] = await self.latest(team_id)
        return self._known.get(team_id, 0)

    async def _page(self, team_id: str, after: int) -> list[Event]:
        query = select(*(_column[name] for name in Event._fields))
        query = query.where(_column.team_id == team_id, _column.number > after)
        query = query.order_by(_column.number).limit(_PAGE)
        return await self._database.read(lambda db: [Event(*row) for row in db.execute(query)])


def note(db: Connection, old: Sandbox, state: State) -> None:
    """Call in the transaction that changes the record. It skips what clients cannot see."""
    previous = old.state.as_seen if old.state.is_visible else None
    if state.as_seen != (previous or State.DELETED):
        who = {"team_id": old.team_id, "sandbox_id": old.id}
        db.execute(_NOTE, who | {"time": clock.now(), "state": state.as_seen, "previous": previous})


def _number(db: Connection) -> bool:
    """Moves the oldest new events to their teams' series. Returns whether more may be waiting."""
    if not (rows := [as_dict(row) for row in db.execute(_OLDEST_NEW)]):
        return False
    db.execute(new_events.delete().where(new_events.c.id.in_([row.pop("id") for row in rows])))
    team_of = operator.itemgetter("team_id")
    for team_id, own in itertools.groupby(sorted(rows, key=team_of), team_of):
        first = _latest(db, team_id) + 1
        numbered = [{**row, "number": number} for number, row in enumerate(own, first)]
        db.execute(sandbox_events.insert(), numbered)
        too_old = _column.number <= numbered[-1]["number"] - KEPT_PER_TEAM
        db.execute(sandbox_events.delete().where(_column.team_id == team_id, too_old))
    return len(rows) == BATCH


def _latest(db: Connection, team_id: str) -> int:
    return db.scalar(select(func.max(_column.number)).where(_column.team_id == team_id)) or 0
