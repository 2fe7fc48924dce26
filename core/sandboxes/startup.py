"""What follows a boot: the enabled services, then the start command, then the ready command."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Protocol

from core.guest.client import Guest
from core.guest.model import Command, Ended, Output, ProcessEvent
from core.model.errors import NotReady, SpaceError
from core.model.template import Startup

_QUOTED = 1000
_SYSTEM_PATH = {"PATH": "/usr/bin:/bin"}


class Log(Protocol):
    """A build's. The lines have E2B's words, which programs that follow a build look for."""

    def say(self, message: str) -> None: ...

    def show(self, output: Output, prefix: str) -> None: ...


async def start_services(guest: Guest, timeout: float) -> None:
    """Boots systemd if a unit is enabled. A unit that fails or hangs is the user's to look into."""
    waiting = ["systemctl", "is-system-running", "--wait"]
    command = Command(waiting, _SYSTEM_PATH, "/", "root", lifetime=timeout)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            if await guest.has_enabled_units():
                async with contextlib.aclosing(guest.start(command)) as events:
                    async for _ in events:
                        pass


async def start_up(
    guest: Guest,
    startup: Startup,
    env: Mapping[str, str],
    timeout: float,
    log: Log | None = None,
) -> None:
    """`env` is the sandbox's own. Only a build passes `log`, and waits out a mere sleep."""
    added = {name: value for name, value in startup.env.items() if name not in env}
    said = bytearray()
    say: Callable[[str], None] = log.say if log else lambda _: None

    def run(script: str) -> AsyncGenerator[ProcessEvent, None]:
        return guest.start(
            Command(["/bin/bash", "-l", "-c", script], added, startup.cwd or "~", startup.user)
        )

    async def follow(name: str, events: AsyncGenerator[ProcessEvent, None]) -> int:
        async with contextlib.aclosing(events):
            async for event in events:
                if isinstance(event, Ended):
                    return event.status
                if isinstance(event, Output):
                    said[:] = (said + event.data)[-_QUOTED:]
                    if log:
                        log.show(event, f"[{name}] [{event.stream}]: ")
        return 0

    async def watch(events: AsyncGenerator[ProcessEvent, None]) -> None:
        if status := await follow("start", events):
            raise NotReady(f"the start command exited with status {status}{_quote(said)}")

    async def poll(script: str) -> None:
        pause = 0.02
        while await follow("ready", run(script)):
            await asyncio.sleep(pause)
            pause = min(pause * 1.25, 2)

    try:
        async with asyncio.timeout(timeout), asyncio.TaskGroup() as tasks:
            watching = None
            if startup.start:
                say("Running start command")
                await anext(started := run(startup.start))
                watching = tasks.create_task(watch(started))
            say(f"Waiting for template to be ready: {startup.ready}")
            if startup.sleep is None:
                await poll(startup.ready)
            elif log:
                await asyncio.sleep(startup.sleep)  # Here, since not every image has `sleep`.
            if watching:
                await asyncio.sleep(0)  # It must have begun, to close its stream.
                watching.cancel()
    except TimeoutError:
        raise NotReady(f"the ready command did not pass in {timeout} s{_quote(said)}") from None
    except ExceptionGroup as group:
        cause = group.exceptions[0]
        raise (cause if isinstance(cause, SpaceError) else group) from None
    say("Template is ready")


def _quote(said: bytearray) -> str:
    text = said.decode(errors="replace").strip()
    return f". The last output was: {text!r}" if text else ""
