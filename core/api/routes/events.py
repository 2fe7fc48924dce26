"""The stream of a team's changes of state."""

import datetime
from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta
from starlette.requests import Request

from core.api.streams import RESUMING, Event, EventStream, Missed, last_event_id
from core.model import clock
from core.sandboxes.events import Events
from core.web.access import Access
from core.web.routing import Routes, TeamId, To

routes = Routes("Events")


class StateChange(Event, tag="state"):
    time: datetime.datetime
    sandbox_id: str
    state: Annotated[str, Meta(description="running, paused, suspended or deleted.")]
    previous: Annotated[str | None, Meta(description="Null for a new sandbox.")]


class Listening(Event, tag="listening"):
    """The first event. Its id is the position from which the stream starts."""


TeamEvent = Listening | StateChange | Missed


@routes("GET /v1/events", To.ANY_NODE, headers=RESUMING)
async def follow_events(
    events: Events, access: Access, team: TeamId, request: Request
) -> EventStream[TeamEvent]:
    """Stream each change of state of the team's sandboxes, from now or from an event."""
    latest, wanted = await events.latest(team), last_event_id(request)

    async def changes(after: int) -> AsyncGenerator[tuple[int, TeamEvent], None]:
        checked_at = 0
        yield after, Listening()
        async for event in events.follow(team, after):
            if event.time >= checked_at:  # A revoked key must learn of no later events.
                checked_at = clock.now()
                await access.caller(request.headers)
            if missed := event.number - after - 1:
                yield event.number - 1, Missed(missed)
            after, time = event.number, clock.as_datetime(event.time)
            yield after, StateChange(time, event.sandbox_id, event.state, event.previous)

    return EventStream(changes(latest if wanted is None else min(wanted, latest)))
