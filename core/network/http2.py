"""What every HTTP/2 connection of the server is set up with, and one call as a client."""

import asyncio
import collections
import contextlib
from collections.abc import Callable
from typing import Any

import hpack
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from core.network import heads
from core.network.messages import (
    MAX_HEAD,
    BadMessage,
    End,
    Headers,
    Part,
    Peer,
    Request,
    Response,
    values,
    without,
)
from core.network.pieces import Pieces
from core.network.streams import Stream

MAX_STREAMS = 100
_STREAM_WINDOW = 256 * 1024
_GREETING_SECONDS = 5
_SETTINGS = 4  # The type of a connection's first frame.


class _PlainEncoder(hpack.Encoder):
    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        """hpack's Huffman code takes time that grows with the square of a header's length."""
        return super().encode(headers, huffman=False)


def begin(connection: H2Connection, window: int) -> None:
    """`window` bounds the unread data of all streams together."""
    connection.encoder = _PlainEncoder()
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
    """One request on a connection of its own."""

    _ID = 1

    def __init__(self, stream: Stream, scheme: bytes) -> None:
        self.stream, self._scheme = stream, scheme
        self._h2 = H2Connection(H2Configuration(client_side=True, header_encoding=None))
        begin(self._h2, _STREAM_WINDOW)
        self._heard: collections.deque[Part] = collections.deque()
        self._pieces = Pieces(from_client=False)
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

    async def receive(self) -> Part:
        try:
            await self._read_until(lambda: bool(self._heard))
            if isinstance(part := self._heard.popleft(), bytes):
                self._h2.acknowledge_received_data(len(part), self._ID)
                with contextlib.suppress(OSError):  # The peer may have left after its answer.
                    await self._flush()
        except (H2Error, ValueError) as error:
            raise BadMessage("the peer has left HTTP/2") from error
        return part

    async def send(self, *parts: Part) -> None:
        try:
            for part in parts:
                if isinstance(part, Request):
                    self._has_sent_all = heads.terms_of(part).length is None
                    self._h2.send_headers(self._ID, self._headers_of(part), self._has_sent_all)
                elif isinstance(part, bytes):
                    await self._send_data(part)
                elif isinstance(part, End) and part.trailers:
                    self._h2.send_headers(self._ID, part.trailers, end_stream=True)
                elif not self._has_sent_all:
                    self._h2.end_stream(self._ID)
            await self._flush()
        except H2Error as error:  # The peer has ended the stream, and its answer may say why.
            raise ConnectionResetError from error

    def _headers_of(self, request: Request) -> Headers:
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
                while not (piece := self._pieces.take_piece()):
                    if self._is_reset or not (data := await self.stream.receive()):
                        raise ConnectionResetError
                    self._pieces.feed(data)
                for event in self._h2.receive_data(piece):
                    self._hear(event)
            with contextlib.suppress(OSError):
                await self._flush()
            await asyncio.sleep(0)

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.InformationalResponseReceived():
                status, _ = _split(event.headers)
                self._heard.append(Response(status, []))
            case events.ResponseReceived():
                status, headers = _split(event.headers)
                if values(headers, b"grpc-status"):  # A call that failed at once has only trailers.
                    self._trailers = without(headers, b"content-type", b"content-length")
                    headers = [(b"content-type", b"application/grpc")]
                self._heard.append(Response(status, headers))
            case events.DataReceived():
                if padding := event.flow_controlled_length - len(event.data):
                    self._h2.acknowledge_received_data(padding, self._ID)
                if event.data:
                    self._heard.append(event.data)
            case events.TrailersReceived():
                heads.write_fields(trailers := list(event.headers))  # This checks them.
                self._trailers = trailers
            case events.StreamEnded():
                self._heard.append(End(self._trailers))
            case events.StreamReset() | events.ConnectionTerminated():
                self._is_reset = True

    async def _flush(self) -> None:
        if data := self._h2.data_to_send():
            await self.stream.send(data)


def _split(fields: list[tuple[bytes, bytes]]) -> tuple[int, Headers]:
    (_, status), *headers = fields
    heads.write_response(response := Response(int(status), headers))  # This checks it.
    return response.status, headers
