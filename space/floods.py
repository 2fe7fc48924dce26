"""Cuts what a client sends in HTTP/2 into small pieces, and finds floods of frames. No I/O.

Every frame costs the server time, and most kinds can be sent without end: pings, settings, streams
that are reset at once, empty data. So each takes one from the connection's credit, which only time
and useful work add to.
"""

import time

from core.network.messages import MAX_HEAD

BURST, PER_SECOND = 1000, 100
MOST_CREDIT = 10_000

_PREFACE_SIZE, _HEADER_SIZE = 24, 9
_LARGEST_FRAME = 16 * 1024  # The protocol's default, which the server does not raise.
_HEADERS, _CONTINUATION = 1, 9
_FRAMES_IN_A_PIECE = 16


class Flood(Exception):
    """The connection must end. The message is for its client."""


class Frames:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._next = _PREFACE_SIZE  # Where the first frame that has yet to be counted begins.
        self._header_bytes = 0
        self._credit, self._counted_at = float(BURST), time.monotonic()

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def reward(self, size: int = 0) -> None:
        """Call for each answer, and for `size` bytes of a body in either direction.

        A client may follow any of these with a ping, a reset, and updates of two windows.
        """
        self._credit = min(MOST_CREDIT, self._credit + 5 + size // 2048)

    def take_piece(self) -> bytes:
        """Returns a few whole frames, or nothing if the next is still arriving."""
        elapsed = (now := time.monotonic()) - self._counted_at
        self._credit = max(self._credit, min(BURST, self._credit + elapsed * PER_SECOND))
        self._counted_at = now
        for _ in range(_FRAMES_IN_A_PIECE):
            if not self._count_a_frame() or self._header_bytes > 1024:  # Those are slow to decode.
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
        if self._credit < 1:
            raise Flood("too many frames have carried neither data nor a request to answer")
        self._credit -= 1
        self._next = end
        return True
