"""A channel between two of our own processes. Either side calls the other, and calls may overlap.

Requests are sent as soon as they are made, and the other side begins to answer them in that order.
"""

import asyncio
import itertools
import logging
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

log = logging.getLogger(__name__)

_MAX_MESSAGE = 8 * 2**20

Answer = Callable[[Any], Awaitable[object]]


class Declined(Exception):
    """The other side refused the request. The message is its reason."""


class _Envelope(msgspec.Struct, array_like=True):
    number: int | None  # None on a request that wants no answer.
    is_request: bool
    content: msgspec.Raw
    error: str | None = None


class Peer:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, kinds: Any, answer: Answer
    ) -> None:
        self._reader, self._writer, self._answer = reader, writer, answer
        self._requests = msgspec.msgpack.Decoder(kinds)
        self._numbers = itertools.count()
        self._waiting: dict[int | None, asyncio.Future[_Envelope | None]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    @classmethod
    async def on(cls, sock: socket.socket, kinds: Any, answer: Answer) -> "Peer":
        """`kinds` is the union of the tagged structs that `answer` takes."""
        return cls(*await asyncio.open_connection(sock=sock), kinds, answer)

    def tell(self, request: msgspec.Struct) -> None:
        """Sends a request whose answer does not matter."""
        self._send(None, request, is_request=True)

    def call(self, request: msgspec.Struct, shape: Any = None) -> Awaitable[Any]:
        """Gives the answer as a `shape`, or raises ConnectionError if the channel has closed."""
        number, reply = next(self._numbers), asyncio.get_running_loop().create_future()
        if self._send(number, request, is_request=True):
            self._waiting[number] = reply
        else:
            reply.set_result(None)
        return _result_of(reply, shape)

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
        if envelope.is_request:
            request = self._requests.decode(envelope.content)
            self._answering.add(task := asyncio.create_task(self._reply(envelope.number, request)))
            task.add_done_callback(self._answering.discard)
        elif (future := self._waiting.pop(envelope.number, None)) and not future.done():
            future.set_result(envelope)

    async def _reply(self, number: int | None, request: msgspec.Struct) -> None:
        result, error = None, None
        try:
            result = await self._answer(request)
        except Declined as reason:
            error = str(reason)
        except Exception:
            log.exception("Answering %s failed.", type(request).__name__)
            error = "the server failed; its log has the cause"
        if number is not None:
            self._send(number, result, error=error)

    def _send(
        self,
        number: int | None,
        content: object,
        *,
        is_request: bool = False,
        error: str | None = None,
    ) -> bool:
        if self._writer.is_closing():
            return False
        encoded = msgspec.Raw(msgspec.msgpack.encode(content))
        message = msgspec.msgpack.encode(_Envelope(number, is_request, encoded, error))
        self._writer.write(len(message).to_bytes(4) + message)
        return True


async def _result_of(future: asyncio.Future[_Envelope | None], shape: Any) -> Any:
    if (reply := await future) is None:
        raise ConnectionError("the control channel has closed")
    if reply.error is not None:
        raise Declined(reply.error)
    return msgspec.msgpack.decode(reply.content, type=shape)
