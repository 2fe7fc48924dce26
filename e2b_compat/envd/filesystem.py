"""The service filesystem.Filesystem: the file tree, and watching it."""

import contextlib
import datetime
import functools
import posixpath
import stat
from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta

from core.guest import model
from core.model import clock
from e2b_compat.bodies import Message, present
from e2b_compat.envd import rpc
from e2b_compat.envd.codecs import Listing, Reply
from e2b_compat.envd.rpc import Call

_TYPES = {stat.S_IFREG: "FILE_TYPE_FILE", stat.S_IFDIR: "FILE_TYPE_DIRECTORY"}
# envd prints a mode as Go does: a letter for each of these, or a dash, and then rwxrwxrwx.
_KIND_LETTERS = {
    stat.S_IFDIR: "d",
    stat.S_IFLNK: "L",
    stat.S_IFBLK: "D",
    stat.S_IFCHR: "Dc",
    stat.S_IFIFO: "p",
    stat.S_IFSOCK: "S",
}
_BIT_LETTERS = {stat.S_ISUID: "u", stat.S_ISGID: "g", stat.S_ISVTX: "t"}
_LAST_MICROSECOND = 253_402_300_799_000_000  # Protobuf's times end with the year 9999.


class OnPath(Message):
    path: model.Path = ""


class ListDir(OnPath):
    depth: Annotated[int, Meta(ge=0, lt=2**32)] = 0


class Move(Message):
    source: Annotated[model.Path, Meta(min_length=1)]
    destination: Annotated[model.Path, Meta(min_length=1)]


class Watch(OnPath):
    recursive: bool = False
    include_entry: bool = False
    allow_network_mounts: bool = False

    def for_guest(self, user: str | None) -> model.Watch:
        return model.Watch(
            self.path, user, self.recursive, self.include_entry, self.allow_network_mounts
        )


class OnWatcher(Message):
    watcher_id: Annotated[str, Meta(max_length=256)] = ""


def _entry(call: Call, entry: model.Entry) -> Reply:
    """A symlink has its target's type and mode, and its own size and permissions."""
    mode = entry.mode if entry.target is None else entry.target_mode or 0
    modified = min(max(entry.modified, -(2**31) * 10**6), _LAST_MICROSECOND)
    return present(
        name=posixpath.basename(entry.path) or "/",
        type=_TYPES.get(stat.S_IFMT(mode), "FILE_TYPE_UNSPECIFIED"),
        path=entry.path,
        size=call.form.codec.int64(entry.size),
        mode=mode & 0o777,
        permissions=_permissions(entry.mode),
        owner=entry.owner,
        group=entry.group,
        modifiedTime=clock.EPOCH + datetime.timedelta(microseconds=modified),
        symlinkTarget=entry.target,
        isSymlink=entry.target is not None or None,
        metadata=entry.metadata or None,
    )


def _permissions(mode: int) -> str:
    letters = _KIND_LETTERS.get(stat.S_IFMT(mode), "")
    letters += "".join(letter for bit, letter in _BIT_LETTERS.items() if mode & bit)
    return (letters or "-") + stat.filemode(mode & 0o777)[1:]


def _event(call: Call, change: model.Change) -> Reply:
    entry = _entry(call, change.entry) if change.entry else None
    return present(name=change.name, type=f"EVENT_TYPE_{change.kind.upper()}", entry=entry)


async def _stat(call: Call, request: OnPath) -> Reply:
    return {"entry": _entry(call, await call.guest.stat(call.user, request.path))}


async def _list_dir(call: Call, request: ListDir) -> Listing:
    entries = call.guest.list_directory(call.user, request.path, request.depth or 1)
    return Listing("entries", entries, functools.partial(_entry, call))


async def _make_dir(call: Call, request: OnPath) -> Reply:
    return {"entry": _entry(call, await call.guest.make_directory(call.user, request.path))}


async def _move(call: Call, request: Move) -> Reply:
    moved = await call.guest.move(call.user, request.source, request.destination)
    return {"entry": _entry(call, moved)}


async def _remove(call: Call, request: OnPath) -> None:
    await call.guest.remove(call.user, request.path)


async def _watch_dir(call: Call, request: Watch) -> AsyncGenerator[Reply, None]:
    async with contextlib.aclosing(call.guest.watch(request.for_guest(call.user))) as batches:
        await anext(batches)
        yield {"start": {}}
        async for batch in batches:
            for change in batch:
                yield {"filesystem": _event(call, change)}


async def _create_watcher(call: Call, request: Watch) -> Reply:
    return {"watcherId": await call.guest.create_watcher(request.for_guest(call.user))}


async def _get_watcher_events(call: Call, request: OnWatcher) -> Listing:
    changes = call.guest.poll_watcher(request.watcher_id)
    return Listing("events", changes, functools.partial(_event, call))


async def _remove_watcher(call: Call, request: OnWatcher) -> None:
    await call.guest.remove_watcher(request.watcher_id)


METHODS: dict[str, rpc.Method] = {
    "Stat": rpc.unary(OnPath, _stat),
    "ListDir": rpc.unary(ListDir, _list_dir),
    "MakeDir": rpc.unary(OnPath, _make_dir),
    "Move": rpc.unary(Move, _move),
    "Remove": rpc.unary(OnPath, _remove),
    "WatchDir": rpc.server_stream(Watch, _watch_dir, keepalive={"keepalive": {}}),
    "CreateWatcher": rpc.unary(Watch, _create_watcher),
    "GetWatcherEvents": rpc.unary(OnWatcher, _get_watcher_events),
    "RemoveWatcher": rpc.unary(OnWatcher, _remove_watcher),
}
