"""Waiting on conditions, with limits that only a broken server reaches."""

import asyncio
import math
import time

from e2b import SandboxState

from conformance.awaitable import settled

PATIENCE = 180
"""Seconds allowed for any one step."""

LIFETIME = 900
"""Seconds of life for a sandbox or process that has to outlast its test."""


async def until(condition, what):
    """Poll `condition`, which may return an awaitable, until it is true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := await settled(condition())):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        await asyncio.sleep(0.1)
    return result


def time_for_a_few_calls(sandbox):
    """Seconds for a deadline that has to pass, but not before a slow server has answered."""
    began = time.monotonic()
    sandbox.commands.run("true")
    return 3 + math.ceil(20 * (time.monotonic() - began))


def is_alive(sandbox, pid):
    """Ask the guest itself, not the server's table of processes."""
    return sandbox.commands.run(f"test -e /proc/{pid} && echo yes || true").stdout == "yes\n"


def is_paused(sandbox):
    """Ask the control plane, which wakes nothing."""
    return sandbox.get_info().state == SandboxState.PAUSED


async def time_out(sandbox, seconds=0):
    """Let a sandbox that pauses on timeout reach its deadline."""
    sandbox.set_timeout(seconds)
    await until(lambda: is_paused(sandbox), "the sandbox to pause at its deadline")
