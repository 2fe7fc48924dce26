"""What clients hold of one sandbox, counted over all the processes that serve it.

Those processes share a small file in memory, in which each writes only its own row. So there is no
lock, and the server can strike out the row of one that has crashed.
"""

import array
import enum
import os

_LARGEST_FILE = 4096


class Held(enum.IntEnum):
    CALLS = 0
    CONNECTIONS = 1
    INPUT_BYTES = 2


class Tally:
    def __init__(self, file: int | None = None, row: int = 0) -> None:
        """The server has row 0. Another process gives the descriptor that `share` returned."""
        self.own = _empty_row()
        self._file, self._row = file, row

    def add(self, what: Held, amount: int, limit: int) -> bool:
        """Adds nothing, and returns False, if the total would be over the limit."""
        self._change(what, amount)  # First, so that two processes cannot both take the last one.
        if amount > 0 and self._total(what) > limit:
            self._change(what, -amount)
            return False
        return True

    def remove(self, what: Held, amount: int) -> None:
        self._change(what, -amount)

    def share(self) -> int:
        if self._file is None:
            self._file = os.memfd_create("tally")
            self._write(self._row, self.own)
        return self._file

    def strike_out(self, row: int) -> None:
        self._write(row, _empty_row())

    def close(self) -> None:
        """Stops sharing. Whatever this process still holds no longer counts for the others."""
        if self._file is not None:
            self.strike_out(self._row)
            os.close(self._file)
            self._file = None

    def _change(self, what: Held, amount: int) -> None:
        self.own[what] += amount
        self._write(self._row, self.own)

    def _total(self, what: Held) -> int:
        if self._file is None:
            return self.own[what]
        return sum(array.array("q", os.pread(self._file, _LARGEST_FILE, 0))[what :: len(Held)])

    def _write(self, row: int, counts: "array.array[int]") -> None:
        if self._file is not None:
            os.pwrite(self._file, counts, row * len(Held) * counts.itemsize)


def _empty_row() -> "array.array[int]":
    return array.array("q", [0] * len(Held))
