"""Finds the agent's frames in what the host reads."""

from core.guest.agent import wire
from core.guest.agent.wire import Kind

_NOTHING = memoryview(b"")


class FrameReader:
    """DATA is a stream of bytes, so its payload is passed on as it arrives, and not gathered."""

    def __init__(self) -> None:
        self._first = _NOTHING  # What is left of one read, which has not been copied.
        self._later = bytearray()
        self._begun: tuple[Kind, int] | None = None  # With the bytes of its payload that are left.

    def __len__(self) -> int:
        return len(self._first) + len(self._later)

    def feed(self, data: bytes) -> None:
        if len(self):
            self._later += data
        else:
            self._first = memoryview(data)

    def next(self) -> tuple[Kind, bytes] | None:
        """The next frame, or piece of DATA, if one is here. Raises ValueError on a bad header."""
        if not self._begun:
            if len(self) < wire.HEADER.size:
                return None
            self._begun = wire.parse_header(self._take(wire.HEADER.size))
        kind, left = self._begun
        size = min(left, len(self._first) or len(self) or 1) if kind is Kind.DATA else left
        if len(self) < size:
            return None
        self._begun = (kind, left - size) if size < left else None
        return kind, bytes(self._take(size))

    def _take(self, count: int) -> memoryview:
        if count > len(self._first):
            self._first, self._later = memoryview(b"".join((self._first, self._later))), bytearray()
        taken, self._first = self._first[:count], self._first[count:] or _NOTHING
        return taken
