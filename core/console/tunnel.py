"""Carries one request of the native API over a WebSocket.

Over HTTP/1.1 a browser opens six connections to a server for all of its windows, so six streams
stop everything else. WebSockets do not count. The request in the tunnel goes through the whole
application like any other, with its own key, so the tunnel grants nothing.

The page sends the request as one message. The server answers with the status and the headers, and
then with a message for each piece of the body. A browser cannot stop reading a WebSocket, so the
page sends an empty message for each piece that it has dealt with, and the server waits for those.
"""

import asyncio
import collections
import contextlib
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Scope
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.http11 import Request as Handshake
from websockets.protocol import State
from websockets.server import ServerProtocol

from core.host.shares import TokenBucket
from core.network.messages import Headers
from core.network.streams import Stream, cancel_all
from core.web.http import Connection
from core.web.routing import Strict

PATH = "/console/tunnel"
MAX_REQUEST = 16 * 1024
PATIENCE = 10  # Seconds for the page to send its request, or to answer the last message.
WINDOW = 256 * 1024
_OVERHEAD = 256  # What a piece counts for beyond its bytes.
_SPARE_FRAMES = 1, 20  # The rate and the burst of frames that do no work, such as pings.
_INHERITED = (b"host", b"user-agent", b"x-forwarded-for", b"x-forwarded-proto")

_Name = Literal["X-API-Key", "Space-Team", "Last-Event-ID", "Content-Type"]
_Value = Annotated[str, msgspec.Meta(pattern=r"^[ -~]*\Z")]


class _Asked(Strict):
    method: Literal["GET", "POST"]
    target: Annotated[str, msgspec.Meta(pattern=r"^/v1/[!-~]*\Z")]
    headers: dict[_Name, _Value] = msgspec.field(default_factory=dict)
    body: str = ""


def is_asked_for(request: Request) -> bool:
    is_upgrade = request.headers.get("upgrade", "").lower() == "websocket"
    return is_upgrade and request.scope["path"] == PATH and request.scope["http_version"] == "1.1"


async def serve(request: Request, app: ASGIApp) -> None:
    connection = request.state.connection
    with contextlib.closing(connection.take_over()) as stream:
        await _Tunnel(stream, connection).carry(request, app)


class _Tunnel:
    """The application takes this for the request's connection."""

    def __init__(self, stream: Stream, outer: Connection) -> None:
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.abort, self.used_by = outer.abort, outer.used_by
        self._stream = stream
        self._socket = ServerProtocol(max_size=MAX_REQUEST)
        self._request, self._has_request = bytearray(), False
        self._body: bytes | None = None  # Until the application has read it.
        self._unread: collections.deque[int] = collections.deque()  # The cost of each piece.
        self._heard = asyncio.Event()

    async def carry(self, outer: Request, app: ASGIApp) -> None:
        if not await self._shake_hands(outer):
            return
        listening = asyncio.create_task(self._listen())
        try:
            await self._wait_briefly(lambda: self._has_request)
            try:
                asked = msgspec.json.decode(self._request, type=_Asked)
            except ValueError as error:
                await self._close(CloseCode.POLICY_VIOLATION, f"invalid request: {error!a:.100}")
            else:
                self._body = asked.body.encode()
                await app(self._scope(outer, asked), self._receive, self._send)
                await self._close(CloseCode.INTERNAL_ERROR)  # Unless the response has ended.
            await self._wait_briefly(self.lost.done)
        finally:
            await cancel_all([listening])

    async def _shake_hands(self, outer: Request) -> bool:
        lines = b"".join(b"%b: %b\r\n" % header for header in outer.headers.raw)
        self._socket.receive_data(f"{outer.method} {PATH} HTTP/1.1\r\n".encode() + lines + b"\r\n")
        for event in self._socket.events_received():
            if isinstance(event, Handshake):
                self._socket.send_response(self._socket.accept(event))
        await self._flush()
        return self._socket.state is State.OPEN

    def _scope(self, outer: Request, asked: _Asked) -> Scope:
        headers: Headers = [each for each in outer.headers.raw if each[0] in _INHERITED]
        headers += [(name.lower().encode(), text.encode()) for name, text in asked.headers.items()]
        headers.append((b"content-length", b"%d" % len(asked.body.encode())))
        path, _, query = asked.target.partition("?")
        return {
            **outer.scope,
            "method": asked.method,
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "headers": headers,
            "state": {"connection": self, "target": asked.target.encode()},
        }

    async def _receive(self) -> Message:
        if self._body is None:
            await self._until(self.lost.done)
            return {"type": "http.disconnect"}
        body, self._body = self._body, None
        return {"type": "http.request", "body": body}

    async def _send(self, message: Message) -> None:
        await self._until(lambda: sum(self._unread) < WINDOW)
        if self.lost.done() or self._socket.state is not State.OPEN:
            return
        if message["type"] == "http.response.start":
            headers = [[part.decode("latin-1") for part in each] for each in message["headers"]]
            head = {"status": message["status"], "headers": headers}
            self._socket.send_text(msgspec.json.encode(head))
        else:
            if piece := message.get("body"):
                self._unread.append(len(piece) + _OVERHEAD)
                self._socket.send_binary(piece)
            if not message.get("more_body"):
                self._socket.send_close(CloseCode.NORMAL_CLOSURE)
        await self._flush()

    async def _listen(self) -> None:
        spare = TokenBucket(*_SPARE_FRAMES)
        try:
            with contextlib.suppress(OSError):
                while not self._socket.eof_sent and (data := await self._stream.receive()):
                    self._socket.receive_data(data)
                    frames = (f for f in self._socket.events_received() if isinstance(f, Frame))
                    if not all(self._take(frame) or spare.take() for frame in frames):
                        self._socket.fail(CloseCode.POLICY_VIOLATION, "too many frames")
                    self._heard.set()
                    await self._flush()
        finally:
            self.lost.set_result(None)
            self._heard.set()

    def _take(self, frame: Frame) -> bool:
        """Returns whether the frame did any work."""
        if frame.opcode not in DATA_OPCODES:
            return False
        if not self._has_request:
            self._request += frame.data
            self._has_request = frame.fin
            return frame.fin
        return bool(self._unread and not frame.data and self._unread.popleft())

    async def _close(self, code: CloseCode, reason: str = "") -> None:
        if self._socket.state is State.OPEN:
            self._socket.send_close(code, reason)
            await self._flush()

    async def _flush(self) -> None:
        if data := b"".join(self._socket.data_to_send()):
            with contextlib.suppress(OSError):  # `_listen` hears of it too.
                await self._stream.send(data)

    async def _wait_briefly(self, condition: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await self._until(condition)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (condition() or self.lost.done()):
            self._heard.clear()
            await self._heard.wait()
