"""Decides when a long-running process collects its cyclic garbage.

A full collection stops every team's requests, for longer the more that one team has made the
process hold. Python times it by the number of objects, but what matters is their size: a stream
that broke leaves a few objects that hold a megabyte. So here it happens when the process has grown.
"""

import gc
import mmap
from pathlib import Path

from core.host import linux

_GROWTH = 96 * 2**20


class Collector:
    def __init__(self) -> None:
        """Call once the program's modules are loaded."""
        gc.freeze()
        gc.set_threshold(2000, 5, 1000)
        self._least = _resident()

    async def collect_if_grown(self) -> None:
        """Call each second."""
        self._least = min(self._least, size := _resident())
        if size > self._least + _GROWTH:
            gc.collect()
            linux.return_free_memory()
            self._least = _resident()


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
