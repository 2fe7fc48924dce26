"""Reads and writes the contents of files.

An upload overwrites a file in place, because a rename would leave hard links, open descriptors and
watchers with the old file. It waits in a `spool` until it is complete, and is then copied under a
lock. A large new file skips that copy: it is written without a name, and then linked into place.
"""

import contextlib
import errno
import io
import itertools
import os
import stat
from collections.abc import Iterable, Iterator

from . import wire
from .accounts import Account
from .channel import Channel
from .entries import read_metadata, replace_metadata
from .identity import Identity
from .locks import FileLocks
from .spool import Draft, Spool, remove_old_drafts, write_all
from .tree import make_directories
from .wire import Fault, Kind, Refusal

_Inode = tuple[int, int]


class Transfers:
    def __init__(self, identity: Identity, locks: FileLocks) -> None:
        self._identity = identity
        self._locks = locks
        self._downloads: dict[Channel, _Inode] = {}  # An overwrite removes its file's entries.
        remove_old_drafts()

    def read(
        self, channel: Channel, user: str | None, path: str, start: int | None, stop: int | None
    ) -> None:
        """Sends the file's size and `[start:stop]`, or null and everything if it has no size."""
        path = self._identity.account(user).resolve(path)
        if not _is_regular_file(path):
            raise Refusal(Fault.NOT_FOUND, f"path '{path}' does not exist")
        with open(path, "rb", opener=_open_without_waiting) as file, contextlib.ExitStack() as end:
            with self._locks.hold(channel, inode := _inode(file.fileno())):
                self._downloads[channel] = inode
                end.callback(self._downloads.pop, channel, None)
                # Files in /proc and /sys misreport their size, so trust it only for a large file.
                try:
                    head = file.read(wire.CHUNK) or b""
                except OSError as error:
                    raise Refusal(Fault.INVALID, f"cannot read {path}: {error.strerror}") from None
                size = os.fstat(file.fileno()).st_size if len(head) == wire.CHUNK else len(head)
            if size < len(head):
                channel.send_json(Kind.EVENT, None)
                channel.send(Kind.DATA, head)
                while chunk := file.read(wire.CHUNK):
                    channel.send(Kind.DATA, chunk)
                return
            channel.send_json(Kind.EVENT, size)
            first, last, _ = slice(start, stop).indices(size)
            if last <= len(head):
                channel.send(Kind.DATA, head[first:last])
                return
            for offset in range(first, last, wire.CHUNK):
                wanted = min(wire.CHUNK, last - offset)
                chunk = os.pread(file.fileno(), wanted, offset)
                if channel not in self._downloads:
                    raise Refusal(Fault.FAILED, f"{path} was overwritten while it was being read")
                if len(chunk) < wanted:
                    raise Refusal(Fault.FAILED, f"{path} shrank while it was being read")
                channel.send(Kind.DATA, chunk)

    def write(self, channel: Channel, user: str | None, path: str, metadata: dict[str, str]) -> str:
        """Writes a file. If the upload is cut off or runs out of space, the file is unchanged."""
        account = self._identity.account(user)
        path = account.resolve(path)
        is_new, target = not _is_regular_file(path), os.path.realpath(path)
        body = channel.body()
        head = _take(body, wire.CHUNK)
        with contextlib.ExitStack() as held:
            spool = held.enter_context(contextlib.closing(Spool(head)))
            if is_new and len(head) > wire.CHUNK and _can_be_linked(target):
                draft = held.enter_context(contextlib.closing(Draft()))
                _fill(draft.descriptor, itertools.chain([head], body), account, metadata)
                held.enter_context(self._locks.hold(channel, target))
                make_directories(os.path.dirname(path), account)
                if draft.link(target):
                    _announce(target, account, head)
                    return path
                spool.adopt(draft.descriptor)
            else:
                if is_new:  # Skip the spool, which might not fit on the sandbox's own disk.
                    with self._locks.hold(channel, target):
                        make_directories(os.path.dirname(path), account)
                        if _create(target, itertools.chain([head], body), account, metadata):
                            return path
                spool.receive(body)
                held.enter_context(self._locks.hold(channel, target))
            self._overwrite(channel, spool, path, target, account, metadata)
        return path

    def _overwrite(
        self,
        channel: Channel,
        spool: Spool,
        path: str,
        target: str,
        owner: Account,
        metadata: dict[str, str],
    ) -> None:
        """Copies the spool over the file. `target` is `path` with its symlinks resolved."""
        with contextlib.ExitStack() as held:
            if _is_on_own_disk(target):  # Other mounts are in no snapshot, and may hang.
                held.enter_context(self._locks.between_freezes(channel))
            if is_new := not _is_regular_file(path):
                make_directories(os.path.dirname(path), owner)
            descriptor = _open_without_waiting(path, os.O_WRONLY | os.O_CREAT)
            held.enter_context(io.FileIO(descriptor, "w"))
            held.enter_context(self._locks.hold(channel, inode := _inode(descriptor)))
            with _removed_on_failure(target) if is_new else contextlib.nullcontext():
                overlap = _prepare(descriptor, spool, owner, metadata)
                for download, being_read in self._downloads.copy().items():
                    if being_read == inode:
                        self._downloads.pop(download, None)
                spool.copy(descriptor, 0, overlap)
                if os.fstat(descriptor).st_size > spool.size:
                    os.ftruncate(descriptor, spool.size)


