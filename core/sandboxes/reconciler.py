"""The changes that nobody asks for: recovery, deadlines, deaths and memory pressure."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Collection, Iterator

from core.host.periodic import Job
from core.machines.slot import Phase
from core.model.checkpoint_id import CheckpointId
from core.model.errors import Elsewhere, HostFull, SpaceError, Unavailable
from core.model.sandbox import SALVAGE_RETENTION, Sandbox
from core.model.states import State, Trigger
from core.sandboxes.index import RETRY_MS
from core.sandboxes.pool import Pool
from core.sandboxes.steps import move, pause, salvage
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.delete import clear_away, delete

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, ctx: Context, pool: Pool) -> None:
        self._ctx, self._pool = ctx, pool
        self._node, self._index, self._locks = ctx.node, ctx.index, ctx.locks
        self._now = ctx.clock.now
        self._pending: set[tuple[str, bool]] = set()
        self._suspending = asyncio.Semaphore(1 + (os.cpu_count() or 1))
        self._failed_to_suspend: dict[str, int] = {}
        self._node.on_death = lambda sandbox_id: self._locks.begin(self.reconcile(sandbox_id))

    def jobs(self) -> list[Job]:
        return [(self._reconcile_due, 0.25), (self._relieve_pressure, 1), (self._thaw_again, 15)]

    async def restart_clocks(self) -> None:
        """Call before `recover` after a restore, since time in a backup is no owner's fault."""
        records, now = self._ctx.records, self._now()
        for sandbox in await records.own():
            if sandbox.state is State.RUNNING:  # Recovery pauses it, unless its deadline is past.
                await records.change(sandbox, ends_at=now + SALVAGE_RETENTION * 1000)
            elif sandbox.expires_at is not None:
                retention = sandbox.lifecycle.retention or SALVAGE_RETENTION
                await records.change(sandbox, expires_at=now + retention * 1000)

    async def recover(self, others: Collection[CheckpointId]) -> None:
        """Makes the host agree with the records, whatever the last server was in the middle of."""
        ownership = self._ctx.ownership
        recorded, left = await ownership.records.own(), await ownership.left_behind()
        outlines = (*(s for s in recorded if s.state.has_machine), *left)
        live = {s.id: await ownership.records.get(s.id) or s for s in outlines}
        saved = {s.checkpoint for s in recorded if s.state is State.SUSPENDED}
        await self._node.open(live, {*saved, *others})
        unsettled = []
        for sandbox in (*recorded, *left):
            self._ctx.note(live.get(sandbox.id, sandbox))
            if self._node.is_alive(sandbox.id):  # A guest that is slow must not delay the start.
                self._locks.begin(self.reconcile(sandbox.id, adopting=True))
            elif sandbox.id in live or sandbox.state is not State.SUSPENDED:
                unsettled.append(self._locks.begin(self.reconcile(sandbox.id)))
        if unsettled:
            await asyncio.wait(unsettled, timeout=ownership.recovery_timeout)

    async def make_room(self) -> None:
        """Raises `HostFull`, unless emptying the pool or suspending frozen sandboxes helps."""
        while True:
            try:
                return await self._node.check_room()
            except HostFull:
                # The pool takes memory and disk, but does not count against --max-sandboxes.
                helped = self._node.vacancies() > 0 and await self._pool.empty()
                if not (helped or await self._suspend_the_oldest()):
                    raise

    def reconcile_all(self) -> None:
        for sandbox_id in self._index.noted:
            self._reconcile_soon(sandbox_id)

    async def reconcile(
        self,
        sandbox_id: str,
        *,
        adopting: bool = False,
        pressed: bool = False,
        leaving: move.Requeue | None = None,
    ) -> None:
        """Does whatever is due for one sandbox. A failure is logged, and tried again later."""
        ctx = self._ctx
        async with self._locks.of(sandbox_id):
            with self._retried(sandbox_id):
                sandbox = None
                with contextlib.suppress(Elsewhere):
                    sandbox = await salvage.current(ctx, sandbox_id)
                if sandbox is None:
                    if sandbox_id in self._index:  # A build's slot, or the pool's, is not ours.
                        await ctx.release(sandbox_id)
                    self._index.forget(sandbox_id)
                    return
                ctx.note(sandbox)
                await self._node.attach_if_lacking(sandbox)
                if sandbox.state is State.STARTING:  # A live create would still hold its lock.
                    await delete(ctx, sandbox, "The server stopped while it was starting.")
                elif sandbox.state is State.DELETED:
                    await clear_away(ctx, sandbox)
                elif sandbox.state is State.MOVING:
                    await self._reconcile_moving(sandbox)
                elif sandbox.state is not State.RUNNING:
                    await self._reconcile_paused(sandbox, adopting, pressed, bool(leaving))
                elif leaving and sandbox.ends_at > self._now():
                    await move.depart(ctx, sandbox, leaving)
                else:
                    await self._reconcile_running(sandbox)

    async def _reconcile_moving(self, sandbox: Sandbox) -> None:
        assert sandbox.pause
        try:
            if sandbox.ends_at > self._now():
                await self.make_room()
                await move.arrive(self._ctx, sandbox)
            elif sandbox.lifecycle.on_timeout == "kill":
                await delete(self._ctx, sandbox, "It reached its deadline.", "timeout")
            else:
                await self._ctx.record_pause(sandbox, Trigger.SUSPEND, sandbox.pause)
        except (HostFull, Elsewhere):
            await self._ctx.release(sandbox.id)

    async def _reconcile_running(self, sandbox: Sandbox) -> None:
        ctx, is_due = self._ctx, sandbox.ends_at <= self._now()
        if is_due and sandbox.lifecycle.on_timeout == "kill":
            await delete(ctx, sandbox, "It reached its deadline.", "timeout")
            return
        await self._node.slot(sandbox.id).ensure_thawed()
        if not is_due:
            return
        ctx.journal.say(sandbox, "It reached its deadline.")
        try:
            await pause.pause(ctx, sandbox, memory=sandbox.lifecycle.keep_memory, strict=False)
        except SpaceError as error:
            ctx.journal.say(sandbox, f"It cannot be saved: {error}", logging.WARNING)
            await pause.pause(ctx, sandbox, memory=True, strict=False, may_save=False)

    async def _reconcile_paused(
        self, sandbox: Sandbox, adopting: bool, pressed: bool, leaving: bool
    ) -> None:
        ctx, now = self._ctx, self._now()
        if sandbox.expires_at is not None and sandbox.expires_at <= now:
            await delete(ctx, sandbox, "It stayed paused for longer than its retention.", "timeout")
            return
        if sandbox.state is State.SUSPENDED:
            await ctx.release(sandbox.id)  # In case that failed before.
        elif leaving:
            await pause.suspend(ctx, sandbox, memory=self._node.saves_memory)
            return
        elif adopting:
            await self._node.slot(sandbox.id).halt()
        sandbox = await pause.finish_pause(ctx, sandbox)
        suspend_at = self._index.suspend_at(sandbox)
        if suspend_at is not None and (pressed or suspend_at <= now):
            try:
                await pause.suspend(ctx, sandbox)
            except SpaceError as error:
                message = f"It stays frozen in memory, since it cannot be suspended: {error}"
                ctx.journal.say(sandbox, message, logging.WARNING)
                self._index.due[sandbox.id] = self._now() + RETRY_MS

    async def _relieve_pressure(self) -> None:
        while self._index.suspendable:
            is_short = await asyncio.to_thread(self._node.admission.is_short_of_memory)
            if not (is_short and (await self._pool.empty() or await self._suspend_the_oldest())):
                return

    async def _suspend_the_oldest(self) -> bool:
        frozen, now = self._index.suspendable, self._now()
        self._failed_to_suspend = {s: t for s, t in self._failed_to_suspend.items() if t > now}
        # A locked sandbox is left alone, since its holder may be waiting for a lock that we hold.
        idle = [s for s in frozen if self._locks.is_free(s) and s not in self._failed_to_suspend]
        if not idle:
            return False
        oldest = min(idle, key=frozen.__getitem__)
        await self._locks.finish(self.reconcile(oldest, pressed=True))
        if oldest in frozen:
            self._failed_to_suspend[oldest] = self._now() + RETRY_MS
        return True

    async def _reconcile_due(self) -> None:
        now = self._now()
        for sandbox_id in [s for s, due in self._index.due.items() if due <= now]:
            self._reconcile_soon(sandbox_id, to_suspend=sandbox_id in self._index.suspendable)

    async def _thaw_again(self) -> None:
        for slot in self._node.slots.values():
            is_unsettled = slot.phase in (Phase.THAWING, Phase.STALLED) or slot.lacks_attachments
            if is_unsettled and self._locks.is_free(slot.id):
                self._reconcile_soon(slot.id)

    def _reconcile_soon(self, sandbox_id: str, *, to_suspend: bool = False) -> None:
        async def reconcile() -> None:
            try:  # A suspend queues outside the sandbox's lock, so that a resume can overtake it.
                async with self._suspending if to_suspend else contextlib.nullcontext():
                    await self.reconcile(sandbox_id)
            finally:
                self._pending.remove(key)

        if (key := (sandbox_id, to_suspend)) not in self._pending:
            self._pending.add(key)
            self._locks.begin(reconcile())

    @contextlib.contextmanager
    def _retried(self, sandbox_id: str) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self._index.due[sandbox_id] = self._now() + RETRY_MS // 6
        except Exception as error:
            self._index.due[sandbox_id] = self._now() + RETRY_MS
            trace = not isinstance(error, SpaceError)
            log.error("Sandbox %s needs another try: %r", sandbox_id, error, exc_info=trace)
