"""What every HTTP/2 connection of the server is set up with, and one call as a client."""

import asyncio
import collections
import contextlib
from collections.abc import Callable, Iterator

import h11
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from core.network.http1 import MAX_HEAD, Headers, Peer, values, without
from core.network.streams import Stream

MAX_STREAMS = 100
PIECE = 16 * 1024  # The most that is parsed before yielding to the event loop.
_STREAM_WINDOW = 256 * 1024
_GREETING_SECONDS = 5
_SETTINGS = 4  # The type of a connection's first frame.
_BODY_HEADERS = (b"content-length", b"transfer-encoding")


def begin(connection: H2Connection, window: int) -> None:
    """`window` bounds the unread data of all streams together."""
    connection.initiate_connection()
    connection.update_settings(
        {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW,
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD,
        }
    )
    connection.increment_flow_control_window(window)


def room_to_send(connection: H2Connection, stream_id: int) -> int:
    window = connection.local_flow_control_window(stream_id)
    return max(0, min(window, connection.max_outbound_frame_size))


class Http2Call(Peer):
    """One request on a connection of its own. It speaks in h11's events, as `Http1` does."""

    _ID = 1

    def __init__(self, stream: Stream, scheme: bytes) -> None:
        self.stream, self._scheme = stream, scheme
        self._h2 = H2Connection(H2Configuration(client_side=True, header_encoding=None))
        begin(self._h2, _STREAM_WINDOW)
        self._heard: collections.deque[h11.Event] = collections.deque()
        self._trailers: Headers = []
        self._is_reset = self._has_sent_all = False
        self._reading = asyncio.Lock()

    async def is_understood(self) -> bool:
        """Opens the connection, and returns whether the peer answers as only HTTP/2 does."""
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_GREETING_SECONDS):
                await self._flush()
                self.stream.unread(start := await self.stream.receive_exactly(4))
            return start[0] == 0 and start[3] == _SETTINGS
        return False

    async def receive(self) -> h11.Event:
        with _as_h11_errors():
            await self._read_until(lambda: bool(self._heard))
            if isinstance(event := self._heard.popleft(), h11.Data):
                self._h2.acknowledge_received_data(len(event.data), self._ID)
                with contextlib.suppress(OSError):  # The peer may have left after its answer.
                    await self._flush()
        return event

    async def send(self, *events: h11.Event) -> None:
        try:
            for event in events:
                if isinstance(event, h11.Request):
                    self._has_sent_all = not any(name in _BODY_HEADERS for name, _ in event.headers)
                    self._h2.send_headers(self._ID, self._headers_of(event), self._has_sent_all)
                elif isinstance(event, h11.Data):
                    await self._send_data(bytes(event.data))
                elif isinstance(event, h11.EndOfMessage) and event.headers:
                    self._h2.send_headers(self._ID, list(event.headers), end_stream=True)
                elif not self._has_sent_all:
                    self._h2.end_stream(self._ID)
            await self._flush()
        except H2Error as error:  # The peer has ended the stream, and its answer may say why.
            raise ConnectionResetError from error

    def _headers_of(self, request: h11.Request) -> Headers:
        return [
            *((b":method", request.method), (b":scheme", self._scheme), (b":path", request.target)),
            *((b":authority", host) for host in values(request.headers, b"host")),
            *without(request.headers, b"host", b"transfer-encoding"),
            (b"te", b"trailers"),
        ]

    async def _send_data(self, data: bytes) -> None:
        while data:
            await self._read_until(lambda: room_to_send(self._h2, self._ID) > 0)
            size = room_to_send(self._h2, self._ID)
            self._h2.send_data(self._ID, data[:size])
            data = data[size:]
            await self._flush()

    async def _read_until(self, condition: Callable[[], bool]) -> None:
        """Sending and receiving both depend on what arrives, so whichever waits does the read."""
        while not condition():
            async with self._reading:
                if condition():
                    return
                if self._is_reset or not (data := await self.stream.receive()):
                    raise ConnectionResetError
                self.stream.unread(data[PIECE:])
                for event in self._h2.receive_data(data[:PIECE]):
                    self._hear(event)
            with contextlib.suppress(OSError):
                await self._flush()
            await asyncio.sleep(0)

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.InformationalResponseReceived():
                status, _ = _split(event.headers)
                self._heard.append(h11.InformationalResponse(status_code=status, headers=[]))
            case events.ResponseReceived():
                status, headers = _split(event.headers)
                if values(headers, b"grpc-status"):  # A call that failed at once has only trailers.
                    self._trailers = without(headers, b"content-type", b"content-length")
                    headers = [(b"content-type", b"application/grpc")]
                self._heard.append(h11.Response(status_code=status, headers=headers))
            case events.DataReceived():
                if padding := event.flow_controlled_length - len(event.data):
                    self._h2.acknowledge_received_data(padding, self._ID)
                if event.data:
                    self._heard.append(h11.Data(event.data))
            case events.TrailersReceived():
                self._trailers = list(event.headers)
            case events.StreamEnded():
                self._heard.append(h11.EndOfMessage(headers=self._trailers))
            case events.StreamReset() | events.ConnectionTerminated():
                self._is_reset = True

    async def _flush(self) -> None:
        if data := self._h2.data_to_send():
            await self.stream.send(data)


def _split(fields: list[tuple[bytes, bytes]]) -> tuple[int, Headers]:
    (_, status), *headers = fields
    return int(status), headers


@contextlib.contextmanager
def _as_h11_errors() -> Iterator[None]:
    try:
        yield
    except (H2Error, ValueError) as error:
        raise h11.RemoteProtocolError("the peer has left HTTP/2") from error