def _prepare(descriptor: int, spool: Spool, owner: Account, metadata: dict[str, str]) -> int:
    """Does every step of an overwrite that needs disk space, or none, and keeps the old bytes.

    Returns how many bytes are left to write over the old ones, from the start of the file.
    """
    old, old_metadata = os.fstat(descriptor), read_metadata(descriptor)
    overlap = min(old.st_size, spool.size)
    try:
        _give_to(descriptor, owner)
        if overlap:
            _fill_holes(descriptor, overlap)
            os.lseek(descriptor, overlap, os.SEEK_SET)
        spool.copy(descriptor, overlap, spool.size)
        replace_metadata(descriptor, metadata)
    except BaseException:
        with contextlib.suppress(OSError):
            if os.fstat(descriptor).st_size > old.st_size:
                os.ftruncate(descriptor, old.st_size)
            os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))  # chown clears the set-id bits.
            os.utime(descriptor, ns=(old.st_atime_ns, old.st_mtime_ns))
            replace_metadata(descriptor, old_metadata)
        raise
    if overlap:
        os.lseek(descriptor, 0, os.SEEK_SET)
    return overlap


def _fill_holes(descriptor: int, length: int) -> None:
    """Allocates the file's holes, which need space to overwrite, if the file system shows them."""
    try:
        if os.lseek(descriptor, 0, os.SEEK_HOLE) < length:
            os.posix_fallocate(descriptor, 0, length)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise


def _create(path: str, chunks: Iterable[bytes], owner: Account, metadata: dict[str, str]) -> bool:
    """Writes a new file. If the file exists, returns False without consuming `chunks`."""
    try:
        descriptor = _open_without_waiting(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return False
    with _removed_on_failure(path), io.FileIO(descriptor, "w"):
        _fill(descriptor, chunks, owner, metadata)
    return True


def _fill(
    descriptor: int, chunks: Iterable[bytes], owner: Account, metadata: dict[str, str]
) -> None:
    _give_to(descriptor, owner)
    for chunk in chunks:
        write_all(descriptor, chunk)
    replace_metadata(descriptor, metadata)


def _can_be_linked(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.getxattr(_nearest_directory(path), "system.posix_acl_default")
        return False  # A draft, which is made elsewhere, would not inherit the default ACL.
    return _is_on_own_disk(path)


def _announce(path: str, owner: Account, head: bytes) -> None:
    """Changes nothing, but gives watchers the events that an ordinary write would have caused."""
    flags = os.O_WRONLY | os.O_NOFOLLOW
    with contextlib.suppress(OSError), io.FileIO(_open_without_waiting(path, flags), "w") as file:
        _give_to(file.fileno(), owner)
        file.write(head[:1])


@contextlib.contextmanager
def _removed_on_failure(path: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(path)
        raise


def _give_to(descriptor: int, owner: Account) -> None:
    with contextlib.suppress(PermissionError):  # As in /proc, or on FUSE.
        os.fchown(descriptor, owner.uid, owner.gid)


def _nearest_directory(path: str) -> str:
    while not os.path.isdir(path := os.path.dirname(path)):
        pass
    return path


def _is_on_own_disk(path: str) -> bool:
    """Checks the path's directory, because overlayfs may give a file the device of a layer."""
    return os.stat(_nearest_directory(path)).st_dev == os.stat("/").st_dev


def _inode(descriptor: int) -> _Inode:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _is_regular_file(path: str) -> bool:
    """Returns False if the path does not exist, and raises if it is not a regular file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if stat.S_ISDIR(status.st_mode):
        raise Refusal(Fault.INVALID, f"path '{path}' is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(Fault.INVALID, f"path '{path}' is a pipe, socket or device: use a command")
    return True


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)


def _take(body: Iterator[bytes], size: int) -> bytes:
    """Reads more than `size` bytes, unless the body ends first."""
    taken = bytearray()
    for chunk in body:
        taken += chunk
        if len(taken) > size:
            break
    return bytes(taken)
