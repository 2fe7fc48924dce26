"""The two ends of an HTTP/1.1 connection on a stream. After a 101, the stream is the caller's."""

import abc
import asyncio

from core.network import heads
from core.network.bodies import Body, body_of
from core.network.heads import Length, Unsized
from core.network.messages import (
    MAX_HEAD,
    BadMessage,
    End,
    HeadTooLong,
    Part,
    Peer,
    Request,
    Response,
    values,
    without,
)
from core.network.streams import Stream

_LONGEST_STREAK = 8  # Of parts without a pause, since one read can hold thousands of tiny messages.
_NO_REQUEST = Request(b"", b"", [], b"1.0")


class _End(Peer):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.has_switched = False
        self._request = _NO_REQUEST
        self._head = b""  # As much of it as has arrived.
        self._incoming: Body | None = None
        self._outgoing: Length | None = None
        self._unfinished = 0  # Of the request and its response.
        self._closes = False
        self._streak = 0

    @property
    def is_reusable(self) -> bool:
        return not (self._unfinished or self._closes)

    async def receive(self) -> Part:
        if self._streak >= _LONGEST_STREAK:
            self._streak = 0
            await asyncio.sleep(0)
        while (part := self.take_arrived()) is None:
            if not (data := await self.stream.receive()):
                return self._at_close()
            self.stream.unread(data)
            self._streak = 0
        return part

    def take_arrived(self) -> Part | None:
        """The next part, if it has been read already."""
        self._streak += 1
        if not (body := self._incoming):
            return self._read_head(head) if (head := self._take_head()) else None
        if isinstance(part := body.take(self.stream), End):
            self._incoming, self._unfinished = None, self._unfinished - 1
        return part

    async def send(self, *parts: Part) -> None:
        await self.stream.send(b"".join(map(self._write, parts)))

    @abc.abstractmethod
    def _read_head(self, head: bytes) -> Request | Response: ...

    @abc.abstractmethod
    def _write_head(self, head: Request | Response) -> bytes: ...

    def _take_head(self) -> bytes | None:
        searched, data = len(self._head), self._head + self.stream.take_unread()
        if data and data[0] <= ord(" "):  # Another protocol may never send a blank line.
            raise BadMessage("it does not begin as HTTP does")
        if blank_line := heads.BLANK_LINE.search(data, max(0, searched - 2), MAX_HEAD):
            self._head = b""
            self.stream.unread(data[blank_line.end() :])
            return data[: blank_line.end()]
        if len(data) >= MAX_HEAD:
            raise HeadTooLong("the headers are too long")
        self._head = data
        return None

    def _at_close(self) -> End:
        self._closes = True
        if self._incoming:
            end, self._incoming = self._incoming.at_close(), None
            return end
        if self._head:
            raise BadMessage("the headers were cut off")
        raise ConnectionError("the peer hung up")

    def _write(self, part: Part) -> bytes:
        if isinstance(part, bytes):
            if isinstance(self._outgoing, int):
                self._outgoing -= len(part)
                if self._outgoing < 0:
                    raise BadMessage("the body is longer than its Content-Length")
            is_chunk = part and self._outgoing is Unsized.CHUNKED
            return b"%x\r\n%b\r\n" % (len(part), part) if is_chunk else part
        if not isinstance(part, End):
            return self._write_head(part)
        if isinstance(length := self._outgoing, int) and length:
            raise BadMessage("the body is shorter than its Content-Length")
        self._outgoing, self._unfinished = None, self._unfinished - 1
        return b"0\r\n" + heads.write_fields(part.trailers) if length is Unsized.CHUNKED else b""

    def _begin_exchange(self, request: Request) -> Length:
        length, self._closes = heads.terms_of(request)
        self._request, self._unfinished = request, 2
        return length or 0

    def _note_interim(self, response: Response) -> None:
        if response.status == 101:
            if not values(self._request.headers, b"upgrade"):
                raise BadMessage("the server switched protocols without being asked to")
            self.has_switched = True

    def _can_have_a_body(self, response: Response) -> bool:
        return response.status not in (204, 304) and self._request.method != b"HEAD"


class Client(_End):
    """It sends requests, and so its peer is a server."""

    @property
    def is_reusable(self) -> bool:
        """Extra bytes after a response must not become the response to the next request."""
        return super().is_reusable and not self.stream.has_unread

    def _write_head(self, head: Request | Response) -> bytes:
        assert isinstance(head, Request)
        self._outgoing = self._begin_exchange(head)
        return heads.write_request(head)

    def _read_head(self, head: bytes) -> Response:
        if (response := heads.read_response(head)).is_interim:
            self._note_interim(response)
            return response
        length, closes = heads.terms_of(response)
        length = length if self._can_have_a_body(response) else 0
        self._incoming = body_of(Unsized.UNTIL_CLOSE if length is None else length)
        self._closes |= closes
        return response


class Server(_End):
    """It receives requests, and frames each response as its client's version of HTTP allows."""

    has_answered = False  # Whether the response to the latest request has begun.

    def _take_head(self) -> bytes | None:
        self.has_answered, self._request = False, _NO_REQUEST
        return super()._take_head()

    def _read_head(self, head: bytes) -> Request:
        self._incoming = body_of(self._begin_exchange(request := heads.read_request(head)))
        return request

    def _write_head(self, head: Request | Response) -> bytes:
        assert isinstance(head, Response)
        if head.is_interim:
            self._note_interim(head)
            self.has_answered = self.has_switched
            return heads.write_response(head)
        (length, closes), headers = heads.terms_of(head), head.headers
        if not isinstance(length, int) and head.status not in (204, 304):
            headers = without(headers, b"content-length", b"transfer-encoding")
            if self._request.version < b"1.1":
                length, closes = Unsized.UNTIL_CLOSE, True
            else:
                length, headers = Unsized.CHUNKED, [*headers, (b"Transfer-Encoding", b"chunked")]
        if closes or self._closes:
            self._closes = True
            headers = [*without(headers, b"connection"), (b"Connection", b"close")]
        written = heads.write_response(Response(head.status, headers, head.reason))
        self.has_answered, self._outgoing = True, length if self._can_have_a_body(head) else 0
        return written
