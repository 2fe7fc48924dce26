"""The changes that nobody asks for: recovery, deadlines, deaths and memory pressure."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Collection, Iterator

from core.host.periodic import Chore, repeat
from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import Elsewhere, HostFull, SpaceError, Unavailable
from core.model.sandbox import Sandbox
from core.model.states import State
from core.sandboxes.locks import Locks
from core.sandboxes.pool import Pool
from core.sandboxes.roster import RETRY_MS
from core.sandboxes.transitions import Transitions, suspended

log = logging.getLogger(__name__)


_TICK = 0.25
_SETTLING = 10


class Reconciler:
    def __init__(self, transitions: Transitions, locks: Locks, pool: Pool) -> None:
        self._pool = pool
        self._do = transitions
        self._node = transitions.node
        self._roster = transitions.roster
        self._locks = locks
        self._chores: list[asyncio.Task[None]] = []
        self._pending: set[tuple[str, bool]] = set()
        self._suspending = asyncio.Semaphore(1 + (os.cpu_count() or 1))
        self._failed_to_suspend: dict[str, int] = {}
        self._node.on_death = self._attend_to_death

    async def recover(self, others: Collection[CheckpointId]) -> None:
        """Makes the host agree with the records, whatever the last server was in the middle of."""
        recorded, left = await self._do.records.own(), await self._do.records.left_here()
        live = {s.id: s for s in recorded if s.state.has_machine} | {s.id: s for s in left}
        saved = {suspended(s) for s in recorded if s.state is State.SUSPENDED}
        await self._node.open(live, {*saved, *others})
        unsettled = []
        for sandbox in (*recorded, *left):
            self._do.note(sandbox)
            if self._node.is_alive(sandbox.id):  # A guest that is slow must not delay the start.
                self._locks.begin(self.attend(sandbox.id, adopting=True))
            elif sandbox.id in live or sandbox.state is not State.SUSPENDED:
                unsettled.append(self._locks.begin(self.attend(sandbox.id)))
        if unsettled:  # Nor must a cluster's bucket, to which a dead machine's disk goes.
            await asyncio.wait(unsettled, timeout=_SETTLING if self._do.records.node_id else None)

    def start(self, *more: Chore) -> None:
        chores: list[Chore] = [
            (self._attend_to_the_due, _TICK),
            (self._node.tend, _TICK),
            (self._pool.plan, 1),
            (self._relieve_pressure, 1),
            (self._thaw_again, 15),
            (self._do.metrics.tick, 1),
            (self._do.journal.flush, 1),
            (self._do.journal.prune, 600),
            (self._do.events.number, 5),
            (self._node.collect, 600),
        ]
        self._chores = [asyncio.create_task(repeat(*chore)) for chore in (*chores, *more)]

    async def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)

    async def make_room(self) -> None:
        """Raises `HostFull`, unless emptying the pool or suspending frozen sandboxes helps."""
        while True:
            try:
                return await self._node.check_room()
            except HostFull:
                # The pool holds no place under the limit on sandboxes, only memory and disk.
                helped = self._node.vacancies() > 0 and await self._pool.empty()
                if not (helped or await self._suspend_the_oldest()):
                    raise

    def attend_to_all(self) -> None:
        for sandbox_id in self._roster.noted:
            self._attend_soon(sandbox_id)

    async def _relieve_pressure(self) -> None:
        while self._roster.suspendable:
            is_short = await asyncio.to_thread(self._node.admission.is_short_of_memory)
            if not (is_short and (await self._pool.empty() or await self._suspend_the_oldest())):
                return

    async def _suspend_the_oldest(self) -> bool:
        frozen, now = self._roster.suspendable, clock.now()
        self._failed_to_suspend = {s: t for s, t in self._failed_to_suspend.items() if t > now}
        # Never one whose turn is taken: the holder may be waiting for ours.
        idle = [s for s in frozen if self._locks.is_free(s) and s not in self._failed_to_suspend]
        if not idle:
            return False
        oldest = min(idle, key=frozen.__getitem__)
        await self._locks.finish(self.attend(oldest, pressed=True))
        if oldest in frozen:
            self._failed_to_suspend[oldest] = clock.now() + RETRY_MS
        return True

    async def _attend_to_the_due(self) -> None:
        now = clock.now()
        for sandbox_id in [s for s, due in self._roster.due.items() if due <= now]:
            self._attend_soon(sandbox_id, to_suspend=sandbox_id in self._roster.suspendable)

    async def _thaw_again(self) -> None:
        for sandbox_id in filter(self._locks.is_free, list(self._node.unthawed)):
            self._attend_soon(sandbox_id)

    def _attend_soon(self, sandbox_id: str, *, to_suspend: bool = False) -> None:
        async def attend() -> None:
            try:  # A suspend queues outside the sandbox's turn, so that a resume can overtake it.
                async with self._suspending if to_suspend else contextlib.nullcontext():
                    await self.attend(sandbox_id)
            finally:
                self._pending.remove(key)

        if (key := (sandbox_id, to_suspend)) not in self._pending:
            self._pending.add(key)
            self._locks.begin(attend())

    def _attend_to_death(self, sandbox_id: str) -> None:
        self._locks.begin(self.attend(sandbox_id))

    async def attend(
        self,
        sandbox_id: str,
        *,
        adopting: bool = False,
        pressed: bool = False,
        leaving: bool = False,
    ) -> None:
        """Does whatever is due. A failure is logged, and tried again later."""
        async with self._locks.of(sandbox_id):
            with self._retried(sandbox_id):
                sandbox = None
                with contextlib.suppress(Elsewhere):
                    sandbox = await self._do.current(sandbox_id)
                if sandbox is None:
                    if sandbox_id in self._roster:  # Unlike a build's machine, or the pool's.
                        await self._do.put_down(sandbox_id)
                    self._roster.forget(sandbox_id)
                    return
                self._do.note(sandbox)
                if sandbox.state is State.STARTING:  # Its turn would be taken, had it a creator.
                    await self._do.delete(sandbox, "The server stopped while it was starting.")
                elif sandbox.state is State.DELETED:
                    await self._do.clear_away(sandbox)
                elif sandbox.state is State.MOVING:
                    await self._attend_moving(sandbox)
                elif sandbox.state is not State.RUNNING:
                    await self._attend_paused(sandbox, adopting, pressed, leaving)
                elif leaving and sandbox.ends_at > clock.now():
                    await self._do.depart(sandbox)
                else:
                    await self._attend_running(sandbox)

    async def _attend_moving(self, sandbox: Sandbox) -> None:
        assert sandbox.pause
        try:
            if sandbox.ends_at > clock.now():
                await self.make_room()
                await self._do.arrive(sandbox)
            elif sandbox.lifecycle.on_timeout == "kill":
                await self._do.delete(sandbox, "It reached its deadline.")
            else:
                await self._do.record_pause(sandbox, State.SUSPENDED, sandbox.pause)
        except (HostFull, Elsewhere):
            await self._do.put_down(sandbox.id)

    async def _attend_running(self, sandbox: Sandbox) -> None:
        is_due = sandbox.ends_at <= clock.now()
        if is_due and sandbox.lifecycle.on_timeout == "kill":
            await self._do.delete(sandbox, "It reached its deadline.")
            return
        if not self._node.is_thawed(sandbox.id):
            await self._node.thaw(sandbox.id)
        if not is_due:
            return
        self._do.journal.say(sandbox, "It reached its deadline.")
        try:
            await self._do.pause(sandbox, memory=sandbox.lifecycle.keep_memory, strict=False)
        except SpaceError as error:
            self._do.journal.say(sandbox, f"It cannot be saved: {error}", logging.WARNING)
            await self._do.pause(sandbox, memory=True, strict=False, may_save=False)

    async def _attend_paused(
        self, sandbox: Sandbox, adopting: bool, pressed: bool, leaving: bool
    ) -> None:
        now = clock.now()
        if sandbox.expires_at is not None and sandbox.expires_at <= now:
            await self._do.delete(sandbox, "It stayed paused for longer than its retention.")
            return
        if sandbox.state is State.SUSPENDED:
            await self._do.put_down(sandbox.id)  # Should that have failed before.
        elif leaving:
            await self._do.suspend(sandbox, memory=self._node.runtime.saves_memory)
            return
        elif adopting:
            await self._node.halt(sandbox.id)
        sandbox = await self._do.finish_pause(sandbox)
        suspend_at = self._roster.suspend_at(sandbox)
        if suspend_at is not None and (pressed or suspend_at <= now):
            try:
                await self._do.suspend(sandbox)
            except SpaceError as error:
                message = f"It stays frozen in memory, since it cannot be suspended: {error}"
                self._do.journal.say(sandbox, message, logging.WARNING)
                self._roster.due[sandbox.id] = clock.now() + RETRY_MS

    @contextlib.contextmanager
    def _retried(self, sandbox_id: str) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self._roster.due[sandbox_id] = clock.now() + RETRY_MS // 6
        except Exception as error:
            self._roster.due[sandbox_id] = clock.now() + RETRY_MS
            trace = not isinstance(error, SpaceError)
            log.error("Sandbox %s needs another try: %r", sandbox_id, error, exc_info=trace)
