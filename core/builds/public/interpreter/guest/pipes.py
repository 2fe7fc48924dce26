"""Collects what a kernel's child processes write to the standard streams that they inherit."""

import asyncio
import codecs
import contextlib
import fcntl
import os
from collections.abc import Callable


class OutputPipe:
    """A pipe that is read even between cells, so that no writer blocks on it."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._reading, self.writing = os.pipe()
        self._capacity = fcntl.fcntl(self._reading, fcntl.F_GETPIPE_SZ)
        self._on_text = on_text
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self.drain)

    def drain(self) -> None:
        """Passes on all that has been written so far."""
        with contextlib.suppress(BlockingIOError):
            if text := self._decode(os.read(self._reading, self._capacity)):
                self._on_text(text)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._reading)
        os.close(self._reading)
        os.close(self.writing)
