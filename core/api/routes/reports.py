"""What sandboxes have done: their logs, use of resources, egress audit and changes of state."""

import datetime
import logging
from collections.abc import AsyncGenerator
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from starlette.requests import Request

from core.api.streams import RESUMING, Event, EventStream, Missed, last_event_id
from core.attachments.egress import audit
from core.builds import logs
from core.model import clock
from core.model.errors import NotFound
from core.sandboxes.engine import Engine
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal, Line, Selection
from core.sandboxes.metrics import Metrics
from core.web.paging import Logged, Page
from core.web.routing import Routes, Strict, TeamId, To

routes = Routes("Logs and usage")


class LogLine(Struct):
    id: int
    time: datetime.datetime
    level: Annotated[str, Meta(description="info, warning or error.")]
    message: str

    @classmethod
    def of(cls, number: int, line: Line | logs.Line) -> "LogLine":
        level = logging.getLevelName(line.level).lower()
        return cls(number, clock.as_datetime(line.time), level, line.message)


class Latest(Strict):
    limit: Annotated[int, Meta(ge=1, le=1000, description="How many of the latest.")] = 1000


class Sample(Struct):
    """Sizes are in bytes."""

    time: datetime.datetime
    cpu_percent: Annotated[float, Meta(description="Of all its CPUs together.")]
    memory_used: int
    memory_total: int
    disk_used: int
    disk_total: int
    oom_kills: Annotated[
        int, Meta(description="Processes killed for lack of memory since it booted.")
    ]


class Usage(Struct):
    items: list[Sample]


Verdict = Literal["allowed", "refused", "failed", "closed", "dropped"]


class AuditSearch(Logged):
    sandbox: str = ""
    search: Annotated[
        str, Meta(max_length=512, description="Text in the name, address, rule or sandbox's id.")
    ] = ""
    verdict: Annotated[list[Verdict], Meta(max_length=5)] = []


class Decision(Struct):
    id: int
    time: datetime.datetime
    sandbox_id: str
    kind: Annotated[str, Meta(description="dns, tcp, tls, http or udp; audit if dropped.")]
    verdict: Annotated[str, Meta(description="allowed, refused, failed, closed or dropped.")]
    rule: str
    name: str | None
    address: str | None
    port: int | None
    sent: int
    received: int
    secrets: Annotated[list[str], Meta(description="The names of those that were added.")]
    missing: Annotated[
        int | None, Meta(description="How many records a dropped one stands for, if that is known.")
    ]


class StateChange(Event, tag="state"):
    time: datetime.datetime
    sandbox_id: str
    state: Annotated[str, Meta(description="running, paused, suspended or deleted.")]
    previous: Annotated[str | None, Meta(description="Null for a new sandbox.")]


class OutOfMemory(Event, tag="out_of_memory"):
    """The kernel has killed a process of the sandbox, which itself runs on."""

    time: datetime.datetime
    sandbox_id: str


class Listening(Event, tag="listening"):
    """The first event. Its id is the position from which the stream starts."""


TeamEvent = Listening | StateChange | OutOfMemory | Missed


@routes("GET /v1/sandboxes/{id}/logs", To.OWNER)
async def read_log(
    engine: Engine, journal: Journal, team: TeamId, id: str, query: Logged
) -> Page[LogLine]:
    """Read what has happened to a sandbox, even after its end."""
    wanted = Selection(
        newest_first=query.order == "newest", limit=query.limit + 1, after=query.number
    )
    try:
        lines = await journal.read(team, id, wanted)
    except NotFound:
        await engine.get(team, id)  # A sandbox can outlast its log.
        lines = []
    return query.page(lines, lambda line: LogLine.of(line.id, line), lambda last: last.id)


@routes("GET /v1/sandboxes/{id}/usage", To.OWNER)
async def read_usage(
    engine: Engine, metrics: Metrics, team: TeamId, id: str, query: Latest
) -> Usage:
    """Read a sandbox's CPU, memory and disk over the last hour, oldest first."""
    await engine.get(team, id)
    return Usage(
        [
            Sample(
                *(clock.as_datetime(each.time), round(each.cpu_percent, 2)),
                *(each.memory_used, each.memory_total, each.disk_used, each.disk_total),
                each.oom_kills,
            )
            for each in metrics.of(id)[-query.limit :]
        ]
    )


@routes("GET /v1/audit", To.ANY_NODE)
async def read_audit(log: audit.AuditLog, team: TeamId, query: AuditSearch) -> Page[Decision]:
    """Read what the gateway allowed and refused for the team's sandboxes.

    A page of a search may be short or empty, and still have a `next`.
    """
    where = team, query.sandbox or None, query.number, query.limit + 1
    newest_first, last_searched = query.order == "newest", None
    if query.search or query.verdict:
        wanted = audit.Wanted(query.search, query.verdict)
        lines, last_searched = await log.search(*where, wanted, newest_first=newest_first)
    else:
        lines = await log.read(*where, newest_first=newest_first)
    page = query.page(lines, _decision, lambda last: last.id)
    if page.next is None and last_searched is not None:
        page.next = str(last_searched)
    return page


@routes("GET /v1/events", To.ANY_NODE, headers=RESUMING, subject="Events")
async def follow_events(events: Events, team: TeamId, request: Request) -> EventStream[TeamEvent]:
    """Stream what happens to the team's sandboxes, from now or from an event."""
    latest, wanted = await events.latest(team), last_event_id(request)

    async def changes(after: int) -> AsyncGenerator[tuple[int, TeamEvent], None]:
        yield after, Listening()
        async for event in events.follow(team, after):
            if missed := event.number - after - 1:
                yield event.number - 1, Missed(missed)
            after, time = event.number, clock.as_datetime(event.time)
            if event.incident:
                yield after, OutOfMemory(time, event.sandbox_id)
            else:
                yield after, StateChange(time, event.sandbox_id, event.state, event.previous)

    return EventStream(changes(latest if wanted is None else min(wanted, latest)))


def _decision(line: audit.Line) -> Decision:
    fields = structs.asdict(line.decision)
    time = clock.as_datetime(fields.pop("time"))
    return Decision(line.id, time, **fields, missing=line.decision.missing)
