"""Whether this process may act on a sandbox, and where the sandbox's checkpoints go.

This is the answer on a single machine: it always may, and they stay in its store. A node of a
cluster has `cluster.ownership.LeasedOwnership` instead. The rest of the lifecycle asks one or the
other, and never whether there is a cluster.
"""

import asyncio

from core.machines.checkpoints.store import CheckpointStore
from core.model.sandbox import Sandbox
from core.sandboxes.records import Records, Stored


class Ownership:
    waits_for_room = True  # Whether a resume on a full host waits there, for lack of another.
    sends_paused_files = False  # Whether a frozen sandbox's files must also leave this host.
    keeps_those_at_rest = True  # Whether a sandbox with no machine stays this process's concern.
    recovery_timeout: float | None = None  # How long the server's start waits for recovery.

    def __init__(self, records: Records, checkpoints: CheckpointStore) -> None:
        self.records, self.checkpoints = records, checkpoints

    def check(self, sandbox: Sandbox) -> None:
        """Raises `Elsewhere` if another process has the sandbox."""

    async def claim(self, at_rest: Sandbox) -> None:
        """Keeps other processes off the sandbox, until its record changes or it is released."""

    async def release(self, sandbox_id: str) -> None:
        """The sandbox is at rest, and its slot has been released."""

    async def publish_log(self) -> None:
        """Makes the log of a sandbox that leaves this host readable from any other."""

    async def stored(self, team_id: str | None) -> list[Stored]:
        """The size of each checkpoint that the team keeps, or that any team does."""
        kept = await self.records.checkpoints(team_id)
        return await asyncio.to_thread(
            lambda: [Stored(*owners, self.checkpoints.size_of(each)) for each, owners in kept]
        )

    async def left_behind(self) -> list[Sandbox]:
        """Sandboxes that were taken from this process, but whose latest disks it may still have."""
        return []

    def was_left_behind(self, sandbox: Sandbox) -> bool:
        return False
