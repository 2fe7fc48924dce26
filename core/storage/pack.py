"""A format for files as compressed differences from an optional basis file. Everything blocks.

A pack is a line that names its format, followed by one zstd stream. For each file, the stream has
the file's size and a series of runs, ended by an empty run. A run is an offset, a length and a flag
that says whether it is all zeros. Unless it is, its bytes follow.
"""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from core.host import linux
from core.model.errors import Unrestorable
from core.storage import extents
from core.storage.store import clone

FORMAT = b"SPACE pack 1\n"

_SIZE, _RUN = struct.Struct("<Q"), struct.Struct("<QI?")
_LONGEST_RUN, _LARGEST_FILE = 2**16, 2**44
_BYTES_PER_REPORT = 2**26


class Part(NamedTuple):
    path: Path
    basis: Path | None = None


def write(parts: Sequence[Part], sink: IO[bytes]) -> None:
    sink.write(FORMAT)
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with compressor.stream_writer(sink, closefd=False) as stream:
        for part in parts:
            stream.write(_SIZE.pack(size := part.path.stat().st_size))
            for offset, data in _changes(part, size):
                is_blank = data == bytes(len(data))
                stream.write(_RUN.pack(offset, len(data), is_blank) + (b"" if is_blank else data))
            stream.write(_RUN.pack(0, 0, False))


def read(source: IO[bytes], parts: Sequence[Part], make_room: Callable[[], None]) -> None:
    """Applies the changes to a reflink of each basis, or in place. Nothing is flushed."""
    if source.read(len(FORMAT)) != FORMAT:
        raise Unrestorable("its stored copy is damaged, or from a later release of SPACE")
    try:
        with zstandard.ZstdDecompressor().stream_reader(source, closefd=False) as stream:
            for part in parts:
                _apply(stream.read, part, make_room)
    except (zstandard.ZstdError, struct.error, OverflowError):
        raise Unrestorable("its stored copy is damaged") from None


def _changes(part: Part, size: int) -> Iterator[tuple[int, bytes]]:
    with contextlib.ExitStack() as files:
        file = files.enter_context(linux.opened(part.path))
        basis = files.enter_context(linux.opened(part.basis)) if part.basis else None
        for span in extents.unshared(file, basis, size):
            for offset in span[::_LONGEST_RUN]:
                data = os.pread(file, min(_LONGEST_RUN, span.stop - offset), offset)
                old = b"" if basis is None else os.pread(basis, len(data), offset)
                if data != old.ljust(len(data), b"\0"):
                    yield offset, data


def _apply(take: Callable[[int], bytes], part: Part, make_room: Callable[[], None]) -> None:
    if part.basis and part.basis != part.path:
        clone(part.basis, part.path)
    with part.path.open("r+b" if part.basis else "wb") as file:
        (size,) = _SIZE.unpack(take(_SIZE.size))
        if size > _LARGEST_FILE:
            raise OverflowError
        file.truncate(size)
        unreported = _BYTES_PER_REPORT
        while (run := _RUN.unpack(take(_RUN.size)))[1]:
            offset, length, is_blank = run
            if length > _LONGEST_RUN or offset + length > size:
                raise OverflowError
            if (unreported := unreported + length) >= _BYTES_PER_REPORT:
                unreported = 0
                make_room()
            if is_blank:
                linux.punch_hole(file.fileno(), range(offset, offset + length))
            else:
                file.seek(offset)
                file.write(take(length))
