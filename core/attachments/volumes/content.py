"""A volume's files, for the API. A change is flushed before it is acknowledged."""

import contextlib
import errno
import functools
import io
import itertools
import os
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable
from typing import Any, TypeVar

from core.attachments.volumes.model import clean
from core.attachments.volumes.service import CheckQuota
from core.attachments.volumes.store import VolumeStore
from core.attachments.volumes.tree import Attributes, Entry, Tree
from core.host import uids
from core.host.periodic import to_its_end
from core.host.shares import Threads
from core.model import errors
from core.model.sandbox import check_range

T = TypeVar("T")

MAX_DEPTH = 10
_THREADS = 16
_CHUNK, _ENTRIES_PER_STEP = 256 * 1024, 100
_MOST_RESERVED = 32 * 2**20
_FULL = errors.DiskFull, "cannot be written: the volume, or the host's disk, is full"
_ERRORS: dict[int | None, tuple[type[errors.SpaceError], str]] = {
    errno.ENOENT: (errors.NotFound, "was not found"),
    errno.EEXIST: (errors.AlreadyExists, "already exists"),
    errno.ENOTDIR: (errors.InvalidRequest, "has a file where a directory is needed"),
    errno.EISDIR: (errors.InvalidRequest, "is a directory"),
    errno.ELOOP: (errors.InvalidRequest, "leads through too many symlinks"),
    errno.ENAMETOOLONG: (errors.InvalidRequest, "is over 4,095 bytes, or has a name over 255"),
    **dict.fromkeys((errno.ENOSPC, errno.EFBIG, errno.EMLINK), _FULL),
    **dict.fromkeys(
        (errno.EAGAIN, errno.ENOTEMPTY, errno.EBUSY), (errors.Busy, "is being changed")
    ),
}


class Content:
    """Each method takes a team, the id or name of one of its volumes, and a path in that."""

    def __init__(self, store: VolumeStore, check_quota: CheckQuota) -> None:
        self._store, self._check_quota = store, check_quota
        self._threads = Threads(_THREADS, "volume")

    async def describe(self, team_id: str, volume: str, path: str) -> Entry:
        async with self._opened(team_id, volume, path) as (tree, path):
            return await self._run(tree.describe, path)

    async def walk(
        self, team_id: str, volume: str, path: str, depth: int
    ) -> AsyncGenerator[list[Entry], None]:
        check_range("depth", depth, 1, MAX_DEPTH, "levels")
        async with self._opened(team_id, volume, path) as (tree, path):
            with contextlib.closing(tree.walk(path, depth)) as entries:
                while some := await self._run(
                    list[Entry], itertools.islice(entries, _ENTRIES_PER_STEP)
                ):
                    yield some

    async def read(
        self, team_id: str, volume: str, path: str
    ) -> tuple[int, AsyncGenerator[bytes, None]]:
        """Returns the file's size and its bytes."""
        stream = self._read(team_id, volume, path)
        return await anext(stream), stream

    async def write(
        self,
        team_id: str,
        volume: str,
        path: str,
        body: AsyncIterable[bytes],
        attributes: Attributes,
        *,
        force: bool,
    ) -> Entry:
        """With `force`, it may replace a file and make directories. A failure changes no file."""
        await self._check_quota(team_id)
        async with (
            self._opened(team_id, volume, path, attributes) as (tree, path),
            self._file("w", tree.draft, path, attributes, force=force) as draft,
        ):
            await self._fill(draft, body)
            return await self._run(tree.publish, draft.fileno(), path, attributes, force=force)

    async def make_directory(
        self, team_id: str, volume: str, path: str, attributes: Attributes, *, force: bool
    ) -> Entry:
        async with self._opened(team_id, volume, path, attributes) as (tree, path):
            return await self._run(tree.make_directory, path, attributes, force=force)

    async def change(self, team_id: str, volume: str, path: str, attributes: Attributes) -> Entry:
        async with self._opened(team_id, volume, path, attributes) as (tree, path):
            return await self._run(tree.change, path, attributes)

    async def remove(self, team_id: str, volume: str, path: str) -> None:
        async with self._opened(team_id, volume, path, Attributes()) as (tree, path):
            await self._run(tree.remove, path)

    async def _read(self, team_id: str, volume: str, path: str) -> AsyncGenerator[Any, None]:
        async with (
            self._opened(team_id, volume, path) as (tree, path),
            self._file("r", tree.open, path) as file,
        ):
            yield (left := os.fstat(file.fileno()).st_size)
            while left:
                if not (chunk := await self._run(file.read, min(left, _CHUNK))):
                    raise errors.Conflict(f"{path!r} was cut short while it was being read")
                left -= len(chunk)
                yield chunk

    async def _fill(self, file: io.FileIO, body: AsyncIterable[bytes]) -> None:
        """Reserves no more of the host's room than it has written, or a trickle could hold all."""
        left = 0

        def write(chunk: bytes) -> None:
            nonlocal left
            if len(chunk) > left:
                os.fdatasync(file)  # The store counts what has reached it.
                reservation.close()
                left = max(len(chunk), min(file.tell(), _MOST_RESERVED))
                reservation.enter_context(self._store.room.reserved(left, "the upload"))
            left, rest = left - len(chunk), memoryview(chunk)
            while rest:
                rest = rest[file.write(rest) :]

        with contextlib.ExitStack() as reservation:
            async for chunk in body:
                await self._run(write, chunk)

    @contextlib.asynccontextmanager
    async def _opened(
        self, team_id: str, reference: str, path: str, change: Attributes | None = None
    ) -> AsyncIterator[tuple[Tree, str]]:
        """Yields the tree and the clean path. A block that writes names what it will `change`."""
        if not path or "\0" in path:
            raise errors.InvalidRequest("give a path in the volume, with no NUL character")
        _check(change or Attributes())
        volume = await self._store.records.find(team_id, reference)
        if change is not None and volume.is_snapshot:
            raise errors.Conflict(f"{volume.name!r} is a snapshot, which cannot change. Clone it")
        async with self._store.using(volume.id) as image:
            try:
                yield Tree(image.root), clean(path)
            except OSError as error:
                if error.errno not in _ERRORS:
                    raise
                kind, words = _ERRORS[error.errno]
                raise kind(f"{path[:300]!r} {words}") from None
            if change is not None:
                await self._store.flush(volume.id)

    @contextlib.asynccontextmanager
    async def _file(
        self, mode: str, opener: Callable[..., int], *arguments: Any, **options: Any
    ) -> AsyncIterator[io.FileIO]:
        file = await self._run(lambda: io.FileIO(opener(*arguments, **options), mode))
        try:
            yield file
        finally:
            await self._run(file.close)  # This frees its blocks, if it has no name.

    async def _run(self, work: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """No thread outlasts its request, whose descriptors could by then be another volume's."""
        return await to_its_end(self._threads.run(functools.partial(work, *arguments, **options)))


def _check(attributes: Attributes) -> None:
    for name, most in {"uid": uids.RANGE - 1, "gid": uids.RANGE - 1, "mode": 0o7777}.items():
        if not 0 <= (getattr(attributes, name) or 0) <= most:
            raise errors.InvalidRequest(f"{name} must be from 0 to {most}")
