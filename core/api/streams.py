"""The responses that are streamed: downloads, and server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Generic, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from core.api.errors import Error
from core.web.exchange import Streamed
from core.web.http import parse_integer

E = TypeVar("E", bound="Event")

RESUMING = {"Last-Event-ID": "The id of the last event that you have. The stream goes on from it."}
_KEEPALIVE_SECONDS = 15


class Download(Streamed):
    def __init__(self, size: int | None, chunks: AsyncGenerator[bytes, None]) -> None:
        length = {} if size is None else {"content-length": str(size)}
        super().__init__({"content-type": "application/octet-stream", **length}, chunks)


class Event(msgspec.Struct, tag_field="type"):
    pass


class Missed(Event, tag="missed"):
    """Stands for events that are no longer kept."""

    count: Annotated[int | None, msgspec.Meta(description="Null if it is not known.")]


class Broken(Event, tag="error"):
    """The last event of a stream that was cut short."""

    error: Error


class EventStream(Streamed, Generic[E]):
    """Each event is named by its tag, and comes with a number that a client can resume from."""

    def __init__(self, events: AsyncGenerator[tuple[int, E], None]) -> None:
        headers = {"content-type": "text/event-stream", "x-accel-buffering": "no"}
        super().__init__(headers, self._frames(events))

    def last_words(self, failure: Response) -> bytes:
        return _frame(Broken(msgspec.json.decode(failure.body, type=Error)))

    async def _frames(
        self, events: AsyncGenerator[tuple[int, E], None]
    ) -> AsyncGenerator[bytes, None]:
        """Sends a comment when there are no events, so that no proxy takes the stream for dead."""
        async with contextlib.aclosing(events):
            while True:
                coming = asyncio.ensure_future(anext(events, None))
                try:
                    while not (await asyncio.wait([coming], timeout=_KEEPALIVE_SECONDS))[0]:
                        yield b":\n\n"
                finally:
                    coming.cancel()
                    await asyncio.gather(coming, return_exceptions=True)
                if (numbered := coming.result()) is None:
                    return
                yield b"id: %d\n%b" % (numbered[0], _frame(numbered[1]))


def last_event_id(request: Request) -> int | None:
    text = request.headers.get("last-event-id")
    return parse_integer(text, "Last-Event-ID", 0, 2**62) if text else None


def _frame(event: Event) -> bytes:
    name = str(event.__struct_config__.tag).encode()
    return b"event: %b\ndata: %b\n\n" % (name, msgspec.json.encode(event))
