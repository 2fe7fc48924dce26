"""Finds floods of frames in what a client sends in HTTP/2. No I/O.

Every frame costs the server time, and most kinds can be sent without end: pings, settings, streams
that are reset at once, empty data. So each takes one from the connection's credit, which only time
and useful work add to.
"""

import time

from core.network.pieces import Flood, Pieces

BURST, PER_SECOND = 1000, 100
MOST_CREDIT = 10_000


class Frames(Pieces):
    def __init__(self) -> None:
        super().__init__(from_client=True)
        self._credit, self._counted_at = float(BURST), time.monotonic()

    def reward(self, size: int = 0) -> None:
        """Call for each answer, and for `size` bytes of a body in either direction.

        A client may follow any of these with a ping, a reset, and updates of two windows.
        """
        self._credit = min(MOST_CREDIT, self._credit + 5 + size // 2048)

    def take_piece(self) -> bytes:
        elapsed = (now := time.monotonic()) - self._counted_at
        self._credit = max(self._credit, min(BURST, self._credit + elapsed * PER_SECOND))
        self._counted_at = now
        return super().take_piece()

    def _count_a_frame(self) -> bool:
        if is_whole := super()._count_a_frame():
            if self._credit < 1:
                raise Flood("too many frames have carried neither data nor a request to answer")
            self._credit -= 1
        return is_whole
