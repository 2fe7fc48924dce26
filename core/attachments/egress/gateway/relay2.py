"""Relays HTTP/2. A stream has the same id on the guest's and the origin's connections.

Data is acknowledged to its sender only after it has been sent on. Each side's flow control
therefore reaches the other, and the relay never buffers more than its windows.
"""

import asyncio
import collections
import contextlib
import dataclasses
import struct
from collections.abc import Callable
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error, ProtocolError

from core.attachments.egress.gateway.masking import Masker
from core.attachments.egress.gateway.requests import Checker, explanation
from core.attachments.egress.gateway.tenant import Refused
from core.model.errors import Exhausted
from core.network import http2
from core.network.messages import Headers, values, without
from core.network.pieces import Pieces
from core.network.streams import Stream, together

_CONNECTION_WINDOW = 1024 * 1024
_GOAWAY = b"\0\0\x08\x07" + bytes(5)  # The frame's header.


class _Connection(H2Connection):
    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[events.Event]]:
        """Reports GOAWAY without closing. h2 would refuse later frames of unfinished streams."""
        event = events.ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]


@dataclasses.dataclass
class _Outbox:
    """Data queued in one direction of one stream. Queued headers are trailers. None is the end."""

    edit: Callable[[bytes], bytes] = bytes
    queue: collections.deque[bytes | Headers | None] = dataclasses.field(
        default_factory=collections.deque
    )
    unacknowledged: int = 0  # Bytes received that the sender has had no credit for yet.


class _Side:
    def __init__(self, stream: Stream, *, is_origin: bool) -> None:
        self.stream, self.pieces = stream, Pieces(from_client=not is_origin)
        self._goaway = b""
        self.outboxes: dict[int, _Outbox] = {}  # What is waiting to go to this side.
        self.h2 = _Connection(H2Configuration(client_side=is_origin, header_encoding=None))
        http2.begin(self.h2, _CONNECTION_WINDOW)

    def queue_goaway(self) -> None:
        """Queues a hand-built GOAWAY, because h2's own would stop open streams from finishing."""
        self._goaway = _GOAWAY + struct.pack("!II", self.h2.highest_inbound_stream_id, 0)

    async def flush(self) -> None:
        data, self._goaway = self.h2.data_to_send() + self._goaway, b""
        if data:
            await self.stream.send(data)


