"""Takes an HTTP/1 body from what a stream has read already, and leaves what follows it there."""

import abc
import re

from core.network.heads import BLANK_LINE, Length, Unsized, read_fields
from core.network.messages import MAX_HEAD, BadMessage, End
from core.network.streams import Stream

_SIZE_LINE = re.compile(rb"\r\n([0-9A-Fa-f]{1,20})(?:;.*+|[ \t]*+)")
_MOST_CHUNKS = 256  # In one part, since a read can hold thousands of tiny ones.


class Body(abc.ABC):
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
    def __init__(self) -> None:
        self._left = 0  # Of the current chunk.
        self._line = b"\r\n"  # As much of what stands between two chunks as has arrived.
        self._end: End | None = None

    def take(self, stream: Stream) -> bytes | End | None:
        data, at, pieces = self._line + stream.take_unread(), 0, list[bytes]()
        self._line = b""
        while at < len(data) and len(pieces) < _MOST_CHUNKS and not self._end:
            if self._left:
                pieces.append(piece := data[at : at + self._left])
                at, self._left = at + len(piece), self._left - len(piece)
            elif after := self._read_size(data, at):
                at = after
            elif len(data) - at >= MAX_HEAD:
                raise BadMessage("the trailers, or a chunk's extensions, are too long")
            else:
                self._line, at = data[at:], len(data)
        stream.unread(data[at:])
        return b"".join(pieces) or self._end

    def _read_size(self, data: bytes, at: int) -> int | None:
        """Also reads the trailers after the last chunk. Returns where it ended, if all was here."""
        if (line_end := data.find(b"\r\n", at + 2, at + MAX_HEAD)) < 0:
            return None
        if not (line := _SIZE_LINE.fullmatch(data, at, line_end)):
            raise BadMessage("the chunks of the body are malformed")
        if size := int(line[1], 16):
            self._left = size
            return line_end + 2
        if not (blank_line := BLANK_LINE.search(data, line_end + 1, at + MAX_HEAD)):
            return None
        self._end = End(read_fields(data[line_end + 2 : blank_line.end()]))
        return blank_line.end()
