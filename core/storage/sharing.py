"""Preserves reflinks in a backup, which would otherwise hold a shared block once for each file.

Before packing, each shared block is left in one file and punched out of the others. A list records
where it was, and after unpacking it is cloned back there. Everything here blocks.
"""

import bisect
import contextlib
import fcntl
import itertools
import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from core.host import linux
from core.model.errors import HostError
from core.storage import extents
from core.storage.store import clone

_LIST = "shared-blocks.json"
_CLONE_RANGE, _RANGE = 0x4020_940D, struct.Struct("qQQQ")
_BLOCK = 4096


class _Reflink(NamedTuple):
    """`target` and `source` are indexes into `_List.files`."""

    target: int
    offset: int
    length: int
    source: int
    source_offset: int


class _List(msgspec.Struct):
    files: list[str]
    reflinks: list[_Reflink]


class _Piece(NamedTuple):
    start: int  # `start` and `end` are positions on the disk.
    file: int
    end: int
    offset: int


def take_apart(directory: Path) -> None:
    """Punches out the shared blocks of unchanging files. Hard links elsewhere are not affected."""
    by_inode: dict[int, list[Path]] = {}
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        by_inode.setdefault(path.stat().st_ino, []).append(path)
    links = list(by_inode.values())
    pieces = [piece for file, paths in enumerate(links) for piece in _pieces(file, paths[0])]
    reflinks = sorted(_repeats(sorted(pieces)))
    for file, holes in itertools.groupby(reflinks, lambda reflink: reflink.target):
        with _opened_keeping_times(_made_private(links[file])) as target:
            for hole in holes:
                linux.punch_hole(target, range(hole.offset, hole.offset + hole.length))
    names = [str(paths[0].relative_to(directory)) for paths in links]
    (directory / _LIST).write_bytes(msgspec.json.encode(_List(names, reflinks)))


def put_together(directory: Path) -> None:
    try:
        listed = msgspec.json.decode((directory / _LIST).read_bytes(), type=_List)
        paths = [(directory / name).resolve() for name in listed.files]
        if not all(path.is_relative_to(directory) for path in paths):
            raise ValueError("it names a file outside the backup")
        for file, reflinks in itertools.groupby(listed.reflinks, lambda reflink: reflink.target):
            with _opened_keeping_times(paths[file]) as target:
                for _, offset, length, source, source_offset in reflinks:
                    with linux.opened(paths[source]) as original:
                        request = _RANGE.pack(original, source_offset, length, offset)
                        fcntl.ioctl(target, _CLONE_RANGE, request)
    except (FileNotFoundError, ValueError, IndexError, struct.error) as error:
        raise HostError(f"The backup's list of shared blocks is damaged: {error}.") from None
    (directory / _LIST).unlink()


def _pieces(file: int, path: Path) -> Iterator[_Piece]:
    with linux.opened(path) as descriptor:
        whole_blocks = os.fstat(descriptor).st_size // _BLOCK * _BLOCK
        for start, end, shift in extents.of(descriptor):
            if shift is not None and start < (end := min(end, whole_blocks)):
                yield _Piece(start + shift, file, end + shift, start)


def _repeats(pieces: list[_Piece]) -> Iterator[_Reflink]:
    """Finds repeats in pieces sorted by disk position. The first piece with a block keeps it."""
    kept: list[_Piece] = []
    for start, file, end, offset in pieces:
        index = bisect.bisect_right(kept, start, key=lambda piece: piece.end)
        while index < len(kept) and start < end:
            owner, index = kept[index], index + 1
            length = min(end, owner.end) - start
            yield _Reflink(file, offset, length, owner.file, owner.offset + start - owner.start)
            start, offset = start + length, offset + length
        if start < end:
            kept.append(_Piece(start, file, end, offset))


def _made_private(links: list[Path]) -> Path:
    """Points these links, and no others, at a clone of their file."""
    clone(links[0], private := links[0].with_name("private"))
    shutil.copystat(links[0], private)
    for link in links:
        link.unlink()
        link.hardlink_to(private)
    private.unlink()
    return links[0]


@contextlib.contextmanager
def _opened_keeping_times(path: Path) -> Iterator[int]:
    """Keeps the modification time, because a memory image whose time changes counts as damaged."""
    before = path.stat()
    with linux.opened(path, os.O_WRONLY) as descriptor:
        yield descriptor
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