class Relay:
    def __init__(self, checker: Checker, guest: Stream, origin: Stream) -> None:
        self._checker = checker
        self._guest, self._origin = _Side(guest, is_origin=False), _Side(origin, is_origin=True)
        self._maskers: dict[int, Masker] = {}
        self._origin_is_leaving = False
        self._waiting = checker.route.tenant.services.waiting_bytes.take(0)

    async def run(self) -> None:
        await self._origin.flush()
        await self._guest.flush()
        reading = self._read(self._guest, self._origin), self._read(self._origin, self._guest)
        with contextlib.suppress(H2Error), self._waiting:
            try:
                await together(*reading, until=asyncio.FIRST_COMPLETED)
            except Exhausted as refusal:
                self._checker.note(Refused(str(refusal)))
                raise ConnectionAbortedError from None
            self._guest.h2.close_connection()
        await self._guest.flush()

    async def _read(self, source: _Side, target: _Side) -> None:
        with contextlib.suppress(OSError):
            while data := await source.stream.receive():
                source.pieces.feed(data)
                while piece := source.pieces.take_piece():
                    for event in source.h2.receive_data(piece):
                        await self._handle(event, source, target)
                    self._forward(source, target)
                    self._forward(target, source)
                    self._count_what_waits()
                    await target.flush()
                    await source.flush()
                    await asyncio.sleep(0)
                if self._origin_is_leaving and not self._guest.outboxes:
                    return
        # The origin has closed, but complete responses must still be delivered to the guest.
        if source is self._origin:
            self._origin_is_leaving = True
            for number, outbox in list(target.outboxes.items()):
                if None not in outbox.queue:
                    self._reset(number, ErrorCodes.INTERNAL_ERROR)
            if target.outboxes:
                await target.flush()
                await asyncio.Event().wait()

    async def _handle(self, event: events.Event, source: _Side, target: _Side) -> None:
        number = getattr(event, "stream_id", 0)
        outbox, masker = target.outboxes.get(number), self._maskers.get(number)
        match event:
            case events.RequestReceived():
                await self._open(number, list(event.headers), event.stream_ended is not None)
            case events.ResponseReceived() | events.InformationalResponseReceived() if masker:
                ended = getattr(event, "stream_ended", None) is not None
                headers = without(masker.headers(event.headers), b"alt-svc")
                with contextlib.suppress(ProtocolError):  # The guest has reset the stream.
                    target.h2.send_headers(number, headers, end_stream=ended)
                if ended:
                    self._finish(number, source, target)
            case events.DataReceived() if outbox:
                outbox.unacknowledged += event.flow_controlled_length
                if event.data:
                    outbox.queue.append(outbox.edit(event.data))
            case events.DataReceived():
                source.h2.acknowledge_received_data(event.flow_controlled_length, number)
            # gRPC needs a response's trailers. A request's could name another host.
            case events.TrailersReceived() if outbox and masker and source is self._origin:
                outbox.queue.extend((outbox.edit(b""), masker.headers(event.headers)))
            case events.StreamEnded() if outbox:
                outbox.queue.extend((outbox.edit(b""), None))
            case events.StreamReset() if outbox and source is self._origin and None in outbox.queue:
                self._finish(number, target, source)  # The response is complete, so stop sending.
            case events.StreamReset():
                self._reset(number, event.error_code)
            case events.ConnectionTerminated() if source is self._origin:
                self._origin_is_leaving = True
                target.queue_goaway()
                for unseen in [n for n in target.outboxes if n > (event.last_stream_id or 0)]:
                    self._reset(unseen, ErrorCodes.REFUSED_STREAM)

    async def _open(self, number: int, headers: Headers, ended: bool) -> None:
        method, path = (b"".join(values(headers, name)) for name in (b":method", b":path"))
        try:
            headers, masker = await self._checker.admit(method, path, headers)
        except Refused as refusal:
            self._checker.note(refusal)
            fields, body = explanation(self._checker.flow, refusal)
            with contextlib.suppress(ProtocolError):
                self._guest.h2.send_headers(number, [(b":status", b"%d" % refusal.status), *fields])
                outbox = self._guest.outboxes[number] = _Outbox()
                outbox.queue.extend((b"" if method == b"HEAD" else body, None))
            return
        try:
            if self._origin_is_leaving:
                raise ProtocolError
            self._origin.h2.send_headers(number, headers, end_stream=ended)
        except ProtocolError:  # Also when the origin allows fewer streams. The client may retry.
            self._reset(number, ErrorCodes.REFUSED_STREAM)
            return
        self._maskers[number] = masker
        self._guest.outboxes[number] = _Outbox(masker)
        if not ended:
            self._origin.outboxes[number] = _Outbox()

    def _forward(self, source: _Side, target: _Side) -> None:
        for number, outbox in list(target.outboxes.items()):
            try:
                if _send_what_fits(target.h2, number, outbox):
                    self._finish(number, source, target)
                elif outbox.unacknowledged and not outbox.queue:
                    source.h2.acknowledge_received_data(outbox.unacknowledged, number)
                    outbox.unacknowledged = 0
            except ProtocolError:
                self._reset(number, ErrorCodes.CANCEL)

    def _count_what_waits(self) -> None:
        outboxes = *self._guest.outboxes.values(), *self._origin.outboxes.values()
        self._waiting.grow_to(sum(each.unacknowledged for each in outboxes))

    def _finish(self, number: int, source: _Side, target: _Side) -> None:
        if (outbox := target.outboxes.pop(number, None)) and outbox.unacknowledged:
            source.h2.acknowledge_received_data(outbox.unacknowledged, number)
        if target is self._guest:
            self._maskers.pop(number, None)

    def _reset(self, number: int, code: int) -> None:
        for source, target in ((self._guest, self._origin), (self._origin, self._guest)):
            self._finish(number, source, target)
            if (stream := target.h2.streams.get(number)) and not stream.closed:
                target.h2.reset_stream(number, code)


def _send_what_fits(h2: H2Connection, number: int, outbox: _Outbox) -> bool:
    """Sends what flow control allows. Returns True once the stream has ended in this direction."""
    while outbox.queue:
        match outbox.queue.popleft():
            case None:
                h2.end_stream(number)
                return True
            case bytes(data) if data:
                room = http2.room_to_send(h2, number)
                if len(data) > room:
                    outbox.queue.appendleft(data[room:])
                if not room:
                    break
                h2.send_data(number, data[:room])
            case list(trailers):
                h2.send_headers(number, trailers, end_stream=True)
                return True
    return False
