"""One run of code, and the buffer that holds its output until the client reads it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from . import events, limits
from .languages import Language

_CUT = (
    f"\nThis cell's output passed {limits.OUTPUT_BYTES // limits.MIB} MiB, so the rest is dropped. "
    "Write it to a file instead.\n"
)


class Cell:
    def __init__(self, code: str, language: Language, variables: dict[str, str]) -> None:
        self.code = code
        self.language = language
        self.variables = variables
        self.is_abandoned = False
        self._unsent = bytearray()
        self._room = limits.OUTPUT_BYTES
        self._has_ended = False
        self._news = asyncio.Event()

    def emit(self, event: events.Event) -> None:
        """Buffers an event without waiting, because a kernel drops messages for a slow reader."""
        is_error = event["type"] == "error"  # Errors are always sent, or a failure would be hidden.
        if self.is_abandoned or (self._room < 0 and not is_error):
            return
        line = events.line(event)
        if not is_error:
            self._room -= len(line)
            if self._room < 0:
                line = events.line(events.output("stderr", _CUT))
        self._unsent += line
        self._news.set()

    def end(self) -> None:
        self._unsent += events.line({"type": "end_of_execution"})
        self._has_ended = True
        self._news.set()

    async def lines(self) -> AsyncIterator[bytes]:
        while self._unsent or not self._has_ended:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), limits.KEEPALIVE_SECONDS)
            self._news.clear()
            batch, self._unsent = bytes(self._unsent), bytearray()
            yield batch or events.line({"type": "keepalive"})
