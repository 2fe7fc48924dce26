"""The history of a team's sandboxes: each create, update, pause, resume, checkpoint and kill.

An event is written in the transaction that changes its sandbox, together with a delivery for each
webhook that wants it. So no crash can leave a change without its event, or an event undelivered.
`events.py` has the native API's feed, which says only how states changed.
"""

import enum
import uuid
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, func, select, tuple_

from core.model import clock
from core.model.clock import Clock
from core.model.sandbox import Sandbox, Size
from core.model.states import RUNNING_TO_CLIENTS, State
from core.storage.database import Database, delete_all
from core.storage.schema import lifecycle_events, webhook_deliveries, webhooks

RETENTION_MS = 7 * 86400 * 1000
KEPT_PER_TEAM = 100_000
MAX_METADATA = 16 * 1024  # Bytes of a sandbox's metadata in each of its events.

KillReason = Literal["request", "timeout", "unknown"]

_column = lifecycle_events.c
_ADD, _ADD_DELIVERIES = lifecycle_events.insert(), webhook_deliveries.insert()
_SUBSCRIBERS = select(webhooks.c.id, webhooks.c.kinds).where(
    webhooks.c.team_id == bindparam("team"), webhooks.c.enabled
)


class Kind(enum.StrEnum):
    CREATED = "created"
    UPDATED = "updated"  # It has a new deadline, or an attachment was replaced.
    PAUSED = "paused"
    RESUMED = "resumed"
    CHECKPOINTED = "checkpointed"  # A snapshot or a fork was taken of it.
    KILLED = "killed"


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an event says that its sandbox's record does not."""

    kill_reason: KillReason = "unknown"
    attachments: Mapping[str, Any] = {}  # The summary of each that was replaced, by its name.


class Event(msgspec.Struct, frozen=True):
    id: str
    kind: Kind
    time: int
    team_id: str
    sandbox_id: str
    template_id: str
    build_id: str
    size: Size
    metadata: Mapping[str, str]
    lacks_metadata: bool  # Whether some pairs did not fit.
    started_at: int
    new_deadline: int | None
    running_change: int  # What it adds to the number of the team's sandboxes that run: 1, 0 or -1.
    details: Details


class Query(NamedTuple):
    sandbox_id: str | None = None
    kinds: Collection[Kind] = ()  # Empty for all.
    oldest_first: bool = False
    offset: int = 0
    limit: int = 10
    before: tuple[int, int] | None = None  # An event's time and number.


class History:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def read(self, team_id: str, query: Query) -> list[Event]:
        return [event for _, event in await self.read_numbered(team_id, query)]

    async def read_numbered(self, team_id: str, query: Query) -> list[tuple[int, Event]]:
        found = select(_column.id, _column.content).where(_column.team_id == team_id)
        if query.before:
            found = found.where(tuple_(_column.time, _column.id) < query.before)
        if query.sandbox_id is not None:
            found = found.where(_column.sandbox_id == query.sandbox_id)
        if query.kinds:
            found = found.where(_column.kind.in_(query.kinds))
        order = (each if query.oldest_first else each.desc() for each in (_column.time, _column.id))
        found = found.order_by(*order).offset(query.offset).limit(query.limit)
        return await self._database.read(
            lambda db: [(number, as_event(content)) for number, content in db.execute(found)]
        )

    async def prune(self) -> None:
        """An event's deliveries and their attempts go with it."""
        oldest = self._clock.now() - RETENTION_MS

        def cutoffs(db: Connection) -> dict[str, int]:
            has_surplus = (func.count() > KEPT_PER_TEAM) | (func.min(_column.time) < oldest)
            teams = select(_column.team_id).group_by(_column.team_id).having(has_surplus)
            last = select(_column.time).order_by(_column.time.desc()).offset(KEPT_PER_TEAM - 1)
            return {
                team: max(oldest, db.scalar(last.where(_column.team_id == team).limit(1)) or 0)
                for team in db.scalars(teams).all()
            }

        for team_id, cutoff in (await self._database.read(cutoffs)).items():
            surplus = _column.team_id == team_id, _column.time < cutoff
            await delete_all(self._database, _column.id, *surplus)


def note_change(db: Connection, old: Sandbox, new: Sandbox, details: Details) -> None:
    """Call in the transaction that changes the record. It skips what clients cannot see."""
    was_running, is_running = (each.state in RUNNING_TO_CLIENTS for each in (old, new))
    deadline = new.ends_at if was_running and is_running and new.ends_at != old.ends_at else None
    if new.state is State.DELETED and old.state.is_visible:
        kind = Kind.KILLED
    elif is_running and not was_running:
        kind = Kind.CREATED if old.state is State.STARTING else Kind.RESUMED
    elif was_running and not is_running:
        kind = Kind.PAUSED
    elif deadline or details.attachments:
        kind = Kind.UPDATED
    else:
        return
    _add(db, _event(kind, new, deadline, is_running - was_running, details))


def note_checkpoint(db: Connection, sandbox: Sandbox) -> None:
    _add(db, _event(Kind.CHECKPOINTED, sandbox, None, 0, Details()))


def as_event(content: str) -> Event:
    return msgspec.json.decode(content, type=Event)


def _event(
    kind: Kind, sandbox: Sandbox, new_deadline: int | None, running_change: int, details: Details
) -> Event:
    metadata = _what_fits(sandbox.metadata)
    return Event(
        id=str(uuid.uuid4()),
        kind=kind,
        time=clock.now(),
        team_id=sandbox.team_id,
        sandbox_id=sandbox.id,
        template_id=sandbox.template_id,
        build_id=sandbox.build_id,
        size=sandbox.size,
        metadata=metadata,
        lacks_metadata=len(metadata) < len(sandbox.metadata),
        started_at=sandbox.started_at,
        new_deadline=new_deadline,
        running_change=running_change,
        details=details,
    )


def _what_fits(metadata: Mapping[str, str]) -> dict[str, str]:
    """The shortest pairs go first, since they are the likeliest to say whose sandbox it is."""
    kept, room = {}, MAX_METADATA
    for size, key in sorted((len(msgspec.json.encode(pair)), pair[0]) for pair in metadata.items()):
        if (room := room - size) >= 0:
            kept[key] = metadata[key]
    return kept


def _add(db: Connection, event: Event) -> None:
    indexed = ("team_id", "time", "sandbox_id", "kind", "running_change")
    row = {name: getattr(event, name) for name in indexed}
    added = db.execute(_ADD, row | {"content": msgspec.json.encode(event).decode()})
    subscribers = db.execute(_SUBSCRIBERS, {"team": event.team_id})
    if wanting := [webhook_id for webhook_id, kinds in subscribers if event.kind in kinds]:
        assert added.inserted_primary_key
        due = {"event_id": added.inserted_primary_key[0], "due_at": event.time, "failures": 0}
        db.execute(_ADD_DELIVERIES, [due | {"webhook_id": each} for each in wanting])
