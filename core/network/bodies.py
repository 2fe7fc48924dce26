"""Takes an HTTP/1 body from what a stream has read already, and leaves what follows it there."""

import abc

import httptools

from core.network.heads import Length, Unsized
from core.network.messages import MAX_HEAD, BadMessage, End, Headers
from core.network.streams import Stream


class Body(abc.ABC):
    has_overrun = False  # Whether it took bytes that followed it.

    @abc.abstractmethod
    def take(self, stream: Stream) -> bytes | End | None:
        """Returns None if the stream must read more."""

    def at_close(self) -> End:
        raise BadMessage("the body was cut off")


def body_of(length: Length) -> Body:
    if isinstance(length, int):
        return _Counted(length)
    return _Chunked() if length is Unsized.CHUNKED else _UntilClose()


class _Counted(Body):
    def __init__(self, length: int) -> None:
        self._left = length

    def take(self, stream: Stream) -> bytes | End | None:
        if not self._left:
            return End()
        data = stream.take_unread()
        stream.unread(data[self._left :])
        self._left -= len(data := data[: self._left])
        return data or None


class _UntilClose(Body):
    def take(self, stream: Stream) -> bytes | None:
        return stream.take_unread() or None

    def at_close(self) -> End:
        return End()


class _Chunked(Body):
    """llhttp decodes it and calls the `on_` methods. It cannot say where in a read a body ended."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._trailers: Headers = []
        self._has_begun = self._has_ended = False
        self._since_data = 0
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self._trailers.clear()

    def take(self, stream: Stream) -> bytes | End | None:
        if not self._has_ended:
            self._feed(stream.take_unread())
        data = b"".join(self._pieces)
        self._pieces.clear()
        return data or (End(self._trailers) if self._has_ended else None)

    def on_message_begin(self) -> None:
        if self._has_begun:
            raise BadMessage  # This stops the parser.
        self._has_begun = True

    def on_header(self, name: bytes, value: bytes) -> None:
        self._trailers.append((name, value.strip()))

    def on_message_complete(self) -> None:
        self._has_ended = True

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            if not self._has_ended:
                raise BadMessage("the chunks of the body are malformed") from None
            self.has_overrun = True
        self._since_data = 0 if self._pieces else self._since_data + len(data)
        if self._since_data > MAX_HEAD:
            raise BadMessage("the trailers, or a chunk's extensions, are too long")
