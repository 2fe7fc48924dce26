"""The log of each webhook's requests. What was sent and answered is encrypted."""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, case, func, literal_column, select

from core.sandboxes.history import Event, Kind, as_event
from core.storage.database import Database, delete_all
from core.storage.schema import lifecycle_events, webhook_attempts
from core.teams.credentials import Caller
from core.teams.keyring import Keyring
from core.webhooks.sender import Outcome
from core.webhooks.store import Webhook

KEPT_PER_WEBHOOK = 10_000
SHOWN_PER_EVENT = 10  # The latest.

_column, _event = webhook_attempts.c, lifecycle_events.c


class Attempt(msgspec.Struct, frozen=True):
    id: str
    time: int
    duration_ms: int
    url: str
    headers: dict[str, str]
    outcome: Outcome

    def outcome_for(self, caller: Caller) -> Outcome:
        """An answer may repeat the path that `url_for` hides, or set a cookie."""
        if caller.is_read_only:
            return msgspec.structs.replace(self.outcome, headers={}, body=None)
        return self.outcome


class Delivery(NamedTuple):
    position: int  # For the next page to start after.
    event: Event
    attempts: list[Attempt]


class Query(NamedTuple):
    times: range
    failed: Collection[bool] = ()  # Empty for all, as is `kinds`.
    kinds: Collection[Kind] = ()
    oldest_first: bool = False
    after: int | None = None
    limit: int = 25


class Totals(NamedTuple):
    """Durations are in milliseconds."""

    attempts: int
    failures: int
    shortest: int
    total_duration: int
    longest: int


class Attempts:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    async def row_for(self, webhook: Webhook, event_id: int, attempt: Attempt) -> dict[str, Any]:
        sealed = await self._keyring.seal(webhook.team_id, msgspec.json.encode(attempt))
        return {
            "webhook_id": webhook.id,
            "event_id": event_id,
            "time": attempt.time,
            "duration_ms": attempt.duration_ms,
            "failed": attempt.outcome.failure is not None,
            **sealed._asdict(),
        }

    async def find(self, webhook: Webhook, query: Query) -> list[int]:
        """The position of each event that has a matching attempt."""
        found = select(_column.event_id).distinct().where(*_matching(webhook, query))
        if query.kinds:
            found = found.join(lifecycle_events).where(_event.kind.in_(query.kinds))
        if (after := query.after) is not None:
            position = _column.event_id
            found = found.where(position > after if query.oldest_first else position < after)
        order = _column.event_id.asc() if query.oldest_first else _column.event_id.desc()
        found = found.order_by(order).limit(query.limit)
        return await self._database.read(lambda db: list(db.scalars(found)))

    async def load(self, webhook: Webhook, query: Query, position: int) -> Delivery | None:
        """Returns None if the event has been pruned since it was found."""
        latest = select(_column.key_id, _column.sealed).order_by(_column.id.desc())
        latest = latest.where(_column.event_id == position, *_matching(webhook, query))
        content, rows = await self._database.read(
            lambda db: (
                db.scalar(select(_event.content).where(_event.id == position)),
                db.execute(latest.limit(SHOWN_PER_EVENT)).all(),
            )
        )
        plain = [await self._keyring.open(*row) for row in reversed(rows)]
        attempts = [msgspec.json.decode(each, type=Attempt) for each in plain]
        return Delivery(position, as_event(content), attempts) if content else None

    async def totals(self, webhook: Webhook, times: range) -> dict[int, Totals]:
        """The totals of each step of `times` that has attempts, by the time at which it begins."""
        step = (_column.time - _column.time % literal_column(str(times.step))).label("step")
        failures, duration = func.sum(case((_column.failed, 1), else_=0)), _column.duration_ms
        sums = func.count(), failures, func.min(duration), func.sum(duration), func.max(duration)
        query = select(step, *sums).where(*_matching(webhook, Query(times)))
        query = query.group_by(step).order_by(step)
        rows = await self._database.read(lambda db: db.execute(query).all())
        return {row[0]: Totals(*map(int, row[1:])) for row in rows}

    async def prune(self) -> None:
        def cutoffs(db: Connection) -> dict[str, int]:
            crowded = select(_column.webhook_id).group_by(_column.webhook_id)
            last = select(_column.id).order_by(_column.id.desc()).offset(KEPT_PER_WEBHOOK - 1)
            return {
                each: db.execute(last.where(_column.webhook_id == each).limit(1)).scalar_one()
                for each in db.scalars(crowded.having(func.count() > KEPT_PER_WEBHOOK)).all()
            }

        for webhook_id, cutoff in (await self._database.read(cutoffs)).items():
            surplus = _column.webhook_id == webhook_id, _column.id < cutoff
            await delete_all(self._database, _column.id, *surplus)


def _matching(webhook: Webhook, query: Query) -> list[ColumnElement[bool]]:
    is_in_time = _column.time.between(query.times.start, query.times.stop - 1)
    has_the_result = [_column.failed.in_(query.failed)] if query.failed else []
    return [_column.webhook_id == webhook.id, is_in_time, *has_the_result]
