"""The server's own calls on a machine, which a guest may leave unanswered for ever."""

import asyncio
from collections.abc import Awaitable, Callable

from core.machines.machine import Machine
from core.machines.room.supervisor import no_room
from core.model.errors import Busy, DiskFull, SpaceError


async def proceed(machine: Machine, patience: float) -> SpaceError | None:
    """Lets a halted machine run, and waits for its agent."""
    if not machine.halted:
        return None
    await machine.proceed()
    greet = machine.agent.set_clock if machine.own_kernel else machine.agent.hello
    return await ask(machine, greet, patience)


async def ask(
    machine: Machine, call: Callable[[], Awaitable[None]], patience: float
) -> SpaceError | None:
    """Returns what went wrong."""
    try:
        async with asyncio.timeout(min(patience, 1) if machine.is_held else patience):
            await call()
    except DiskFull as error:
        return error
    except (TimeoutError, SpaceError):
        return no_room() if machine.is_held else Busy("the sandbox's agent does not answer")
    return None
