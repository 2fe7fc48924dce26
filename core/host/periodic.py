"""Work that the server repeats in the background."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from core.model.errors import Unavailable

log = logging.getLogger(__name__)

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
