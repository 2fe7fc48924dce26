"""The copy of a backlog on disk, which the next server reads. Everything here blocks."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from core.host import files


class Chunk(Struct, frozen=True, array_like=True, gc=False):
    """Rows that are written together, or else the first of `missing` rows that were dropped."""

    id: str
    key: str
    count: int
    packed_rows: bytes
    missing: int = 0


Change = Chunk | str  # A string is the id of a chunk that has been written.

_decode = msgspec.msgpack.Decoder(Change).decode


class BacklogFile:
    """A series of length-prefixed changes. A later chunk replaces an earlier one with its id."""

    def __init__(self, path: Path) -> None:
        self.size = 0
        self._path = path

    def read(self) -> list[Change]:
        """Returns the complete changes. A crash may have cut the last one short."""
        changes: list[Change] = []
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with (
            contextlib.suppress(FileNotFoundError, msgspec.DecodeError),
            self._path.open("rb") as file,
        ):
            end = os.fstat(file.fileno()).st_size
            while 0 < (length := int.from_bytes(file.read(4))) <= end:
                changes.append(_decode(file.read(length)))
        return changes

    def append(self, changes: Iterable[Change], *, durably: bool) -> None:
        with self._path.open("ab") as file:
            file.writelines(map(_encode, changes))
            self.size = file.tell()
        if durably:
            files.sync(self._path)

    def replace(self, chunks: Iterable[Chunk]) -> None:
        with files.staged_file(self._path) as stage, stage.open("wb") as file:
            file.writelines(map(_encode, chunks))
            self.size = file.tell()

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


def _encode(change: Change) -> bytes:
    packed = msgspec.msgpack.encode(change)
    return len(packed).to_bytes(4) + packed
