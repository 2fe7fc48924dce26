"""uvicorn's HTTP/1.1, with limits on all that it holds, and a future for a lost connection.

A connection that opens with HTTP/2's preface is handed to `http2`.
This overrides private methods of uvicorn, which is why pyproject.toml caps its version.
"""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from core.model.errors import InvalidRequest
from core.network.streams import CHUNK, Stream
from core.teams import budget
from e2b_compat.errors import error_response
from space import http2

MAX_HEAD = 64 * 1024
MAX_HEADERS = 1000
MAX_PIPELINED = 16
HEAD_SECONDS = 60
_BODY_HEADERS = (b"content-length", b"transfer-encoding")


class _TooManyPipelined(Exception):
    pass


class BoundedHttp(HttpToolsProtocol):
    _answering: RequestResponseCycle | None = None  # `cycle` is the latest, which may be queued.
    _is_deaf = False
    _trailer_bytes = 0
    _head_bytes: int | None = 0  # None while a body is arriving.
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.lost: asyncio.Future[None] = self.loop.create_future()
        self.occupancy = budget.Occupancy(transport.abort, self.client[0] if self.client else "")
        self.used_by = self.occupancy.used_by
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._stop_answering()
        self.occupancy.close()
        super().connection_lost(exc)
        self.lost.set_result(None)

    def data_received(self, data: bytes) -> None:
        if self._is_deaf:
            return
        if self.cycle is None and self._head_bytes == 0 and data.startswith(http2.PREFACE):
            self._switch_to_http2(data)
            return
        if self._head_bytes is None:
            self._trailer_bytes += len(data)  # Unless some of it proves to be body.
            self._parse(data)
            if self._trailer_bytes > MAX_HEAD and not self.transport.is_closing():
                self.send_400_response(f"the trailers are over the limit of {MAX_HEAD} bytes")
            return
        # Parse only what a head may still hold; the rest is a body, or is too much.
        room = MAX_HEAD - self._head_bytes
        self._head_bytes += min(len(data), room)
        self._parse(data[:room])
        if self._head_bytes:
            self._start_timer()
        if len(data) > room and not self.transport.is_closing():
            if self._head_bytes == MAX_HEAD:
                self.send_400_response(
                    f"the URL and headers are over the limit of {MAX_HEAD} bytes"
                )
            else:
                self.data_received(data[room:])

    def _switch_to_http2(self, data: bytes) -> None:
        self._stop_timer()
        self.connections.discard(self)
        self.transport.set_protocol(successor := http2.Http2(self, self.occupancy))
        successor.data_received(data)

    def _parse(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError as error:
            match error.__context__:
                case _TooManyPipelined():  # The client asks again for what got no answer.
                    self._is_deaf, self.cycle.keep_alive = True, False
                case InvalidRequest() as refusal:
                    self.send_400_response(str(refusal))
                case _:
                    self.send_400_response("the request is not well-formed HTTP")
        except httptools.HttpParserUpgrade as upgrade:
            if self._should_upgrade():
                self._parse_without_upgrade(data[upgrade.args[0] :])

    def _should_upgrade(self) -> bool:
        """When true, uvicorn does not start the request."""
        has_body = any(name in _BODY_HEADERS for name, _ in self.headers)
        return has_body and self.scope["method"] != "CONNECT"

    def _parse_without_upgrade(self, rest: bytes) -> None:
        """The parser skips the body of a request that offers an upgrade, as Java's all do."""
        lines = [b"%b %b HTTP/1.1" % (self.scope["method"].encode(), self.url)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self._parse(b"\r\n".join([*lines, b"", rest]))

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            raise _TooManyPipelined
        super().on_message_begin()
        self.scope["state"]["connection"] = self

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._head_bytes is None:  # uvicorn would take a trailer for a header.
            return
        if len(self.headers) >= MAX_HEADERS:
            raise InvalidRequest(f"the request is over the limit of {MAX_HEADERS} headers")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()
        self.scope["state"]["target"] = self.url  # The path and query would lose a bare "?".
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._trailer_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = self._trailer_bytes = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        """Answers in JSON, because anything else crashes the SDK's parser."""
        response = error_response(InvalidRequest(msg))
        headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
        head = b"HTTP/1.1 400 Bad Request\r\n%bconnection: close\r\n\r\n" % headers
        self.transport.write(head + response.body)
        self.transport.close()

    def abort(self) -> None:
        self._stop_answering()
        self.transport.abort()

    def take_over(self) -> "_TakenOver":
        """Ends HTTP on this connection, in the middle of a request, and hands over its bytes."""
        self._stop_answering()
        self.connections.discard(self)
        self._stop_timer()
        self.flow.resume_reading()
        return _TakenOver(self.transport, self.occupancy)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _stop_answering(self) -> None:
        if self._answering:
            self._answering.disconnected = True

    def _start_timer(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


class _Occupying(asyncio.StreamReaderProtocol):
    """A closed transport lasts until its client has read everything, so it must still count."""

    def __init__(self, reader: asyncio.StreamReader, occupancy: budget.Occupancy) -> None:
        super().__init__(reader)
        self._occupancy = occupancy

    def connection_lost(self, exc: Exception | None) -> None:
        self._occupancy.close()
        super().connection_lost(exc)


class _TakenOver(Stream):
    """A `Stream` on a transport that already exists."""

    def __init__(self, transport: asyncio.Transport, occupancy: budget.Occupancy) -> None:
        self._reader = asyncio.StreamReader(CHUNK)
        protocol = _Occupying(self._reader, occupancy)
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        self._writer = asyncio.StreamWriter(
            transport, protocol, self._reader, asyncio.get_running_loop()
        )

    async def receive(self) -> bytes:
        return self.take_unread() or await self._reader.read(CHUNK)

    async def send(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(data)
        with budget.stalled_writes.watching(self._writer.transport.abort):
            await self._writer.drain()

    async def send_eof(self) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()
