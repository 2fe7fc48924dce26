"""Telling a team and the operator that the kernel has killed a sandbox's process for its memory."""

import logging

from core.host import telemetry
from core.model.sandbox import Sandbox
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal, Kind


async def report(journal: Journal, events: Events, sandbox: Sandbox, count: int) -> None:
    telemetry.count_oom_kills(count)
    victims = "a process" if count == 1 else f"{count} processes"
    message = (
        f"Out of memory: the kernel killed {victims}. "
        f"The sandbox has {sandbox.size.memory_mb} MiB, so give it more with memory_mb."
    )
    columns = {"kind": Kind.OUT_OF_MEMORY, "amount": count}
    journal.note(sandbox.team_id, sandbox.id, message, logging.WARNING, **columns)
    await events.add(sandbox, "out_of_memory")
