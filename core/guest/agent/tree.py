"""Calls on the file tree. They run as root: `user` only sets the home and new files' owner."""

import contextlib
import os
import stat
from collections.abc import Iterator

from .accounts import Account
from .channel import Channel
from .entries import Describer
from .identity import Identity
from .wire import Fault, Refusal


class Tree:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    def stat(self, _: Channel, user: str | None, path: str) -> dict[str, object]:
        path = self._identity.account(user).resolve(path)
        _require(path, os.path.lexists(path))
        return Describer()(path)

    def list_directory(self, channel: Channel, user: str | None, path: str, depth: int) -> None:
        root = require_directory(self._identity.account(user).resolve(path))
        describe = Describer()

        def entries() -> Iterator[object]:
            for found in walk(root, depth):
                with contextlib.suppress(OSError):  # Gone since the directory was read.
                    yield describe(found.path)

        channel.send_batches(entries())

    def make_directory(self, _: Channel, user: str | None, path: str) -> dict[str, object]:
        account = self._identity.account(user)
        path = account.resolve(path)
        if os.path.isdir(path):
            raise Refusal(Fault.EXISTS, f"directory already exists: {path}")
        make_directories(path, account)
        return Describer()(path)

    def move(
        self, _: Channel, user: str | None, source: str, destination: str
    ) -> dict[str, object]:
        account = self._identity.account(user)
        source, destination = account.resolve(source), account.resolve(destination)
        _require(source, os.path.lexists(source))
        if destination.startswith(source.rstrip("/") + "/"):
            raise Refusal(Fault.INVALID, f"cannot move {source} into itself")
        make_directories(os.path.dirname(destination), account)
        os.rename(source, destination)
        return Describer()(destination)

    def remove(self, _: Channel, user: str | None, path: str) -> None:
        resolved = self._identity.account(user).resolve(path)
        if not path or resolved == "/":
            raise Refusal(Fault.INVALID, f"refusing to remove {resolved}: name a path inside it")
        try:
            is_directory = stat.S_ISDIR(os.lstat(resolved).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return
        if is_directory:
            import shutil  # Too large to load in every sandbox.

            shutil.rmtree(resolved)
        else:
            os.unlink(resolved)


def require_directory(path: str) -> str:
    _require(path, os.path.exists(path))
    if not os.path.isdir(path):
        raise Refusal(Fault.INVALID, f"path is not a directory: {path}")
    return path


def walk(root: str, depth: float = float("inf")) -> Iterator[os.DirEntry[str]]:
    """Walks a tree depth first and in name order, following no symlink below the root."""
    stack = [_children(root)]
    while stack:
        if (found := next(stack[-1], None)) is None:
            stack.pop()
            continue
        yield found
        with contextlib.suppress(OSError):
            if len(stack) < depth and found.is_dir(follow_symlinks=False):
                stack.append(_children(found.path))


def make_directories(path: str, owner: Account) -> None:
    missing = []
    while not os.path.lexists(path):
        missing.append(path)
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        raise Refusal(Fault.INVALID, f"path already exists but it is not a directory: {path}")
    for directory in reversed(missing):
        with contextlib.suppress(FileExistsError):  # Another upload got there first.
            os.mkdir(directory, 0o755)
            os.chown(directory, owner.uid, owner.gid, follow_symlinks=False)


def _children(directory: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(directory) as found:
        return iter(sorted(found, key=lambda child: child.name))


def _require(path: str, exists: bool) -> None:
    if not exists:
        raise Refusal(Fault.NOT_FOUND, f"path '{path}' does not exist")
