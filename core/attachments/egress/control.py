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


class Decision(Struct, frozen=True):
    """One line of the audit log. `closed` follows an `allowed` connection, with its bytes."""

    time: int
    sandbox_id: str
    kind: str  # dns, tcp, tls, http or udp; audit for what is dropped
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
        """Stands for records that are missing. `counts` is empty if nobody could count them."""
        amounts = ", ".join(f"{count} {what}" for what, count in counts.items())
        rule = f"{reason}: {amounts or 'some records may be missing'}"
        return cls(time, sandbox_id, "audit", "dropped", rule)

    @property
    def missing(self) -> int | None:
        """How many records this one stands for, if it is a gap that was counted."""
        if self.verdict != "dropped":
            return None
        return sum(map(int, re.findall("[0-9]+", self.rule.rpartition(": ")[2]))) or None


class Delivery(Struct):
    """Some of one sandbox's decisions. If it has to be sent again, it keeps its id."""

    id: str
    team_id: str
    sandbox_id: str
    decisions: list[Decision]


# Server to gateway


class Configure(Struct, tag=True):
    operator: OperatorRules
    uid: int


class Attach(Struct, tag=True):
    """The sandbox's two sockets went ahead, on the descriptor channel."""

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
    name: str


class Fill(Struct, tag=True):
    """Asks for these headers of the sandbox's rule for `host`, with their secrets filled in."""

    sandbox_id: str
    host: str
    headers: list[str]


class Filled(Struct):
    headers: dict[str, str]
    secrets: dict[str, str]  # Name: value.
    lease: float  # Seconds, from the asking, for which this may be reused.

    def __repr__(self) -> str:
        return f"Filled({list(self.headers)})"


class Audit(Struct, tag=True):
    """The answer means that they are the server's to keep. It does not wait for the database."""

    deliveries: list[Delivery]


Request = Configure | Attach | Update | Detach | Issue | Fill | Audit


class Declined(Exception):
    """The other side's reason for not doing what was asked."""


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
        """Raises ConnectionError if the other side has gone."""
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
        """Serves until the other side hangs up or talks nonsense."""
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
