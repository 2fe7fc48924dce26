"""Both ends of a request that a worker passes on to the server, on a Unix socket of its own.

What travels is ASGI's messages and not HTTP, so the server's application sees the request as if it
had the client's connection itself. Like any application, it gets the body only as it asks for it.
"""

import asyncio
import contextlib
import logging
import socket
from typing import Any, Self

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.host import scheduler
from core.network.streams import Stream, cancel_all
from core.teams import budget

log = logging.getLogger(__name__)

_SCOPE = ("type", "http_version", "server", "client", "scheme", "method", "path", "raw_path")
# Beside ASGI's own types of message, the server sends these.
_PULL = "pull"  # Asks for the next message of a type.
_USE = "use"  # Names the team whose request it is, which only the server can find out.
_TAKE_OVER = "take_over"  # HTTP is over, as for a WebSocket.
_BYTES = "bytes"  # What goes either way after that.
_END = "end"  # Without this, the client's connection is cut.
_BODY = "http.request"


class _Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def on(cls, sock: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=sock))

    async def read(self) -> Message | None:
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            message: Message = msgspec.msgpack.decode(await self._reader.readexactly(size))
        except (EOFError, OSError):
            return None
        return message

    def post(self, message: Message) -> None:
        if not self._writer.is_closing():
            encoded = msgspec.msgpack.encode(message)
            self._writer.writelines((len(encoded).to_bytes(4), encoded))

    async def write(self, message: Message) -> None:
        self.post(message)
        with contextlib.suppress(OSError):  # `read` hears of it too.
            await self._writer.drain()

    def close(self) -> None:
        self._writer.close()

    def abort(self, *_: object) -> None:
        self._writer.transport.abort()


def unpaced(team: str) -> str:
    """Whom a worker acts for as it forwards. The server paces the request, and once is enough."""
    return f"{team}, forwarded"


async def forward(sock: socket.socket, scope: Scope, receive: Receive, send: Send) -> None:
    """The worker's end."""
    link, state = await _Link.on(sock), scope["state"]
    connection, client = state["connection"], None
    pulls: dict[str, asyncio.Task[None]] = {}

    async def pull(kind: str) -> None:
        if client and kind == _BYTES:
            try:
                link.post({"type": _BYTES, "body": await client.receive()})
            except OSError:
                link.abort()
        elif (message := await receive())["type"] == _BODY:
            link.post({**message, "trailers": state.get("trailers", [])})
        else:
            link.post({"type": _BODY, "is_over": True})

    plain = {name: scope[name] for name in (*_SCOPE, "query_string", "headers")}
    link.post({**plain, "state": {"target": state["target"]}})
    connection.lost.add_done_callback(link.abort)
    try:
        with contextlib.suppress(OSError), contextlib.ExitStack() as uses:
            while message := await link.read():
                if (kind := message["type"]) == _END:
                    return
                if kind == _PULL:
                    pulls[message["of"]] = asyncio.create_task(pull(message["of"]))
                elif kind == _USE:
                    scheduler.act_for(unpaced(message["payer"]))
                    uses.enter_context(connection.used_by(message["team"]))
                elif kind == _TAKE_OVER:
                    client = connection.take_over()
                elif client:
                    await client.send(message["body"])
                else:
                    with budget.stalled_writes.watching(connection.abort):
                        await send(_with_pairs(message))
        connection.abort()
    finally:
        connection.lost.remove_done_callback(link.abort)
        link.abort()
        if client:
            client.close()
        await cancel_all(pulls.values())


async def serve(sock: socket.socket, app: ASGIApp) -> None:
    """The server's end."""
    with contextlib.closing(link := await _Link.on(sock)):
        if scope := await link.read():
            await _Forwarded(link, _with_pairs(scope)).run(app)


class _Forwarded(Stream):
    """The application takes this for the request's connection. Taken over, it is a `Stream`."""

    def __init__(self, link: _Link, scope: Scope) -> None:
        self._link, self._scope, self.abort = link, scope, link.abort
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._pulled: dict[str, asyncio.Future[Message]] = {}
        self._occupancy = budget.Occupancy(link.abort, (scope["client"] or [""])[0])
        scope["state"]["connection"] = self

    async def run(self, app: ASGIApp) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            await app(self._scope, self._receive, self._link.write)
            self.close()
        except Exception:
            log.exception("A request failed")
        finally:
            listening.cancel()
            self._occupancy.close()

    def used_by(self, team: str) -> contextlib.AbstractContextManager[None]:
        self._link.post({"type": _USE, "team": team, "payer": scheduler.team()})
        return self._occupancy.used_by(team)

    def take_over(self) -> Self:
        self._link.post({"type": _TAKE_OVER})
        return self

    async def receive(self) -> bytes:
        return self.take_unread() or bytes((await self._pull(_BYTES)).get("body", b""))

    async def send(self, data: bytes) -> None:
        if self.lost.done():
            raise ConnectionResetError
        with budget.stalled_writes.watching(self.abort):
            await self._link.write({"type": _BYTES, "body": data})

    async def send_eof(self) -> None:
        self.close()

    def close(self) -> None:
        self._link.post({"type": _END})

    async def _receive(self) -> Message:
        if (message := await self._pull(_BODY)).get("is_over"):
            return {"type": "http.disconnect"}
        self._scope["state"]["trailers"] = message["trailers"]
        return message

    async def _pull(self, kind: str) -> Message:
        """Cancelling this loses nothing."""
        if kind not in self._pulled:
            self._pulled[kind] = asyncio.get_running_loop().create_future()
            self._link.post({"type": _PULL, "of": kind})
        either: list[asyncio.Future[Any]] = [self._pulled[kind], self.lost]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return self._pulled.pop(kind).result() if either[0].done() else {"is_over": True}

    async def _listen(self) -> None:
        while message := await self._link.read():
            self._pulled[message["type"]].set_result(_with_pairs(message))
        self.lost.set_result(None)


def _with_pairs(message: Message) -> Message:
    """Restores the tuples that travelled as lists."""
    for name in {"headers", "trailers"} & message.keys():
        message[name] = list(map(tuple, message[name]))
    return message
