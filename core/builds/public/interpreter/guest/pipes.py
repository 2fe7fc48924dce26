"""Collects what a kernel's child processes write to the standard streams that they inherit."""

import asyncio
import codecs
import contextlib
import fcntl
import os
from collections.abc import Callable

_LOWEST_FD = 100  # Above the descriptors that scripts usually redirect.
_PIPE_BYTES = 1024 * 1024


class OutputPipe:
    """It is read even between cells, so that no writer blocks on it. Its owner closes `writing`."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._reading, low = os.pipe()
        self.writing = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _LOWEST_FD)
        os.close(low)
        self._is_open = True
        self._on_text = on_text
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self.drain)

    def drain(self) -> None:
        """Passes on all that has been written so far, and stops once the last writer has gone."""
        with contextlib.suppress(BlockingIOError):
            if not (self._is_open and (data := os.read(self._reading, _PIPE_BYTES))):
                self.stop()
            elif text := self._decode(data):
                self._on_text(text)

    def stop(self) -> None:
        if self._is_open:
            self._is_open = False
            asyncio.get_running_loop().remove_reader(self._reading)
            os.close(self._reading)
