"""A file beside the SQLite database, which is given up bit by bit when the disk is full. Blocks."""

import contextlib
import logging
import os
import shutil
import time
from pathlib import Path

from core.host.shares import TokenBucket

log = logging.getLogger(__name__)

_SIZE, _SHED = 64 * 2**20, 4 * 2**20
_MOST_FAULTS_WITH_ROOM = 100


class Ballast:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_whole = False
        self._faults_with_room = 0
        self._complaints = TokenBucket(1 / 60, 1)

    def is_disk_full(self) -> bool:
        return self._free() < _SHED

    def restore(self) -> None:
        if not self._is_whole and self._free() > 2 * _SIZE:
            with contextlib.suppress(OSError), self._path.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, _SIZE)
                self._is_whole = True

    def shed(self) -> bool:
        """Frees only a part, since whatever filled the disk would take it all."""
        self._is_whole = False
        if not self._path.exists() or not (size := self._path.stat().st_size):
            return False
        os.truncate(self._path, max(0, size - _SHED))
        return True

    def mend_a_bus_error(self) -> bool:
        """Returns whether to try the access again.

        SQLite maps the index of its log. On kernels such as 6.12, btrfs wants free space for a
        store into a mapped page, even one that it overwrites in place. A store cannot fail as a
        call does, so it must wait for room, or else end the process.
        """
        if not self.is_disk_full():  # Room has only just come, or the fault has another cause.
            self._faults_with_room += 1
            return self._faults_with_room < _MOST_FAULTS_WITH_ROOM
        if not self.shed():
            if self._complaints.take():
                log.error("The records are waiting for free space in %s.", self._path.parent)
            time.sleep(0.5)
        return True

    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free
