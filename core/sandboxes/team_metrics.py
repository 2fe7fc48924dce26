"""How many sandboxes a team ran, and how fast it started them.

Nothing is sampled. The numbers are worked out backwards, from those that run now and the team's
history, so they miss no peak and go back as far as that history does.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, case, func, literal_column, select

from core.model.clock import Clock
from core.model.states import RUNNING_TO_CLIENTS
from core.sandboxes.history import RETENTION_MS
from core.storage.database import Database
from core.storage.schema import lifecycle_events, sandboxes

_column = lifecycle_events.c


class Point(NamedTuple):
    time: int  # When its step begins.
    most_running: int
    starts_per_second: float  # A resume is a start too.


class _Step(NamedTuple):
    starts: int
    change: int
    peak: int | None  # The highest that the sum of all changes so far reaches in this step.


class TeamMetrics:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def series(self, team_id: str, start: int, end: int, step: int) -> list[Point]:
        """Times are in milliseconds. A step in which nothing ran is left out."""
        now = self._clock.now()
        first = max(start, now - RETENTION_MS) // step * step
        return await self._database.read(
            lambda db: list(_points(db, team_id, range(first, min(end, now) + 1, step)))
        )


def _points(db: Connection, team_id: str, times: range) -> Iterator[Point]:
    own = _column.team_id == team_id
    known_since = db.scalar(select(func.min(_column.time)).where(own)) or times.stop - 1
    is_running = sandboxes.c.team_id == team_id, sandboxes.c.state.in_(RUNNING_TO_CLIENTS)
    running_now = db.execute(select(func.count()).where(*is_running)).scalar_one()
    steps = _steps(db, team_id, times)
    running = at_first = running_now - sum(step.change for step in steps.values())
    for time in times:
        starts, change, peak = steps.get(time, _Step(0, 0, None))
        most = running if peak is None else max(running, at_first + peak)
        if most > 0 and time + times.step > known_since:
            yield Point(time, most, starts * 1000 / times.step)
        running += change


def _steps(db: Connection, team_id: str, times: range) -> dict[int, _Step]:
    """Each step that has events, from the first of `times` until now."""
    change = _column.running_change
    so_far = func.sum(change).over(order_by=(_column.time, _column.id)).label("so_far")
    time = (_column.time - _column.time % literal_column(str(times.step))).label("step")
    wanted = _column.team_id == team_id, _column.time >= times.start, change != 0
    each = select(time, change, so_far).where(*wanted).subquery().c
    starts = func.sum(case((each.running_change > 0, 1), else_=0))
    totals = select(each.step, starts, func.sum(each.running_change), func.max(each.so_far))
    return {row[0]: _Step(*map(int, row[1:])) for row in db.execute(totals.group_by(each.step))}
