"""Finds where a file's blocks are on the disk, to see which are shared without reading them."""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from core.host import linux

_FIEMAP, _SYNC_FIRST, _BATCH = 0xC020_660B, 1, 512
_REQUEST, _EXTENT = struct.Struct("QQIIII"), struct.Struct("QQQ16xI12x")
_LAST, _MERGED, _SHARED = 0x1, 0x1000, 0x2000


class Extent(NamedTuple):
    start: int
    end: int
    shift: int | None  # Add this to an offset in the file to get its position on the disk.


def unshared(file: int, basis: int | None, size: int) -> Iterator[range]:
    """Yields the ranges of `file`, except blocks shared with `basis` and holes that both have."""
    ours, theirs = of(file), [] if basis is None else of(basis)
    edges = sorted({min(edge, size) for each in (*ours, *theirs) for edge in each[:2]})
    pieces = itertools.pairwise(edges), _covering(ours, edges), _covering(theirs, edges)
    for (start, end), one, other in zip(*pieces, strict=False):
        is_shared = one and other and one.shift is not None and one.shift == other.shift
        if (one or other) and not is_shared:
            yield range(start, end)


def _covering(extents: list[Extent], offsets: list[int]) -> Iterator[Extent | None]:
    index = 0
    for offset in offsets:
        while index < len(extents) and extents[index].end <= offset:
            index += 1
        yield extents[index] if index < len(extents) and extents[index].start <= offset else None


def of(file: int) -> list[Extent]:
    found: list[Extent] = []
    while True:
        start = found[-1].end if found else 0
        request = _REQUEST.pack(start, 2**63 - 1 - start, _SYNC_FIRST, 0, _BATCH, 0)
        reply = linux.slow_ioctl(file, _FIEMAP, request + bytes(_BATCH * _EXTENT.size))
        count = _REQUEST.unpack_from(reply)[3]
        batch = reply[_REQUEST.size :][: count * _EXTENT.size]
        for logical, physical, length, flags in _EXTENT.iter_unpack(batch):
            # The position of a compressed, inline or unwritten extent does not identify its data.
            is_plain = not flags & ~(_LAST | _MERGED | _SHARED)
            found.append(
                Extent(logical, logical + length, physical - logical if is_plain else None)
            )
        if count < _BATCH:
            return found
