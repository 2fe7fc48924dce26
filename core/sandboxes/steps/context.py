"""The parts that every change works on, and the few steps that several changes share."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from typing import Any

from core.model.clock import Clock
from core.model.errors import HostError, Unavailable
from core.model.sandbox import Pause, Sandbox
from core.model.settings import Settings
from core.model.states import State, Trigger
from core.sandboxes.index import Index
from core.sandboxes.journal import Journal
from core.sandboxes.locks import Locks
from core.sandboxes.node import Node
from core.sandboxes.ownership import Ownership
from core.sandboxes.stored import StoredBytes

log = logging.getLogger(__name__)

_SOON_MS = 2000


@dataclasses.dataclass(eq=False)
class Context:
    settings: Settings
    clock: Clock
    ownership: Ownership
    index: Index
    node: Node
    journal: Journal
    stored_bytes: StoredBytes
    # The variables that tell a sandbox's programs where they are. The API in front names them.
    announce: Callable[[Sandbox], Mapping[str, str]]

    def __post_init__(self) -> None:
        self.records, self.checkpoints = self.ownership.records, self.ownership.checkpoints
        self.locks = Locks()

    def environment(self, sandbox: Sandbox) -> dict[str, str]:
        return {**sandbox.defaults.env, **self.announce(sandbox), **sandbox.env}

    async def record(
        self, sandbox: Sandbox, trigger: Trigger | None = None, **changes: Any
    ) -> Sandbox:
        try:
            changed = await self.records.change(sandbox, trigger, **changes)
        except Unavailable:  # Whatever clears up after this will probably fail too.
            self.index.revisit(sandbox.id, _SOON_MS)
            raise
        self.note(changed)
        return changed

    async def record_running(
        self, sandbox: Sandbox, trigger: Trigger, timeout: int | None
    ) -> Sandbox:
        """With no timeout, the sandbox keeps its deadline."""
        now = self.clock.now()
        times = {} if timeout is None else {"started_at": now, "ends_at": now + timeout * 1000}
        return await self.record(sandbox, trigger, pause=None, expires_at=None, **times)

    async def record_pause(self, sandbox: Sandbox, trigger: Trigger, pause: Pause) -> Sandbox:
        times = sandbox.pause_times(self.clock.now(), unasked=trigger is Trigger.LOSE_MACHINE)
        return await self.record(sandbox, trigger, pause=pause, **times)

    def note(self, sandbox: Sandbox) -> None:
        """Brings the index up to date, and has the reconciler return to what is unfinished."""
        self.index.note(sandbox)
        self.node.meter.note(sandbox)
        is_to_be_dropped = sandbox.state.is_at_rest and not self.ownership.keeps_those_at_rest
        if is_to_be_dropped or self.has_files_to_send(sandbox):
            self.index.revisit(sandbox.id)

    def has_files_to_send(self, sandbox: Sandbox) -> bool:
        is_stored = sandbox.pause is not None and sandbox.pause.is_stored
        return self.ownership.sends_paused_files and sandbox.state is State.PAUSED and not is_stored

    async def fetch_attachments(self, sandbox: Sandbox) -> None:
        for attachment in self.node.attachments:
            await attachment.fetch(sandbox)

    async def flush_attachments(self, frozen: Sandbox) -> None:
        for attachment in self.node.attachments:
            await attachment.flush(frozen.id)

    async def save(self, frozen: Sandbox, *, memory: bool) -> Sandbox:
        """Makes the sandbox's checkpoint, and returns the sandbox with the key that it went to."""
        await self.flush_attachments(frozen)
        path = self.checkpoints.path(frozen.checkpoint)
        await self.node.slot(frozen.id).save(path, memory=memory)
        return await self.send(frozen)

    async def send(self, sandbox: Sandbox) -> Sandbox:
        key = await self.checkpoints.send(sandbox.checkpoint, sandbox.team_id)
        return dataclasses.replace(sandbox, stored=key)

    async def release(self, sandbox_id: str) -> None:
        """Frees what a sandbox at rest does not need."""
        await self.node.release(sandbox_id)
        await self.ownership.release(sandbox_id)

    async def try_to_release(self, sandbox: Sandbox) -> None:
        """The sandbox is at rest whether or not this works, so a failure is left for later."""
        try:
            await self.release(sandbox.id)
        except (HostError, Unavailable, OSError) as error:
            log.error("Sandbox %s needs another try: %r", sandbox.id, error)
            self.index.revisit(sandbox.id)
