"""The lifecycle events of the last week, which are also what webhooks are sent."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from core.model import clock
from core.model.errors import InvalidRequest
from core.sandboxes.history import Event, History, KillReason, Kind, Query
from core.web.paging import Page, Paged
from core.web.routing import Routes, TeamId, To

routes = Routes("Events")


class PastEvent(Struct):
    id: str
    type: Kind
    time: datetime.datetime
    sandbox_id: str
    metadata: Annotated[dict[str, str], Meta(description="As many pairs as fit in 16 KiB.")]
    ends_at: Annotated[datetime.datetime | None, Meta(description="A deadline that it set.")]
    ran_seconds: Annotated[float | None, Meta(description="The length of a run that it ended.")]
    kill_reason: KillReason | None

    @classmethod
    def of(cls, event: Event) -> "PastEvent":
        return cls(
            *(event.id, event.kind, clock.as_datetime(event.time), event.sandbox_id),
            metadata=dict(event.metadata),
            ends_at=clock.as_datetime(event.new_deadline) if event.new_deadline else None,
            ran_seconds=(event.time - event.started_at) / 1e3 if event.running_change < 0 else None,
            kill_reason=event.details.kill_reason if event.kind is Kind.KILLED else None,
        )


class HistorySearch(Paged):
    limit: Annotated[int, Meta(ge=1, le=100)] = 100  # Each event may have 16 KiB of metadata.
    sandbox: str = ""
    type: list[Kind] = []


@routes("GET /v1/history", To.ANY_NODE)
async def list_past_events(history: History, team: TeamId, query: HistorySearch) -> Page[PastEvent]:
    """List what has happened to the team's sandboxes, newest first."""
    before = None
    if position := query.position:
        time, number = position
        if not number.isdigit() or len(number) > 18:
            raise InvalidRequest("cursor is not one that this server gave out")
        before = time, int(number)
    wanted = Query(query.sandbox or None, query.type, limit=query.limit + 1, before=before)
    return query.page(
        await history.read_numbered(team, wanted),
        lambda each: PastEvent.of(each[1]),
        lambda last: f"{last[1].time}.{last[0]}",
    )
