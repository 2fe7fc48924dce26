"""HTTP/2 on the server's port. h2 keeps the protocol's state, and this runs the application.

The application sees each stream as it would see a connection of HTTP/1.1. uvicorn's own HTTP/2
queues a response without limit when its client stops reading, and never sends `100 Continue`.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import cast
from urllib.parse import unquote

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from starlette.types import Message, Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from core.host import scheduler
from core.network import http2
from core.network.messages import values
from core.network.pieces import Flood
from core.teams import budget
from space.floods import Frames

log = logging.getLogger(__name__)

PREFACE = b"PRI * HTTP/2.0"
_WINDOW = 4 * 1024 * 1024
_MOST_UNPARSED = _MOST_UNFLUSHED = 128 * 1024


class Http2(asyncio.Protocol):
    def __init__(self, first: HttpToolsProtocol, occupancy: budget.Occupancy) -> None:
        """Takes the connection over from the protocol that accepted it."""
        self._first, self.transport, self._loop = first, first.transport, first.loop
        self.occupancy = occupancy
        self.h2 = H2Connection(H2Configuration(client_side=False, header_encoding=None))
        http2.begin(self.h2, _WINDOW)
        self._streams: dict[int, _Stream] = {}  # Until its task ends, even if it has been reset.
        self.frames, self._may_read = Frames(), asyncio.Event()
        self._reader = self._loop.create_task(self._read())
        self._idle_timer: asyncio.TimerHandle | None = None
        self.is_writable, self._is_leaving = True, False
        self._connections = cast(set[object], first.connections)
        self._connections.add(self)
        self._rest()

    def data_received(self, data: bytes) -> None:
        self.frames.feed(data)
        if len(self.frames) > _MOST_UNPARSED:
            self.transport.pause_reading()
        self._may_read.set()

    def pause_writing(self) -> None:
        self.is_writable = False

    def resume_writing(self) -> None:
        self.is_writable = True
        self._wake_all()
        self._may_read.set()

    def connection_lost(self, _: Exception | None) -> None:
        self._reader.cancel()
        self._connections.discard(self)
        self.occupancy.close()
        if self._idle_timer:
            self._idle_timer.cancel()
        for stream in self._streams.values():
            stream.lose()

    def shutdown(self) -> None:
        """uvicorn calls this when the server stops."""
        self._is_leaving = True
        if not self._streams:
            self._close()

    def flush(self) -> None:
        if (data := self.h2.data_to_send()) and not self.transport.is_closing():
            self.transport.write(data)

    async def _read(self) -> None:
        """Parses in the time of the client's address, since a connection has no one team.

        It reads nothing from a client that does not read, since even a ping needs an answer.
        """
        address = self._first.client[0] if self._first.client else ""
        scheduler.act_for(f"HTTP/2 of {budget.stranger(address)}")  # Unlike that, it is not paced.
        try:
            while not self.transport.is_closing():
                self._may_read.clear()
                if self.is_writable and (piece := self.frames.take_piece()):
                    for event in self.h2.receive_data(piece):
                        self._handle(event)
                    self.flush()
                    await asyncio.sleep(0)
                else:
                    if self.is_writable:
                        self.transport.resume_reading()
                    await self._may_read.wait()
        except Flood as flood:
            self._close(ErrorCodes.ENHANCE_YOUR_CALM, str(flood))
        except H2Error:
            self._close()

    def _handle(self, event: events.Event) -> None:
        stream = self._streams.get(getattr(event, "stream_id", 0))
        match event:
            case events.RequestReceived():
                self._open(event)
            case events.DataReceived() if stream:
                stream.take(event.data, event.flow_controlled_length)
            case events.DataReceived():
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case events.TrailersReceived() if stream:
                stream.scope["state"]["trailers"] = list(event.headers)
            case events.StreamEnded() if stream:
                stream.take(b"", 0, is_last=True)
            case events.StreamReset() if stream:
                stream.lose()
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                self._wake_all()
            case events.ConnectionTerminated():
                self._close()

    def _open(self, event: events.RequestReceived) -> None:
        is_full = len(self._streams) >= 2 * http2.MAX_STREAMS  # Some may just have ended.
        if is_full or self._is_leaving or not values(event.headers, b":path"):
            with contextlib.suppress(H2Error):  # The client may have reset it already.
                self.h2.reset_stream(event.stream_id, ErrorCodes.REFUSED_STREAM)
            return
        if self._idle_timer:
            self._idle_timer.cancel()
        stream = _Stream(self, event.stream_id, self._scope_of(event))
        self._streams[event.stream_id] = stream
        self._first.tasks.add(task := self._loop.create_task(self._serve(stream)))
        task.add_done_callback(self._first.tasks.discard)

    def _scope_of(self, event: events.RequestReceived) -> Scope:
        pseudo = {name: value for name, value in event.headers if name.startswith(b":")}
        headers = [(name, value) for name, value in event.headers if name not in pseudo]
        if not values(headers, b"host"):
            headers.insert(0, (b"host", pseudo[b":authority"]))
        if not event.stream_ended and not values(headers, b"content-length"):
            headers.append((b"transfer-encoding", b"chunked"))  # For a relay into HTTP/1.1.
        path, _, query = pseudo[b":path"].partition(b"?")
        return {
            "type": "http",
            "http_version": "2",
            "server": self._first.server,
            "client": self._first.client,
            "scheme": self._first.scheme,
            "method": pseudo[b":method"].decode("latin-1"),
            "path": unquote(path.decode("latin-1")),
            "raw_path": path,
            "query_string": query,
            "headers": headers,
            "state": {"target": pseudo[b":path"]},
        }

    async def _serve(self, stream: "_Stream") -> None:
        try:
            await self._first.app(stream.scope, stream.receive, stream.send)
        except Exception:
            log.exception("A request failed")
        finally:
            stream.abort()
            del self._streams[stream.id]
            if not self._streams:
                self._rest()

    def _rest(self) -> None:
        if not self.transport.is_closing():
            seconds = 0 if self._is_leaving else self._first.timeout_keep_alive
            self._idle_timer = self._loop.call_later(seconds, self._close)

    def _wake_all(self) -> None:
        for stream in self._streams.values():
            stream.wake()

    def _close(self, code: ErrorCodes = ErrorCodes.NO_ERROR, why: str = "") -> None:
        with contextlib.suppress(H2Error):
            self.h2.close_connection(code, why.encode())
        self.flush()
        (self.transport.close if self.is_writable else self.transport.abort)()


class _Stream:
    """One request. Its body earns the client more credit only as the application reads it."""

    def __init__(self, connection: Http2, stream_id: int, scope: Scope) -> None:
        self._connection, self._h2 = connection, connection.h2
        self.id, self.scope, self.used_by = stream_id, scope, connection.occupancy.used_by
        scope["state"]["connection"] = self
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._changed = asyncio.Event()
        self._body, self._owed = bytearray(), 0
        self._has_end = self._is_answered = False
        self._awaits_continue = values(scope["headers"], b"expect") == [b"100-continue"]

    def take(self, data: bytes, cost: int, *, is_last: bool = False) -> None:
        if data:
            self._connection.frames.reward(len(data))
        self._body += data
        self._owed += cost
        self._has_end = is_last
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    def lose(self) -> None:
        if not self.lost.done():
            self.lost.set_result(None)
        self.wake()

    def abort(self) -> None:
        """Ends whichever direction is still open."""
        with self._writing():
            self._give_credit()
            code = ErrorCodes.NO_ERROR if self._is_answered else ErrorCodes.INTERNAL_ERROR
            self._h2.reset_stream(self.id, code)
        self.lose()

    async def receive(self) -> Message:
        if self._awaits_continue:
            self._send_headers(100, [])
        await self._until(lambda: bool(self._owed or self._has_end))
        if self.lost.done():
            return {"type": "http.disconnect"}
        body, self._body = bytes(self._body), bytearray()
        is_last, self._has_end = self._has_end, False
        with self._writing():
            self._give_credit()
        return {"type": "http.request", "body": body, "more_body": not is_last}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._send_headers(message["status"], message.get("headers", []))
            return
        rest = memoryview(b"" if self.scope["method"] == "HEAD" else message.get("body", b""))
        with self._writing():
            while rest and not self.lost.done():
                rest = rest[self._send_data(rest[:_MOST_UNFLUSHED]) :]
                await self._until(lambda: not rest or self._room() > 0)  # noqa: B023
            if not message.get("more_body") and not self.lost.done():
                if trailers := message.get("trailers"):
                    self._h2.send_headers(self.id, list(trailers), end_stream=True)
                else:
                    self._h2.end_stream(self.id)
                self._is_answered = True

    def _send_data(self, data: memoryview) -> int:
        """Sends as much as the client has room for, and returns how much that was."""
        sent = 0
        while size := min(self._room(), len(data) - sent):
            self._h2.send_data(self.id, bytes(data[sent : sent + size]))
            self._connection.frames.reward(size)
            sent += size
        self._connection.flush()
        return sent

    def _send_headers(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self._awaits_continue = False
        with self._writing():
            self._h2.send_headers(self.id, [(b":status", b"%d" % status), *headers])
            self._connection.frames.reward()

    def _room(self) -> int:
        return http2.room_to_send(self._h2, self.id) if self._connection.is_writable else 0

    def _give_credit(self) -> None:
        owed, self._owed = self._owed, 0
        if owed:
            self._h2.acknowledge_received_data(owed, self.id)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not self.lost.done() and not condition():
            self._changed.clear()
            await self._changed.wait()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """As in HTTP/1.1, writing to a client that has left does nothing."""
        try:
            yield
        except H2Error:
            self.lose()
        self._connection.flush()
