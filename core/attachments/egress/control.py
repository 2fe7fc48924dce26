"""The channel between server and gateway. Either side calls the other, and calls may overlap."""

import asyncio
import itertools
import logging
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from core.attachments.egress.policy import OperatorRules, Policy

log = logging.getLogger(__name__)

_MAX_MESSAGE = 8 * 2**20
DISTRUST = "the client left during or right after the handshake: it may not trust the gateway's CA"


class Decision(Struct, frozen=True):
    """One audit record. An `allowed` connection later gets a `closed` one, with byte counts."""

    time: int
    sandbox_id: str
    kind: str  # dns, tcp, tls, http or udp; or audit, for a gap in the log
    verdict: str  # allowed, refused, failed, closed or dropped
    rule: str
    name: str | None = None
    address: str | None = None
    port: int | None = None
    sent: int = 0
    received: int = 0
    secrets: tuple[str, ...] = ()

    @classmethod
    def gap(cls, time: int, sandbox_id: str, reason: str, counts: Mapping[str, int]) -> "Decision":
        """Makes a record that marks missing ones. `counts` is empty if their number is unknown."""
        amounts = ", ".join(f"{count} {what}" for what, count in counts.items())
        rule = f"{reason}: {amounts or 'some records may be missing'}"
        return cls(time, sandbox_id, "audit", "dropped", rule)

    @property
    def missing(self) -> int | None:
        """The number of missing records, if this record marks a gap of known size."""
        if self.verdict != "dropped":
            return None
        return sum(map(int, re.findall("[0-9]+", self.rule.rpartition(": ")[2]))) or None


class Delivery(Struct):
    """A batch of one sandbox's audit records. It keeps its id if it has to be sent again."""

    id: str
    team_id: str
    sandbox_id: str
    decisions: list[Decision]


# Server to gateway


class Configure(Struct, tag=True):
    operator: OperatorRules
    uid: int


class Attach(Struct, tag=True):
    """The server sends the sandbox's two sockets first, on the channel for descriptors."""

    sandbox_id: str
    team_id: str
    policy: Policy


class Update(Struct, tag=True):
    sandbox_id: str
    policy: Policy


class Detach(Struct, tag=True):
    """The answer says whether the server now has all of the sandbox's decisions."""

    sandbox_id: str


# Gateway to server


class Issue(Struct, tag=True):
    name: str  # The host name that the gateway needs a certificate for.


class Fill(Struct, tag=True):
    """Asks for these headers of the sandbox's rule for `host`, with their secrets filled in."""

    sandbox_id: str
    host: str
    headers: list[str]


class Audit(Struct, tag=True):
    """The server answers once it holds the records, without waiting for the database."""

    deliveries: list[Delivery]


class Carried(Struct, tag=True):
    """The bytes that sandboxes have sent and received since the last such message."""

    counts: list[tuple[str, str, int, int]]  # The team, the sandbox, and those two numbers.


Request = Configure | Attach | Update | Detach | Issue | Fill | Audit | Carried


class Declined(Exception):
    """The other side refused the request. The message is its reason."""


class _Envelope(Struct, array_like=True):
    number: int
    request: Request | None = None
    result: Any = None
    error: str | None = None


class Peer:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        answer: Callable[[Request], Awaitable[object]],
    ) -> None:
        self._reader, self._writer, self._answer = reader, writer, answer
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[_Envelope | None]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    @classmethod
    async def on(
        cls, sock: socket.socket, answer: Callable[[Request], Awaitable[object]]
    ) -> "Peer":
        return cls(*await asyncio.open_connection(sock=sock), answer)

    async def call(self, request: Request, shape: Any = None) -> Any:
        """Returns the answer as a `shape`. Raises ConnectionError if the channel has closed."""
        number = next(self._numbers)
        future = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            reply = await future if self._send(_Envelope(number, request)) else None
        finally:
            del self._waiting[number]
        if reply is None:
            raise ConnectionError("the control channel has closed")
        if reply.error is not None:
            raise Declined(reply.error)
        return msgspec.convert(reply.result, shape)

    async def run(self) -> None:
        """Serves until the other side disconnects or sends an invalid message."""
        try:
            while (size := int.from_bytes(await self._reader.readexactly(4))) <= _MAX_MESSAGE:
                message = await self._reader.readexactly(size)
                self._dispatch(msgspec.msgpack.decode(message, type=_Envelope))
        except (EOFError, OSError, ValueError):
            pass
        finally:
            self.close()
            for future in self._waiting.values():
                if not future.done():
                    future.set_result(None)

    def close(self) -> None:
        self._writer.transport.abort()

    def _dispatch(self, envelope: _Envelope) -> None:
        if envelope.request is not None:
            task = asyncio.create_task(self._reply(envelope.number, envelope.request))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
        elif (future := self._waiting.get(envelope.number)) and not future.done():
            future.set_result(envelope)

    async def _reply(self, number: int, request: Request) -> None:
        try:
            self._send(_Envelope(number, result=await self._answer(request)))
        except Declined as reason:
            self._send(_Envelope(number, error=str(reason)))
        except Exception:
            log.exception("Answering %s failed.", type(request).__name__)
            self._send(_Envelope(number, error="the server failed; its log has the cause"))

    def _send(self, envelope: _Envelope) -> bool:
        if self._writer.is_closing():
            return False
        message = msgspec.msgpack.encode(envelope)
        self._writer.write(len(message).to_bytes(4) + message)
        return True
