"""Holds an upload's content in unnamed files on the sandbox's disk, until all of it has arrived."""

import contextlib
import errno
import os
from collections.abc import Iterable

from . import wire
from .namespace import OUTER_PROC

_SEGMENT = 32 * 1024 * 1024
_DRAFT_PREFIX = ".space-upload-"


class Spool:
    """Stores content in segments and frees each once it is copied, so it is never on disk twice."""

    def __init__(self, head: bytes) -> None:
        self.size = len(head)
        self._head = head  # This stays in memory, so a small upload never touches the disk.
        self._segments: dict[range, int] = {}  # Maps a range of the content to its descriptor.

    def receive(self, chunks: Iterable[bytes]) -> None:
        span = range(0)
        for chunk in chunks:
            if 0 < len(span) < _SEGMENT:
                descriptor = self._segments.pop(span)
            else:
                span, descriptor = range(self.size, self.size), _scratch_file()
            self.size += len(chunk)
            span = range(span.start, self.size)
            self._segments[span] = descriptor
            write_all(descriptor, chunk)

    def adopt(self, descriptor: int) -> None:
        """Uses an already written file as the whole content. The caller's descriptor stays open."""
        self._head, self.size = b"", os.fstat(descriptor).st_size
        self._segments = {range(self.size): os.dup(descriptor)}

    def copy(self, target: int, start: int, stop: int) -> None:
        """Writes `[start:stop]` at the target's current offset. Copy each byte only once."""
        write_all(target, self._head[start:stop])
        for span, descriptor in list(self._segments.items()):
            first, end = max(start, span.start), min(stop, span.stop)
            for offset in range(first, end, wire.CHUNK):
                wanted = min(wire.CHUNK, end - offset)
                write_all(target, os.pread(descriptor, wanted, offset - span.start))
            if (first, end) == (span.start, span.stop):
                os.close(self._segments.pop(span))

    def close(self) -> None:
        while self._segments:
            os.close(self._segments.popitem()[1])


class Draft:
    """A file that has no name yet. It is created in the root directory, where few watchers see it.

    Overlayfs supports unnamed files only from Linux 6.10. Before that, a draft has a hidden name.
    """

    def __init__(self) -> None:
        self._name: str | None = None
        try:
            self.descriptor = os.open("/", os.O_TMPFILE | os.O_RDWR, 0o644)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            self._name = f"/{_DRAFT_PREFIX}{os.urandom(8).hex()}"
            self.descriptor = os.open(self._name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o644)

    def link(self, path: str) -> bool:
        """Gives the file a name. Returns False if the path exists or is on another mount."""
        try:
            os.link(f"self/fd/{self.descriptor}", path, src_dir_fd=OUTER_PROC)
        except OSError:
            return False
        return True

    def close(self) -> None:
        os.close(self.descriptor)
        if self._name:
            with contextlib.suppress(OSError):
                os.unlink(self._name)


def remove_old_drafts() -> None:
    """Removes the drafts that remain on a disk that was saved in the middle of an upload."""
    with contextlib.suppress(OSError):
        for name in os.listdir("/"):
            if name.startswith(_DRAFT_PREFIX):
                os.unlink(f"/{name}")


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _scratch_file() -> int:
    with contextlib.closing(Draft()) as draft:
        return os.dup(draft.descriptor)
