"""Reading and writing the contents of files."""

import contextlib
import io
import itertools
import os
import stat
from collections.abc import Iterator

from . import wire
from .channel import Channel
from .entries import replace_metadata
from .identity import Identity
from .tree import make_directories
from .turns import Turns
from .wire import Fault, Kind, Refusal

_SPOOL_SEGMENT = 32 * 1024 * 1024


class Transfers:
    def __init__(self, identity: Identity, turns: Turns) -> None:
        self._identity = identity
        self._turns = turns

    def read(
        self, channel: Channel, user: str | None, path: str, start: int | None, stop: int | None
    ) -> None:
        """Sends the file's size, then the slice `[start:stop]`; or null, then all that there is."""
        path = self._identity.account(user).resolve(path)
        if _regular_file_size(path) is None:
            raise Refusal(Fault.NOT_FOUND, f"path '{path}' does not exist")
        with open(path, "rb", opener=_open_without_waiting) as file:
            # Files in /proc and /sys misstate their size, so believe it only of a large file.
            try:
                head = file.read(wire.CHUNK) or b""
            except OSError as error:
                raise Refusal(Fault.INVALID, f"cannot read {path}: {error.strerror}") from None
            size = os.fstat(file.fileno()).st_size if len(head) == wire.CHUNK else len(head)
            if size < len(head):
                channel.send_json(Kind.EVENT, None)
                for chunk in itertools.chain([head], _chunks(file)):
                    channel.send(Kind.DATA, chunk)
                return
            channel.send_json(Kind.EVENT, size)
            first, end, _ = slice(start, stop).indices(size)
            if end <= len(head):
                channel.send(Kind.DATA, head[first:end])
                return
            for offset in range(first, end, wire.CHUNK):
                wanted = min(wire.CHUNK, end - offset)
                if len(chunk := os.pread(file.fileno(), wanted, offset)) < wanted:
                    raise Refusal(Fault.FAILED, f"{path} shrank while it was being read")
                channel.send(Kind.DATA, chunk)

    def write(self, channel: Channel, user: str | None, path: str, metadata: dict[str, str]) -> str:
        """Writes in place, as watchers and hard links expect. A broken upload changes nothing."""
        account = self._identity.account(user)
        path = account.resolve(path)
        old_size = _regular_file_size(path)
        is_new = not os.path.lexists(path)
        with contextlib.ExitStack() as spool:
            body = channel.body()
            head = _take(body, wire.CHUNK)
            size, rest = (0, body) if old_size is None else _spooled(body, spool)
            make_directories(os.path.dirname(path), account)
            try:
                with open(path, "wb", opener=_open_without_waiting) as file:
                    _make_room(file.fileno(), len(head), size)
                    with contextlib.suppress(PermissionError):  # As in /proc, or on FUSE.
                        os.fchown(file.fileno(), account.uid, account.gid)
                    file.writelines(itertools.chain([head], rest))
                    file.flush()
                    if old_size and old_size > file.tell():
                        file.truncate()
                    replace_metadata(file.fileno(), metadata)
            except BaseException:
                if is_new:
                    with contextlib.suppress(OSError):
                        os.unlink(path)
                raise
        return path


def _regular_file_size(path: str) -> int | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(status.st_mode):
        raise Refusal(Fault.INVALID, f"path '{path}' is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(Fault.INVALID, f"path '{path}' is a pipe, socket or device: use a command")
    return status.st_size


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC | os.O_NONBLOCK | os.O_NOCTTY, 0o644)


def _make_room(descriptor: int, head: int, spooled: int) -> None:
    """Fails, with the old content whole, if the disk cannot take the new."""
    old = os.fstat(descriptor)
    if old.st_dev == os.stat("/").st_dev:
        spooled = min(spooled, 2 * _SPOOL_SEGMENT)  # Replaying frees the rest as it goes.
    if old.st_blocks and head + spooled > old.st_size:  # Files in /proc and /sys have no blocks.
        try:
            os.posix_fallocate(descriptor, 0, head + spooled)
        except OSError:
            os.ftruncate(descriptor, old.st_size)
            raise


def _chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    while chunk := file.read(wire.CHUNK):
        yield chunk


def _take(body: Iterator[bytes], size: int) -> bytes:
    """At least `size` bytes, unless the body ends first."""
    taken = bytearray()
    for chunk in body:
        taken += chunk
        if len(taken) > size:
            break
    return bytes(taken)


def _spooled(body: Iterator[bytes], owner: contextlib.ExitStack) -> tuple[int, Iterator[bytes]]:
    """Receives the whole body, and returns its size and its chunks.

    It waits in nameless files, each freed once replayed, so the disk need not hold it twice.
    """
    segments: list[io.BufferedRandom] = []
    for chunk in body:
        if not segments or segments[-1].tell() >= _SPOOL_SEGMENT:
            nameless = os.open("/", os.O_TMPFILE | os.O_RDWR, 0o600)
            segments.append(owner.enter_context(os.fdopen(nameless, "w+b")))
        segments[-1].write(chunk)
        segments[-1].flush()

    def replay() -> Iterator[bytes]:
        for segment in segments:
            segment.seek(0)
            yield from _chunks(segment)
            segment.close()

    return sum(segment.tell() for segment in segments), replay()
