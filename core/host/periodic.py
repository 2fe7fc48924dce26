"""Work that the server repeats in the background, shares between callers, or sees to its end."""

import asyncio
import concurrent.futures
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import Context
from typing import Generic, TypeVar

from core.host import scheduler
from core.model.errors import Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_BACKOFF, _MAX_BACKOFF = 0.1, 10.0

Job = tuple[Callable[[], Awaitable[object]], float]  # The work, and the seconds between its runs.


@contextlib.asynccontextmanager
async def running(*jobs: Job) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(repeat(*job)) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def repeat(work: Callable[[], Awaitable[object]], interval: float) -> None:
    while True:
        try:
            await work()
        except Unavailable:  # The outage has been logged where it was found.
            await asyncio.sleep(0.5)
        except Exception:
            log.exception("Housekeeping failed, and will be tried again.")
            await asyncio.sleep(5)
        await asyncio.sleep(interval)


async def keep_running(name: str, run: Callable[[], Awaitable[int]]) -> None:
    """Runs a process again whenever it ends. `run` returns its status."""
    backoff = _FIRST_BACKOFF
    while True:
        started = time.monotonic()
        try:
            log.warning("%s ended with status %d. Starting another.", name, await run())
        except Exception:
            log.exception("%s could not be run. Trying again.", name)
        has_lasted = time.monotonic() - started > 60
        backoff = _FIRST_BACKOFF if has_lasted else min(backoff * 2, _MAX_BACKOFF)
        await asyncio.sleep(backoff)


def in_bulk(work: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[object]]:
    """Makes a job take turns with the teams. Any other job goes ahead of them."""

    async def taking_turns() -> None:
        scheduler.act_for(scheduler.HOUSEKEEPING)
        await work()

    return taking_turns


async def to_its_end(work: Awaitable[T]) -> T:
    """Cancelling the caller takes effect only once `work` is over."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        _ = task.cancelled() or task.exception()  # Or asyncio would log that nobody had looked.


async def in_own_thread(work: Callable[[], T]) -> T:
    """For work that changes its thread's namespaces, which must then end with the thread."""
    thread = concurrent.futures.ThreadPoolExecutor(1, "apart")
    running = thread.submit(work)
    thread.shutdown(wait=False)
    return await to_its_end(asyncio.wrap_future(running))


class Coalesced(Generic[T]):
    """Gives each caller the result of a run that began after its call. Many callers share one."""

    def __init__(self, work: Callable[[], Awaitable[T]], least_interval: float = 0) -> None:
        self._work, self._least_interval = work, least_interval
        self._next: asyncio.Task[T] | None = None
        self._running = asyncio.Lock()
        self._began = -least_interval

    async def __call__(self) -> T:
        if self._next is None:
            self._next = asyncio.create_task(self._run(), context=Context())  # It has no team.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._next)

    async def _run(self) -> T:
        async with self._running:
            if (wait := self._began + self._least_interval - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next, self._began = None, time.monotonic()
            return await self._work()
