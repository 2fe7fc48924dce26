"""The steps of each change of state. Call them in the sandbox's turn, with its latest record.

One rule orders the steps: what a record relies on exists before it is written, and nothing is
removed until the record no longer relies on it. So whichever step a crash follows, the record is
still true, and the next server only has to make the host agree with it.
"""

import contextlib
import dataclasses
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import (
    Busy,
    Elsewhere,
    HostError,
    NotFound,
    SavedUnresponsive,
    SpaceError,
    Unavailable,
    Unrestorable,
)
from core.model.sandbox import Pause, Sandbox
from core.model.settings import Settings
from core.model.states import State
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal
from core.sandboxes.metrics import Metrics
from core.sandboxes.node import Node
from core.sandboxes.records import Records
from core.sandboxes.roster import Roster
from core.sandboxes.startup import start_up
from core.templates.model import Build, Template

log = logging.getLogger(__name__)

# For a sandbox that was to be killed at its deadline, and that a crash left paused instead.
SALVAGE_RETENTION = 7 * 86400
_SOON_MS = 2000


def suspended(sandbox: Sandbox) -> CheckpointId:
    return CheckpointId.of_suspended(sandbox.id, sandbox.generation)


@dataclasses.dataclass(eq=False)
class Transitions:
    settings: Settings
    records: Records
    roster: Roster
    node: Node
    journal: Journal
    events: Events
    metrics: Metrics
    # Variables that tell a sandbox's programs where they are. The API in front names them.
    announce: Callable[[Sandbox], Mapping[str, str]]

    async def record(self, sandbox: Sandbox, **changes: Any) -> Sandbox:
        try:
            changed = await self.records.change(sandbox, **changes)
        except Unavailable:  # So whatever clears up after this will probably fail too.
            self.roster.revisit(sandbox.id, _SOON_MS)
            raise
        self.note(changed)
        return changed

    def note(self, sandbox: Sandbox) -> None:
        self.roster.note(sandbox)
        is_foreign = self.records.node_id and sandbox.state.is_at_rest  # Not to be kept in mind.
        if is_foreign or self._awaits_storing(sandbox):
            self.roster.revisit(sandbox.id)

    def environment(self, sandbox: Sandbox) -> dict[str, str]:
        return {**sandbox.defaults.env, **self.announce(sandbox), **sandbox.env}

    async def current(self, sandbox_id: str) -> Sandbox | None:
        """The record, once it accounts for any death of the sandbox's machine."""
        sandbox = await self.records.get(sandbox_id)
        if sandbox and self.records.is_elsewhere(sandbox):
            raise Elsewhere("the sandbox is on another node")
        if sandbox and sandbox.state.has_machine and not self.node.is_alive(sandbox_id):
            return await self._salvage(sandbox)
        left_on = sandbox.pause.left_on if sandbox and sandbox.pause else None
        if sandbox and left_on and left_on == self.records.node_id:
            return await self._catch_up(sandbox)
        return sandbox

    async def start(
        self,
        sandbox: Sandbox,
        origin: Template | CheckpointId,
        *,
        memory: bool,
        is_copy: bool,
        timeout: int,
    ) -> Sandbox:
        if is_copy and isinstance(origin, CheckpointId):  # So it outlives this node from the start.
            sandbox = dataclasses.replace(
                sandbox, stored=await self.node.checkpoints.key_of(origin)
            )
        await self.records.add(sandbox)
        try:
            await self.node.start(sandbox, origin, self.environment(sandbox), memory=memory)
            await self.node.thaw(sandbox.id)
            if not memory:
                await self._start_up(sandbox, must_pass=not is_copy)
            return await self._record_running(sandbox, timeout)
        except BaseException:
            await self.delete(sandbox, "It failed to start.")
            raise

    async def pause(
        self, sandbox: Sandbox, *, memory: bool, strict: bool, may_save: bool = True
    ) -> Sandbox:
        """In a cluster, returns once its files are in the bucket. If this fails, it runs on."""
        no_grace = self.node.runtime.saves_memory and not self.settings.pause_grace
        at_once = not memory or (no_grace and may_save)
        stores_files = may_save and not at_once and self.records.node_id is not None
        if at_once:
            await self.node.check_room_to_save(sandbox.id, memory=memory)
        trouble = await self.node.freeze(sandbox.id, strict=strict or not memory, shut_out=True)
        try:
            saved = await self._save(sandbox, memory) if at_once else sandbox
            saved = await self._send_files(saved) if stores_files else saved
            state = State.SUSPENDED if at_once else State.PAUSED
            pause = Pause(memory, isinstance(trouble, Busy), stores_files)
            paused = await self.record_pause(saved, state, pause)
        except BaseException as error:
            await self.node.thaw(sandbox.id)
            await self.node.checkpoints.remove(suspended(sandbox))
            if type(error) is Unavailable:
                raise Unavailable(f"{error}, so the sandbox is not paused and runs on") from None
            raise
        self.journal.say(paused, self._describe_pause(at_once, memory))
        if trouble:
            message = f"Its latest writes may be in memory alone, since {trouble}."
            self.journal.say(paused, message, logging.WARNING)
        if at_once:
            await self._release(paused)
        return paused

    async def finish_pause(self, sandbox: Sandbox) -> Sandbox:
        """Sends the files of one that was frozen without them going to a cluster's bucket."""
        if not (sandbox.pause and self._awaits_storing(sandbox)):
            return sandbox
        pause = dataclasses.replace(sandbox.pause, is_stored=True)
        return await self.record(await self._send_files(sandbox), pause=pause)

    async def suspend(self, sandbox: Sandbox, *, memory: bool = True) -> Sandbox:
        """If this fails, the sandbox stays frozen."""
        assert sandbox.pause
        pause = sandbox.pause if memory else Pause(memory=False)
        if memory or not sandbox.pause.is_stored:
            await self.node.check_room_to_save(sandbox.id, memory=memory)
            sandbox = await self._save(sandbox, memory)
        sandbox = await self.record(sandbox, state=State.SUSPENDED, pause=pause)
        self.journal.say(sandbox, "Suspended to disk." if memory else "Its memory was dropped.")
        await self._release(sandbox)
        return sandbox

    async def depart(self, sandbox: Sandbox) -> None:
        """For another node to carry on with. If this fails, the sandbox runs on here."""
        memory = self.node.runtime.saves_memory
        await self.node.check_room_to_save(sandbox.id, memory=memory)
        try:
            await self.node.see_clients_out(sandbox.id)
            trouble = await self.node.freeze(sandbox.id, strict=False, shut_out=True)
            pause = Pause(memory, isinstance(trouble, Busy))
            await self.record(await self._save(sandbox, memory), state=State.MOVING, pause=pause)
        except BaseException:
            await self.node.thaw(sandbox.id)
            await self.node.checkpoints.remove(suspended(sandbox))
            raise
        carried = "memory and processes" if memory else "files alone"
        self.journal.say(sandbox, f"Moving to another node, with its {carried}.")
        await self._release(sandbox)

    async def arrive(self, moving: Sandbox) -> Sandbox:
        """One that cannot be restored is left paused, so that its team can decide."""
        assert moving.pause
        try:
            return await self.resume(moving, None, memory=moving.pause.memory)
        except Unrestorable:
            return await self.record_pause(moving, State.SUSPENDED, moving.pause)

    async def resume(self, sandbox: Sandbox, timeout: int | None, *, memory: bool) -> Sandbox:
        """`sandbox` may have a new size and lifecycle. If this fails, it stays as it is."""
        try:
            if sandbox.state is State.PAUSED:
                running = await self._unfreeze(sandbox, timeout)
            else:
                running = await self._restore(sandbox, timeout, memory)
        except Unavailable:
            raise
        except (Unrestorable, NotFound, Busy) as error:
            was_silent = memory and sandbox.pause is not None and sandbox.pause.unresponsive
            if isinstance(error, Busy) and not was_silent:  # The host may merely be slow.
                raise
            self.journal.say(sandbox, f"It cannot be restored: {error}", logging.ERROR)
            if not memory or isinstance(error, NotFound):
                raise Unrestorable(f"the sandbox cannot be restored: {error}") from None
            kind = SavedUnresponsive if was_silent else Unrestorable
            raise kind(
                f"the sandbox's memory cannot be restored: {error}. Its files are kept: "
                'resume with on_resume="reboot" (memory: false)'
            ) from None
        await self.node.thaw(sandbox.id)
        await self.node.checkpoints.remove(suspended(sandbox))
        self.journal.say(running, "Resumed." if memory else "Booted again from its disk.")
        return running

    async def replace(self, sandbox: Sandbox, snapshot: Build) -> Sandbox:
        """Leaves it suspended as the snapshot found it. If this fails, it stays as it is."""
        checkpoints, pause = self.node.checkpoints, Pause(snapshot.has_memory)
        successor = dataclasses.replace(
            sandbox, generation=sandbox.generation + 1, size=snapshot.size
        )
        await checkpoints.fetch(snapshot.checkpoint)
        try:
            await checkpoints.copy(snapshot.checkpoint, suspended(successor))
            saved = await self._send(successor)
            if sandbox.state is State.SUSPENDED:
                replaced = await self.record(saved, pause=pause)
            else:
                replaced = await self.record_pause(saved, State.SUSPENDED, pause)
        except BaseException:
            await checkpoints.remove(suspended(successor))
            raise
        await self._release(replaced)
        await checkpoints.remove(suspended(sandbox))
        return replaced

    @contextlib.asynccontextmanager
    async def captured(
        self, sandbox: Sandbox, place: CheckpointId, *, memory: bool
    ) -> AsyncIterator[None]:
        """Makes a checkpoint while the sandbox holds still, and removes it if the block fails."""
        await self.node.check_room_to_save(sandbox.id, memory=memory)
        await self.node.freeze(sandbox.id, strict=True, shut_out=False)
        try:
            try:
                await self.node.save(sandbox.id, place, memory=memory)
            finally:
                await self.node.thaw(sandbox.id)
            yield
        except BaseException:
            await self.node.checkpoints.remove(place)
            raise

    async def store(self, source: Sandbox, place: CheckpointId, *, memory: bool) -> None:
        """Sends what was `captured` to a cluster's bucket, where it also backs its source up."""
        if key := await self.node.checkpoints.send(place, memory=memory):
            await self.record(source, stored=key)

    async def delete(self, sandbox: Sandbox, why: str) -> None:
        sandbox = await self.record(sandbox, state=State.DELETED, request_key=None)
        self.journal.say(sandbox, why)
        await self.clear_away(sandbox)

    async def clear_away(self, sandbox: Sandbox) -> None:
        await self._remove(sandbox.id)
        await self.node.checkpoints.remove(suspended(sandbox))
        await self.records.forget(sandbox.id)
        self.roster.forget(sandbox.id)

    async def put_down(self, sandbox_id: str) -> None:
        """Frees what a sandbox at rest does not need. In a cluster that is all it had here."""
        if self.records.node_id:
            await self._remove(sandbox_id)
            await self.node.checkpoints.remove_generations(sandbox_id)
            await self.records.release(sandbox_id)
            self.roster.forget(sandbox_id)
        else:
            await self.node.stop(sandbox_id)

    async def record_pause(
        self, sandbox: Sandbox, state: State, pause: Pause, default_retention: int | None = None
    ) -> Sandbox:
        if sandbox.state is State.PAUSED:  # Its clock is already running.
            return await self.record(sandbox, state=state, pause=pause)
        now, retention = clock.now(), sandbox.lifecycle.retention or default_retention
        expires_at = now + retention * 1000 if retention else None
        return await self.record(
            sandbox, state=state, pause=pause, ends_at=now, expires_at=expires_at
        )

    async def _remove(self, sandbox_id: str) -> None:
        await self.node.stop(sandbox_id)
        self.metrics.forget(sandbox_id)
        if self.records.node_id:  # From now on, any node may be asked for its log.
            await self.journal.flush()

    async def _save(self, sandbox: Sandbox, memory: bool) -> Sandbox:
        await self.node.save(sandbox.id, suspended(sandbox), memory=memory)
        return await self._send(sandbox)

    async def _send(self, sandbox: Sandbox) -> Sandbox:
        return dataclasses.replace(
            sandbox, stored=await self.node.checkpoints.send(suspended(sandbox))
        )

    async def _send_files(self, frozen: Sandbox) -> Sandbox:
        """The checkpoint lasts only while the disk holds still, so it needs no room."""
        try:
            return await self._save(frozen, memory=False)
        finally:
            await self.node.checkpoints.remove(suspended(frozen))

    def _awaits_storing(self, sandbox: Sandbox) -> bool:
        is_stored = sandbox.pause is not None and sandbox.pause.is_stored
        return self.records.node_id is not None and sandbox.state is State.PAUSED and not is_stored

    async def _unfreeze(self, sandbox: Sandbox, timeout: int | None) -> Sandbox:
        try:
            await self.node.rouse(sandbox.id)
            return await self._record_running(sandbox, timeout)
        except BaseException:
            with contextlib.suppress(SpaceError, OSError):  # It may have died.
                await self.node.halt(sandbox.id)
            raise

    async def _restore(self, sandbox: Sandbox, timeout: int | None, memory: bool) -> Sandbox:
        await self.records.claim(sandbox)
        try:
            await self.node.checkpoints.fetch(suspended(sandbox), sandbox.stored)
            await self.records.claim(sandbox)  # Again: a download can outlast this node's lease.
            env = self.environment(sandbox)
            await self.node.start(sandbox, suspended(sandbox), env, memory=memory)
            if not memory:
                await self._start_up(sandbox, must_pass=False)
            # Restored processes are still frozen, so no crash can make them do a thing twice.
            return await self._record_running(sandbox, timeout)
        except BaseException:
            await self._release(sandbox)
            raise

    async def _salvage(self, sandbox: Sandbox) -> Sandbox | None:
        kills = sandbox.state is State.RUNNING and sandbox.lifecycle.on_timeout == "kill"
        if kills and sandbox.ends_at <= clock.now():
            await self.delete(sandbox, "It reached its deadline.")
            return None
        if await self.node.salvage(sandbox.id, suspended(sandbox)):
            sandbox, kept = await self._send(sandbox), "its files"
        elif sandbox.stored:
            kept = "the files that were last stored, since its disk is missing"
        else:
            await self.delete(sandbox, "Its machine stopped, and its disk is missing.")
            return None
        retention = SALVAGE_RETENTION if kills else None
        sandbox = await self.record_pause(sandbox, State.SUSPENDED, Pause(memory=False), retention)
        message = (
            "Its machine stopped: it died, or the host restarted. Its processes have ended. "
            f"It is paused with {kept}, and connecting boots it again."
        )
        self.journal.say(sandbox, message, logging.ERROR)
        await self._release(sandbox)
        return sandbox

    async def _catch_up(self, sandbox: Sandbox) -> Sandbox:
        """This node is back after it counted as lost, and may have the sandbox's latest files."""
        assert sandbox.pause
        as_before = dataclasses.replace(sandbox.pause, left_on=None)
        if await self.node.salvage(sandbox.id, suspended(sandbox)):
            sandbox = await self.record(await self._send(sandbox), pause=Pause(memory=False))
            self.journal.say(sandbox, "Its node is back, so it has its latest files again.")
        else:
            sandbox = await self.record(sandbox, pause=as_before)
        await self._release(sandbox)
        return sandbox

    async def _release(self, sandbox: Sandbox) -> None:
        """It is at rest whether or not this works."""
        try:
            await self.put_down(sandbox.id)
        except (HostError, Unavailable, OSError) as error:
            log.error("Sandbox %s needs another try: %r", sandbox.id, error)
            self.roster.revisit(sandbox.id)

    async def _record_running(self, sandbox: Sandbox, timeout: int | None) -> Sandbox:
        """With no timeout, it keeps its deadline."""
        now = clock.now()
        times = {} if timeout is None else {"started_at": now, "ends_at": now + timeout * 1000}
        return await self.record(sandbox, state=State.RUNNING, pause=None, expires_at=None, **times)

    async def _start_up(self, sandbox: Sandbox, *, must_pass: bool) -> None:
        """After a boot. Only a new sandbox may fail for it: in any other, the files matter more."""
        agent, patience = self.node.agent(sandbox.id), self.settings.start_timeout
        try:
            if startup := sandbox.defaults.startup:
                await start_up(agent, startup, sandbox.env, patience)
        except SpaceError as error:
            if must_pass:
                raise
            self.journal.say(sandbox, f"Its template did not start: {error}", logging.WARNING)

    def _describe_pause(self, at_once: bool, memory: bool) -> str:
        if not memory:
            return "Paused with its files alone."
        if not self.node.runtime.saves_memory:
            return "Paused. A container stays frozen in memory, which a restart of the host loses."
        return "Paused, and suspended to disk." if at_once else "Paused."
