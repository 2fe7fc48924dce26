"""What a team can do with a sandbox that exists: find, pause, resume, change and kill it."""

import asyncio
import collections
import dataclasses
import functools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

from core.machines.checkpoints.single_flight import SingleFlight
from core.model.errors import Conflict, HostFull, InvalidRequest, NotFound, SandboxGone
from core.model.sandbox import Sandbox
from core.model.states import State
from core.sandboxes.drafts import Drafts
from core.sandboxes.history import Details
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.records import Found
from core.sandboxes.requests import Query, Resume
from core.sandboxes.steps import delete, move, pause, resume, salvage
from core.sandboxes.steps.context import Context

T = TypeVar("T")

SHORTEST_WAKE = 300  # The least that a sandbox runs for when traffic has woken it.


class Engine:
    def __init__(self, ctx: Context, drafts: Drafts, pool: Pool, reconciler: Reconciler) -> None:
        self._ctx, self._drafts, self._pool, self._reconciler = ctx, drafts, pool, reconciler
        # A pause or a resume that is sent again while it is under way shares the first's result.
        self._pauses = SingleFlight[None](remember=False)
        self._resumes = SingleFlight[tuple[Sandbox, bool]](remember=False)

    async def get(self, team_id: str, sandbox_id: str) -> Sandbox:
        return _visible(await self._ctx.records.get(sandbox_id), team_id, sandbox_id)

    async def search(self, team_id: str, query: Query) -> list[Found]:
        return await self._ctx.records.search(team_id, query)

    async def count(self, team_id: str, query: Query) -> collections.Counter[State]:
        """How many sandboxes a search finds on all its pages, by the state that clients see."""
        return await self._ctx.records.count(team_id, query)

    def load(
        self, found: Sequence[Found], query: Query, *, with_variables: bool = False
    ) -> AsyncGenerator[list[Sandbox], None]:
        """Yields a search's sandboxes in small batches, less those that have left its states."""
        return self._ctx.records.load(found, query.states, with_variables=with_variables)

    async def set_timeout(self, team_id: str, sandbox_id: str, timeout: int) -> Sandbox:
        """Moves the deadline to `timeout` seconds from now, even if that is sooner."""
        self._drafts.check_timeout(timeout, least=0)

        async def change(sandbox: Sandbox) -> Sandbox:
            ends_at = self._ctx.clock.now() + timeout * 1000
            return await self._ctx.record(require_running(sandbox, NotFound), ends_at=ends_at)

        moved = await self.locked(team_id, sandbox_id, change)
        if timeout == 0:
            await self._ctx.locks.finish(self._reconciler.reconcile(sandbox_id))
        return moved

    async def keep_alive(self, team_id: str, sandbox_id: str, timeout: int) -> None:
        """Makes a running sandbox last at least `timeout` more seconds."""
        self._drafts.check_timeout(timeout, least=0)
        await self.locked(
            team_id, sandbox_id, lambda s: self._extend(require_running(s, NotFound), timeout)
        )

    async def connect(self, team_id: str, sandbox_id: str, how: Resume) -> tuple[Sandbox, bool]:
        """Resumes the sandbox, or else keeps it alive. Also returns whether it was resumed."""
        self._drafts.check_timeout(how.timeout, least=0)

        async def connect(sandbox: Sandbox) -> tuple[Sandbox, bool]:
            if sandbox.state is not State.RUNNING:
                return await self._resume(sandbox, how), True
            if how.only_if_paused:
                raise Conflict("the sandbox is already running")
            await self._ctx.node.slot(sandbox.id).ensure_thawed()
            return await self._extend(sandbox, how.timeout), False

        work = functools.partial(self._once_there_is_room, team_id, sandbox_id, connect)
        if how.only_if_paused:
            return await self._resumes.get((team_id, sandbox_id, how), work)
        return await work()

    async def wake(self, sandbox_id: str) -> None:
        """Resumes a sandbox for its traffic. Of many requests, the first to lock it does so."""

        async def wake(sandbox: Sandbox) -> None:
            if sandbox.wakes_on_traffic:
                timeout = max(sandbox.lifecycle.timeout, SHORTEST_WAKE)
                await self._resume(sandbox, Resume(min(timeout, self._ctx.settings.max_lifetime)))
            elif sandbox.state is State.RUNNING:
                await self._ctx.node.slot(sandbox.id).ensure_thawed()
            else:
                raise SandboxGone

        try:
            await self._once_there_is_room(None, sandbox_id, wake)
        except NotFound:
            raise SandboxGone from None

    async def pause(self, team_id: str, sandbox_id: str, *, memory: bool, strict: bool) -> None:
        """With `strict`, a sandbox whose agent does not answer is left running."""

        async def change(sandbox: Sandbox) -> None:
            # Clients take "already paused" for success, so that answer must promise as much.
            running = require_running(await pause.finish_pause(self._ctx, sandbox), Conflict)
            await pause.pause(self._ctx, running, memory=memory, strict=strict)

        work = functools.partial(self.locked, team_id, sandbox_id, change)
        await self._pauses.get((team_id, sandbox_id, memory, strict), work)

    async def suspend(self, team_id: str, sandbox_id: str, *, memory: bool | None) -> Sandbox:
        """If `memory` is None, it is kept where the runtime can keep it."""
        can_keep = self._ctx.node.saves_memory
        if memory and not can_keep:
            raise InvalidRequest(
                "a container's memory cannot go to disk: pause it, or suspend its files alone"
            )
        keep = can_keep if memory is None else memory

        async def change(sandbox: Sandbox) -> Sandbox:
            if sandbox.state is State.RUNNING:
                sandbox = await pause.pause(self._ctx, sandbox, memory=keep, strict=False)
            if sandbox.state is State.PAUSED:
                sandbox = await pause.suspend(self._ctx, sandbox, memory=keep)
            return sandbox

        return await self.locked(team_id, sandbox_id, change)

    async def set_retention(self, team_id: str, sandbox_id: str, seconds: int | None) -> None:
        """If the sandbox is paused, its retention starts again."""

        async def change(sandbox: Sandbox) -> None:
            lifecycle = dataclasses.replace(sandbox.lifecycle, retention=seconds)
            ends = self._ctx.clock.now() + seconds * 1000 if seconds and sandbox.pause else None
            await self._ctx.record(sandbox, lifecycle=lifecycle, expires_at=ends)

        await self.locked(team_id, sandbox_id, change)

    async def set_attachment(self, team_id: str, sandbox_id: str, name: str, wanted: Any) -> None:
        """Replaces all that one attachment of a running sandbox was asked for."""
        (attachment,) = (each for each in self._ctx.node.attachments if each.name == name)
        kept = {name: await attachment.reserve(team_id, wanted, None)}
        details = Details(attachments={name: attachment.summary(kept[name])})

        async def change(sandbox: Sandbox) -> None:
            attachments = {**require_running(sandbox, Conflict).attachments, **kept}
            changed = await self._ctx.record(sandbox, details=details, attachments=attachments)
            await attachment.update(changed)

        await self.locked(team_id, sandbox_id, change)

    async def kill(self, team_id: str, sandbox_id: str) -> None:
        """Returns once the sandbox's resources are free."""

        async def kill() -> None:
            async with self._ctx.locks.of(sandbox_id):
                sandbox = await self.get(team_id, sandbox_id)
                await delete.delete(self._ctx, sandbox, "Killed.", "request")

        await self._ctx.locks.finish(kill())

    async def locked(
        self,
        team_id: str | None,
        sandbox_id: str,
        change: Callable[[Sandbox], Awaitable[T]],
        timeout: float | None = None,
    ) -> T:
        """Runs `change` to its end, on the latest record, once earlier changes are over."""
        ctx = self._ctx

        async def run() -> T:
            async with ctx.locks.of(sandbox_id, timeout or ctx.settings.busy_timeout):
                sandbox = _visible(await salvage.current(ctx, sandbox_id), team_id, sandbox_id)
                if sandbox.state is State.MOVING:
                    await self._reconciler.make_room()
                    sandbox = await move.arrive(ctx, sandbox)
                return await change(sandbox)

        return await ctx.locks.finish(run())

    async def _resume(self, sandbox: Sandbox, how: Resume) -> Sandbox:
        memory = how.memory and sandbox.pause is not None and sandbox.pause.memory
        size = self._drafts.resized(sandbox.size, how.cpus, how.memory_mb)
        if memory and size != sandbox.size:
            raise InvalidRequest('a new size needs a reboot: resume with on_resume="reboot"')
        lifecycle = sandbox.lifecycle.pausing(how.auto_pause)
        await self._ctx.records.check_quota_to_resume(dataclasses.replace(sandbox, size=size))
        if sandbox.state is State.SUSPENDED:
            await self._reconciler.make_room()
        elif not memory:
            sandbox = await pause.suspend(self._ctx, sandbox, memory=False)
        wanted = dataclasses.replace(sandbox, size=size, lifecycle=lifecycle)
        with self._pool.holding_back():
            return await resume.resume(self._ctx, wanted, how.timeout, memory=memory)

    async def _once_there_is_room(
        self, team_id: str | None, sandbox_id: str, change: Callable[[Sandbox], Awaitable[T]]
    ) -> T:
        """Waits rather than fails, because some clients answer any error by starting afresh."""
        deadline = time.monotonic() + self._ctx.settings.busy_timeout
        while True:
            try:
                timeout = max(deadline - time.monotonic(), 0.001)
                return await self.locked(team_id, sandbox_id, change, timeout)
            except HostFull:
                if not self._ctx.ownership.waits_for_room or time.monotonic() + 1 > deadline:
                    raise
            await asyncio.sleep(0.5)

    async def _extend(self, sandbox: Sandbox, timeout: int) -> Sandbox:
        if (ends_at := self._ctx.clock.now() + timeout * 1000) <= sandbox.ends_at:
            return sandbox
        return await self._ctx.record(sandbox, ends_at=ends_at)


def require_running(sandbox: Sandbox, refusal: type[NotFound | Conflict]) -> Sandbox:
    if sandbox.state is not State.RUNNING:
        raise refusal(f"sandbox {sandbox.id} is paused. Wake it, or connect to it with an SDK")
    return sandbox


def _visible(sandbox: Sandbox | None, team_id: str | None, sandbox_id: str) -> Sandbox:
    """`team_id` is None for a caller who has shown the sandbox's own token."""
    if sandbox and sandbox.state.is_visible and team_id in (None, sandbox.team_id):
        return sandbox
    raise NotFound(f"sandbox {sandbox_id[:100]!r} doesn't exist or you don't have access to it")
