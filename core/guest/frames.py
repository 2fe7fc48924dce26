"""Finds the agent's frames in what the host reads."""

from core.guest.agent import wire
from core.guest.agent.wire import Kind

_NOTHING = memoryview(b"")


class FrameReader:
    """DATA is a stream of bytes, so its payload is passed on as it arrives, and not gathered."""

    def __init__(self) -> None:
        # What has arrived is in one of these. A read is copied only if more comes before its end.
        self._read, self._gathered = _NOTHING, bytearray()
        self._begun: tuple[Kind, int] | None = None  # With the bytes of its payload that are left.

    def __len__(self) -> int:
        return len(self._read) + len(self._gathered)

    def feed(self, data: bytes) -> None:
        if len(self):
            self._gathered += self._read
            self._gathered += data
            self._read = _NOTHING
        else:
            self._read = memoryview(data)

    def next(self) -> tuple[Kind, bytes] | None:
        """The next frame, or piece of DATA, if one is here. Raises ValueError on a bad header."""
        if not self._begun:
            if len(self) < wire.HEADER.size:
                return None
            self._begun = wire.parse_header(self._take(wire.HEADER.size))
        kind, left = self._begun
        size = min(left, len(self) or 1) if kind is Kind.DATA else left
        if len(self) < size:
            return None
        self._begun = (kind, left - size) if size < left else None
        return kind, self._take(size)

    def _take(self, count: int) -> bytes:
        taken = bytes((self._read or memoryview(self._gathered))[:count])
        self._read = self._read[count:] or _NOTHING
        del self._gathered[:count]
        return taken
