"""Runs slow work once, however many callers are waiting for it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SingleFlight(Generic[T]):
    """Shares each result among its callers. A failure is forgotten, so the next caller retries."""

    def __init__(self, *, remember: bool = True) -> None:
        """Without `remember`, a result goes only to the callers that arrive during the work."""
        self._remember = remember
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if (task := self._tasks.get(key)) is None:
            task = self._tasks[key] = asyncio.create_task(work())
            task.add_done_callback(lambda done: self._ended(key, done))
        return await asyncio.shield(task)

    def forget(self, key: Hashable) -> None:
        self._tasks.pop(key, None)

    def _ended(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if task.cancelled() or task.exception() or not self._remember:
            self.forget(key)
