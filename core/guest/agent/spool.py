"""An upload's content, held in nameless files on the sandbox's disk until all of it has come."""

import contextlib
import errno
import os
from collections.abc import Iterable

from . import wire

_SEGMENT = 32 * 1024 * 1024
_DRAFT_PREFIX = ".space-upload-"


class Spool:
    """It has segments, each freed once it is copied, so that the disk need not hold it twice."""

    def __init__(self, head: bytes) -> None:
        self.size = len(head)
        self._head = head  # So a small upload never touches the disk.
        self._segments: dict[range, int] = {}  # Each one's place in the content: its descriptor.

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
        """Takes the whole content from a file that is already written, and that stays open."""
        self._head, self.size = b"", os.fstat(descriptor).st_size
        self._segments = {range(self.size): os.dup(descriptor)}

    def copy(self, target: int, start: int, stop: int) -> None:
        """Writes the slice `[start:stop]` at the target's present offset. Only once for each."""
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
    """A file with no name yet. It is in the root directory, so that few watchers hear of it.

    Overlayfs has nameless files only from Linux 6.10 on. Before that, a draft has a hidden name.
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
        """False if the path is taken, or on another mount."""
        try:
            # Python follows the link in /proc only if it is given a directory, which is ignored.
            os.link(f"/proc/self/fd/{self.descriptor}", path, src_dir_fd=self.descriptor)
        except OSError:
            return False
        return True

    def close(self) -> None:
        os.close(self.descriptor)
        if self._name:
            with contextlib.suppress(OSError):
                os.unlink(self._name)


def remove_old_drafts() -> None:
    """A disk that was saved in the middle of an upload may have some."""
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
