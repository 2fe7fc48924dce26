"""One end of an HTTP/1.1 connection: h11 on a stream."""

import abc
import asyncio
from collections.abc import AsyncIterator, Iterable

import h11

from core.network.streams import Stream

MAX_HEAD = 64 * 1024
_LONGEST_STREAK = 8  # Of events without a pause, since one read can hold thousands of tiny chunks.

Headers = list[tuple[bytes, bytes]]


class Peer(abc.ABC):
    """The other end of an exchange, in either version of HTTP."""

    stream: Stream

    @abc.abstractmethod
    async def receive(self) -> h11.Event: ...

    @abc.abstractmethod
    async def send(self, *events: h11.Event) -> None: ...

    async def body(self) -> AsyncIterator[bytes]:
        """Yields the chunks of the message's body, and drops any trailers."""
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)


class Http1(Peer):
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.state = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self._streak = 0

    async def receive(self) -> h11.Event:
        if self._streak >= _LONGEST_STREAK:
            self._streak = 0
            await asyncio.sleep(0)
        while (event := self.take_arrived()) is None:
            self.state.receive_data(await self.stream.receive())
            self._streak = 0
        return event

    def take_arrived(self) -> h11.Event | None:
        """The next event, if it has been read already."""
        if (event := self.state.next_event()) is h11.NEED_DATA:
            return None
        self._streak += 1
        # h11 applies its limit only to a head that is still incomplete.
        headers = event.headers.raw_items() if isinstance(event, h11.Request | h11.Response) else ()
        if sum(len(name) + len(value) for name, value in headers) > MAX_HEAD:
            raise h11.RemoteProtocolError("the headers are too long", error_status_hint=431)
        if not isinstance(event, h11.Event):
            raise h11.RemoteProtocolError("the peer has left HTTP")
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.stream.send(b"".join(self.state.send(event) or b"" for event in events))


def values(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> list[bytes]:
    return [value for key, value in headers if key.lower() == name]


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]
