"""The files of a mounted volume. Everything here blocks.

Sandboxes write these files, and can change them at any moment. So the kernel resolves each path as
if the volume were the root directory, and nothing but a regular file is ever opened for its data.
"""

import contextlib
import errno
import itertools
import os
import posixpath
import secrets
import shutil
import stat
from collections.abc import Generator, Iterator
from typing import NamedTuple

from core.host import linux
from core.model.errors import InvalidRequest, TooLarge

OWNER, FILE_MODE, DIRECTORY_MODE = 9090, 0o666, 0o777  # The defaults, as on E2B.

_MOST_LINKS = 40
_SORTED_AT_ONCE = 1000


class Entry(NamedTuple):
    path: str
    status: os.stat_result
    target: str | None  # Where a symlink leads.


class Attributes(NamedTuple):
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None

    def with_defaults(self, mode: int) -> "Attributes":
        pairs = zip(self, (OWNER, OWNER, mode), strict=True)
        return Attributes(*(usual if given is None else given for given, usual in pairs))

    def apply(self, descriptor: int) -> None:
        file = _path_of(descriptor)
        if (self.uid, self.gid) != (None, None):
            os.chown(file, *(-1 if each is None else each for each in (self.uid, self.gid)))
        if self.mode is not None:
            os.chmod(file, self.mode)


class Tree:
    """Each path is absolute and clean, and starts at the volume's root."""

    def __init__(self, root: int) -> None:
        self._root = root

    def describe(self, path: str) -> Entry:
        try:
            with self._opened(path, os.O_PATH | os.O_NOFOLLOW) as file:
                return _entry(path, file)
        except NotADirectoryError:
            raise FileNotFoundError(errno.ENOENT, path) from None

    def walk(self, path: str, depth: int) -> Generator[Entry, None, None]:
        """Yields a directory's entries, each followed by those below it. Follows no symlink."""
        with self._opened(path, os.O_DIRECTORY) as directory:
            yield from _walk(path, directory, depth)

    def open(self, path: str) -> int:
        """Opens a regular file for reading."""
        with self._opened(path, os.O_PATH) as file:
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise InvalidRequest(f"{path!r} is not a regular file")
            return os.open(_path_of(file), os.O_RDONLY)

    def change(self, path: str, attributes: Attributes) -> Entry:
        with self._opened(path, os.O_PATH) as file:
            attributes.apply(file)
            return _entry(path, file)

    def make_directory(self, path: str, attributes: Attributes, *, force: bool) -> Entry:
        """With `force`, those above it are made too, and one that exists is left as it is."""
        if force:
            self._make_parents(path, attributes)
        try:
            self._make_directory(path, attributes.with_defaults(DIRECTORY_MODE))
        except FileExistsError:
            if not force:
                raise
        with self._opened(path, os.O_PATH | os.O_DIRECTORY) as directory:
            return _entry(path, directory)

    def remove(self, path: str) -> None:
        if path == "/":
            raise InvalidRequest("the root of a volume cannot be removed. Delete the volume")
        is_directory = stat.S_ISDIR(self.describe(path).status.st_mode)
        with self._parent_of(path) as (parent, name):
            try:
                (shutil.rmtree if is_directory else os.unlink)(name, dir_fd=parent)
            except RecursionError:
                raise TooLarge(
                    f"{path!r} is over 900 levels deep: remove it in a sandbox"
                ) from None

    def draft(self, path: str, attributes: Attributes, *, force: bool) -> int:
        """Opens a file with no name, for `publish`. Fails now if that would, as far as is known."""
        if force:
            self._make_parents(path, attributes)
        with contextlib.suppress(FileNotFoundError), self._opened(path, os.O_PATH) as old:
            if stat.S_ISDIR(os.fstat(old).st_mode):
                raise IsADirectoryError(errno.EISDIR, path)
            if not force:
                raise FileExistsError(errno.EEXIST, path)
        with self._parent_of(path) as (parent, _):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=parent)

    def publish(self, draft: int, path: str, attributes: Attributes, *, force: bool) -> Entry:
        """Gives a draft its name in one step, so that no reader or crash finds half of it."""
        attributes.with_defaults(FILE_MODE).apply(draft)
        os.fsync(draft)
        with self._parent_of(self._followed(path)) as (parent, name):
            try:
                os.link(_path_of(draft), name, dst_dir_fd=parent)
            except FileExistsError:
                if not force:
                    raise
                os.link(_path_of(draft), passing := f".{secrets.token_hex(8)}", dst_dir_fd=parent)
                try:
                    os.rename(passing, name, src_dir_fd=parent, dst_dir_fd=parent)
                except OSError:
                    os.unlink(passing, dir_fd=parent)
                    raise
        return _entry(path, draft)

    def _followed(self, path: str) -> str:
        """The path itself, or where it leads if it is a symlink."""
        for _ in range(_MOST_LINKS):
            with contextlib.suppress(FileNotFoundError):
                if target := self.describe(path).target:
                    path = posixpath.join(posixpath.dirname(path), target)
                    continue
            return path
        raise OSError(errno.ELOOP, path)

    def _make_parents(self, path: str, attributes: Attributes) -> None:
        own = attributes._replace(mode=None).with_defaults(DIRECTORY_MODE)
        for end in (index for index, character in enumerate(path) if index and character == "/"):
            with contextlib.suppress(FileExistsError):
                self._make_directory(path[:end], own)

    def _make_directory(self, path: str, attributes: Attributes) -> None:
        with self._parent_of(path) as (parent, name):
            os.mkdir(name, 0o700, dir_fd=parent)
        with self._opened(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW) as directory:
            attributes.apply(directory)

    @contextlib.contextmanager
    def _parent_of(self, path: str) -> Iterator[tuple[int, str]]:
        above, name = posixpath.split(path)
        with self._opened(above, os.O_PATH | os.O_DIRECTORY) as parent:
            yield parent, name or "."

    def _opened(self, path: str, flags: int) -> contextlib.AbstractContextManager[int]:
        return linux.opened_in_root(self._root, path, flags)


def as_text(name: str) -> str:
    """A guest can give a file a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def _walk(path: str, directory: int, depth: int) -> Iterator[Entry]:
    with os.scandir(directory) as found:
        while names := sorted(each.name for each in itertools.islice(found, _SORTED_AT_ONCE)):
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # It has just been removed.
                    yield from _visit(posixpath.join(path, name), directory, depth)


def _visit(path: str, parent: int, depth: int) -> Iterator[Entry]:
    flags = os.O_PATH | os.O_NOFOLLOW
    with linux.closing(os.open(posixpath.basename(path), flags, dir_fd=parent)) as file:
        yield (entry := _entry(path, file))
        if depth > 1 and stat.S_ISDIR(entry.status.st_mode):
            with linux.opened(_path_of(file)) as directory:
                yield from _walk(path, directory, depth - 1)


def _entry(path: str, file: int) -> Entry:
    status = os.fstat(file)
    return Entry(
        path, status, os.readlink("", dir_fd=file) if stat.S_ISLNK(status.st_mode) else None
    )


def _path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"
