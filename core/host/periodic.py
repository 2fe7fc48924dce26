"""Work that the server repeats in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from core.model.errors import Unavailable

log = logging.getLogger(__name__)

Chore = tuple[Callable[[], Awaitable[object]], float]  # And the seconds between its runs.


async def repeat(chore: Callable[[], Awaitable[object]], interval: float) -> None:
    while True:
        try:
            await chore()
        except Unavailable:  # Which has been logged once.
            await asyncio.sleep(0.5)
        except Exception:
            log.exception("Housekeeping failed, and will be tried again.")
            await asyncio.sleep(5)
        await asyncio.sleep(interval)
