"""Telling a team and the operator that the kernel has killed a sandbox's process for its memory."""

import logging

from core.host import telemetry
from core.model.sandbox import Sandbox
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal


async def report(journal: Journal, events: Events, sandbox: Sandbox, count: int) -> None:
    telemetry.count_oom_kills(count)
    victims = "a process" if count == 1 else f"{count} processes"
    message = (
        f"Out of memory: the kernel killed {victims}. "
        f"The sandbox has {sandbox.size.memory_mb} MiB, so give it more with memory_mb."
    )
    journal.note(sandbox.team_id, sandbox.id, message, logging.WARNING)
    await events.add(sandbox, "out_of_memory")
