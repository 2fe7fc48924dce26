"""Changes to one sandbox happen one at a time, and each runs to its end."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable
from typing import Any, TypeVar

from core.model.errors import Busy

T = TypeVar("T")


class Locks:
    def __init__(self) -> None:
        self._locks: dict[Hashable, asyncio.Lock] = collections.defaultdict(asyncio.Lock)
        self._users: collections.Counter[Hashable] = collections.Counter()
        self._work: set[asyncio.Task[Any]] = set()

    @contextlib.asynccontextmanager
    async def of(self, key: Hashable, timeout: float | None = None) -> AsyncIterator[None]:
        """Holds the lock of `key`. Those who wait for it get it in the order that they came."""
        lock = self._locks[key]
        self._users[key] += 1
        try:
            try:
                async with asyncio.timeout(timeout):
                    await lock.acquire()
            except TimeoutError:
                raise Busy("the sandbox is in the middle of another change") from None
            try:
                yield
            finally:
                lock.release()
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key], self._locks[key]

    def is_free(self, key: Hashable) -> bool:
        return key not in self._users

    def begin(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    async def finish(
        self, work: Coroutine[Any, Any, T], undo: Callable[[T], Awaitable[None]] | None = None
    ) -> T:
        """Cancelling the caller does not cut `work` short, but has `undo` follow it."""
        task = self.begin(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.shield(self.begin(_see_out(task, undo)))
            raise

    async def drain(self) -> None:
        while self._work:
            await asyncio.wait(self._work)


async def _see_out(task: asyncio.Task[T], undo: Callable[[T], Awaitable[None]] | None) -> None:
    await asyncio.wait([task])
    if not task.exception() and undo:
        await undo(task.result())
