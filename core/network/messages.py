"""The parts of an HTTP message, in either version of HTTP: a head, bytes of a body, and an end."""

import abc
from collections.abc import AsyncIterator, Iterable

from msgspec import Struct

from core.network.streams import Stream

MAX_HEAD = 64 * 1024

Headers = list[tuple[bytes, bytes]]  # Names are in whatever case they were sent.


class Request(Struct):
    method: bytes
    target: bytes
    headers: Headers
    version: bytes = b"1.1"


class Response(Struct):
    status: int
    headers: Headers
    reason: bytes = b""
    version: bytes = b"1.1"

    @property
    def is_interim(self) -> bool:
        """Such a response has no body and no end."""
        return self.status < 200


class End(Struct):
    trailers: Headers = []


Part = Request | Response | bytes | End


class BadMessage(OSError):
    """Its text never quotes the message, which may hold a secret."""


class HeadTooLong(BadMessage):
    pass


class Peer(abc.ABC):
    """The other end of an exchange. Every failure is an OSError."""

    stream: Stream

    @abc.abstractmethod
    async def receive(self) -> Part: ...

    @abc.abstractmethod
    async def send(self, *parts: Part) -> None: ...

    async def body(self) -> AsyncIterator[bytes]:
        """Yields the chunks of the message's body, and drops any trailers."""
        while isinstance(part := await self.receive(), bytes):
            yield part


def values(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> list[bytes]:
    return [value for key, value in headers if key.lower() == name]


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def in_lower_case(headers: Headers) -> Headers:
    return [(name.lower(), value) for name, value in headers]
