"""The stream of a team's changes of state."""

import datetime
from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta

from core.api.services import Call
from core.model import clock
from core.web.routing import Routes
from core.web.sse import RESUMING, Event, EventStream, Missed, last_event_id

routes = Routes("Events")


class StateChange(Event, tag="state"):
    time: datetime.datetime
    sandbox_id: str
    state: Annotated[str, Meta(description="running, paused, suspended or deleted.")]
    previous: Annotated[str | None, Meta(description="Null for a new sandbox.")]


class Listening(Event, tag="listening"):
    """Comes first. Its id is where the stream starts."""


TeamEvent = Listening | StateChange | Missed


@routes("GET /v1/events", headers=RESUMING)
async def follow_events(call: Call) -> EventStream[TeamEvent]:
    """Stream each change of state of the team's sandboxes, from now or from an event."""
    latest, wanted = await call.engine.events.latest(call.team), last_event_id(call.request)

    async def events(after: int) -> AsyncGenerator[tuple[int, TeamEvent], None]:
        checked_at = 0
        yield after, Listening()
        async for event in call.engine.events.follow(call.team, after):
            if event.time >= checked_at:  # A key must learn of nothing since it was revoked.
                checked_at = clock.now()
                await call.services.access.caller(call.request.headers)
            if missed := event.number - after - 1:
                yield event.number - 1, Missed(missed)
            after, time = event.number, clock.as_datetime(event.time)
            yield after, StateChange(time, event.sandbox_id, event.state, event.previous)

    return EventStream(events(latest if wanted is None else min(wanted, latest)))
