"""Cuts what a peer sends in HTTP/2 into pieces that are quick to parse. No I/O.

Bytes are no measure of that work, since a frame of 30 can stand for 64 KiB of headers.
"""

from core.network.messages import MAX_HEAD

_PREFACE_SIZE, _HEADER_SIZE = 24, 9
_LARGEST_FRAME = 16 * 1024  # The protocol's default, which no connection here raises.
_HEADERS, _CONTINUATION = 1, 9
_MOST_FRAMES = 16


class Flood(ConnectionError):
    """The connection must end. The message is for its peer."""


class Pieces:
    def __init__(self, *, from_client: bool) -> None:
        self._buffer = bytearray()
        self._next = _PREFACE_SIZE * from_client  # Where the first frame yet to be counted begins.
        self._header_bytes = 0

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take_piece(self) -> bytes:
        """Returns a few whole frames, or nothing if the next is still arriving."""
        for _ in range(_MOST_FRAMES):
            if not self._count_a_frame() or self._header_bytes:  # Those are slow to decode.
                break
        piece = bytes(self._buffer[: self._next])
        del self._buffer[: self._next]
        self._next -= len(piece)
        return piece

    def _count_a_frame(self) -> bool:
        if len(header := self._buffer[self._next : self._next + _HEADER_SIZE]) < _HEADER_SIZE:
            return False
        size, kind = int.from_bytes(header[:3]), header[3]
        if size > _LARGEST_FRAME:
            raise Flood(f"a frame is over the limit of {_LARGEST_FRAME} bytes")
        if len(self._buffer) < (end := self._next + _HEADER_SIZE + size):
            return False
        earlier = self._header_bytes if kind == _CONTINUATION else 0
        self._header_bytes = earlier + size if kind in (_HEADERS, _CONTINUATION) else 0
        if self._header_bytes > MAX_HEAD:
            raise Flood(f"the headers are over the limit of {MAX_HEAD} bytes")
        self._next = end
        return True
