"""The life of a sandbox: every API calls this, and nothing else decides."""

import asyncio
import contextlib
import dataclasses
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

import msgspec

from core.attachments.egress import policy
from core.attachments.egress.audit import AuditLog
from core.host import telemetry
from core.host.periodic import Chore
from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import (
    Conflict,
    Elsewhere,
    HostFull,
    InvalidRequest,
    NotFound,
    SandboxGone,
    Unavailable,
    Unrestorable,
)
from core.model.sandbox import Lifecycle, NewSandbox, Query, Resume, Sandbox
from core.model.states import State
from core.model.tokens import TokenKeys, Tokens
from core.sandboxes.demand import Wish
from core.sandboxes.drafts import Draft, Drafts
from core.sandboxes.locks import Locks
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.transcripts import Transcripts
from core.sandboxes.transitions import Transitions
from core.templates.catalog import Catalog
from core.templates.model import Status, Template
from core.templates.names import FILES_ONLY

T = TypeVar("T")

SHORTEST_WAKE = 300  # The least that a sandbox runs for when traffic has woken it.


@dataclasses.dataclass(eq=False)
class Engine:
    transitions: Transitions
    catalog: Catalog
    token_keys: TokenKeys
    audit: AuditLog

    def __post_init__(self) -> None:
        self._do = parts = self.transitions
        self.settings, self.node = parts.settings, parts.node
        self.journal, self.events, self.metrics = parts.journal, parts.events, parts.metrics
        self.transcripts = Transcripts(self.node.is_alive)
        self.drafts = Drafts(self.settings, self.token_keys)
        self.locks = Locks()
        self.pool = Pool(self.settings, self.node, self._draft_for)
        self.reconciler = Reconciler(parts, self.locks, self.pool)

    async def open(self, cached: Collection[CheckpointId], *chores: Chore) -> None:
        """Adopts what still runs, and finishes whatever the last server left half done."""
        ready = await self.catalog.registry.with_status(Status.READY)
        await self.reconciler.recover([*cached, *(build.checkpoint for build in ready)])
        own = (self.audit.flush, 0.2), (self._prune_audit, 60), (self.transcripts.prune, 1)
        self.reconciler.start(*own, *chores)

    async def close(self) -> None:
        """Finishes the changes under way. Sandboxes are left as they are."""
        await self.reconciler.stop()
        await self.locks.drain()
        await self.pool.empty()
        await self.node.close()
        with contextlib.suppress(Unavailable):
            await self.journal.flush()

    # Creating and finding

    async def create(self, team_id: str, request: NewSandbox, key: str | None = None) -> Sandbox:
        """A `key` that has made a sandbox returns that one. If cancelled, this leaves none."""
        if key is None:
            return await self._create(team_id, request)
        digest = hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
        async with self.locks.of((team_id, key), self.settings.busy_timeout):
            if made := await self._do.records.made_by(team_id, key):
                if made.request_digest != digest:
                    raise Conflict("that idempotency key was used for a different request")
                # Its own node may be about to delete it, if the first request's client hung up.
                if made.state is State.STARTING or self._do.records.is_elsewhere(made):
                    raise Elsewhere("the first request with that idempotency key is under way")
                return made
            return await self._create(team_id, request, key, digest)

    async def start(self, draft: Draft, timeout: int | None = None) -> Sandbox:
        began = time.monotonic()
        await self.reconciler.make_room()
        with self.pool.giving_way(), self.pool.claim(draft) as draft:
            async with self.locks.of(draft.sandbox.id):
                sandbox = await self._do.start(
                    draft.sandbox,
                    draft.origin,
                    memory=draft.memory,
                    is_copy=draft.is_copy,
                    timeout=timeout or draft.sandbox.lifecycle.timeout,
                )
        path = "copy" if draft.is_copy else "pool_hit" if draft.is_warm else "pool_miss"
        telemetry.count_create(path, time.monotonic() - began)
        if draft.warning:
            self.journal.say(sandbox, draft.warning, logging.WARNING)
        self.journal.say(sandbox, draft.description)
        return sandbox

    async def abandon(self, sandbox: Sandbox) -> None:
        with contextlib.suppress(NotFound):
            await self._kill(sandbox.team_id, sandbox.id, "The client that asked for it has gone.")

    async def get(self, team_id: str, sandbox_id: str) -> Sandbox:
        return _visible(await self._do.records.get(sandbox_id), team_id, sandbox_id)

    async def search(self, team_id: str, query: Query) -> list[Sandbox]:
        return await self._do.records.search(team_id, query)

    def tokens(self, sandbox: Sandbox) -> Tokens:
        return self.token_keys.tokens(sandbox.token_key, sandbox.id)

    # Changing

    async def set_timeout(self, team_id: str, sandbox_id: str, timeout: int) -> Sandbox:
        """Moves the deadline to `timeout` seconds from now, even if that is sooner."""
        self.drafts.check_timeout(timeout, least=0)

        async def move(sandbox: Sandbox) -> Sandbox:
            require_running(sandbox, NotFound)
            return await self._do.record(sandbox, ends_at=clock.now() + timeout * 1000)

        moved = await self.in_turn(team_id, sandbox_id, move)
        if timeout == 0:
            await self.locks.finish(self.reconciler.attend(sandbox_id))
        return moved

    async def keep_alive(self, team_id: str, sandbox_id: str, timeout: int) -> None:
        """Makes a running sandbox last at least `timeout` more seconds."""
        self.drafts.check_timeout(timeout, least=0)
        await self.in_turn(
            team_id, sandbox_id, lambda s: self._extend(require_running(s, NotFound), timeout)
        )

    async def connect(self, team_id: str, sandbox_id: str, how: Resume) -> tuple[Sandbox, bool]:
        """Resumes the sandbox, or else keeps it alive. Also returns whether it was resumed."""
        self.drafts.check_timeout(how.timeout, least=0)

        async def connect(sandbox: Sandbox) -> tuple[Sandbox, bool]:
            if sandbox.state is not State.RUNNING:
                return await self._resume(sandbox, how), True
            if how.only_if_paused:
                raise Conflict("the sandbox is already running")
            await self._ensure_thawed(sandbox)
            return await self._extend(sandbox, how.timeout), False

        return await self._once_there_is_room(team_id, sandbox_id, connect)

    async def wake(self, sandbox_id: str) -> None:
        """For traffic. Of many requests, the first to get its turn does the waking."""

        async def wake(sandbox: Sandbox) -> None:
            if sandbox.wakes_on_traffic:
                timeout = max(sandbox.lifecycle.timeout, SHORTEST_WAKE)
                await self._resume(sandbox, Resume(min(timeout, self.settings.max_lifetime)))
            elif sandbox.state is State.RUNNING:
                await self._ensure_thawed(sandbox)
            else:
                raise SandboxGone

        try:
            await self._once_there_is_room(None, sandbox_id, wake)
        except NotFound:
            raise SandboxGone from None

    async def pause(self, team_id: str, sandbox_id: str, *, memory: bool, strict: bool) -> None:
        """With `strict`, a sandbox whose agent does not answer is left running."""

        async def pause(sandbox: Sandbox) -> None:
            # Clients take "already paused" for success, so that answer must promise as much.
            sandbox = await self._do.finish_pause(sandbox)
            await self._do.pause(require_running(sandbox, Conflict), memory=memory, strict=strict)

        await self.in_turn(team_id, sandbox_id, pause)

    async def suspend(self, team_id: str, sandbox_id: str, *, memory: bool | None) -> Sandbox:
        """None keeps the memory where the runtime can."""
        can_keep = self.node.runtime.saves_memory
        if memory and not can_keep:
            raise InvalidRequest(
                "a container's memory cannot go to disk: pause it, or suspend its files alone"
            )
        keep = can_keep if memory is None else memory

        async def suspend(sandbox: Sandbox) -> Sandbox:
            if sandbox.state is State.RUNNING:
                sandbox = await self._do.pause(sandbox, memory=keep, strict=False)
            if sandbox.state is State.PAUSED:
                sandbox = await self._do.suspend(sandbox, memory=keep)
            return sandbox

        return await self.in_turn(team_id, sandbox_id, suspend)

    async def set_retention(self, team_id: str, sandbox_id: str, seconds: int | None) -> None:
        """If the sandbox is paused, its time starts again."""

        async def change(sandbox: Sandbox) -> None:
            lifecycle = dataclasses.replace(sandbox.lifecycle, retention=seconds)
            expires_at = clock.now() + seconds * 1000 if seconds and sandbox.pause else None
            await self._do.record(sandbox, lifecycle=lifecycle, expires_at=expires_at)

        await self.in_turn(team_id, sandbox_id, change)

    async def set_egress(self, team_id: str, sandbox_id: str, new: policy.Policy) -> None:
        """Replaces the whole policy, and closes the connections that it no longer allows."""
        policy.check(new)

        async def change(sandbox: Sandbox) -> None:
            await self._do.record(require_running(sandbox, Conflict), egress=new)
            await self.node.set_egress(sandbox_id, new)

        await self.in_turn(team_id, sandbox_id, change)

    async def kill(self, team_id: str, sandbox_id: str) -> None:
        """Returns once the sandbox's resources are free."""
        await self.locks.finish(self._kill(team_id, sandbox_id, "Killed."))

    async def in_turn(
        self,
        team_id: str | None,
        sandbox_id: str,
        change: Callable[[Sandbox], Awaitable[T]],
        patience: float | None = None,
    ) -> T:
        """Runs `change` on the latest record, once the changes before it are over."""

        async def run() -> T:
            async with self.locks.of(sandbox_id, patience or self.settings.busy_timeout):
                sandbox = _visible(await self._do.current(sandbox_id), team_id, sandbox_id)
                if sandbox.state is State.MOVING:
                    await self.reconciler.make_room()
                    sandbox = await self._do.arrive(sandbox)
                return await change(sandbox)

        return await self.locks.finish(run())

    async def _draft(self, team_id: str, request: NewSandbox) -> Draft:
        reference = request.template.removesuffix(FILES_ONLY)
        found = await self.catalog.resolve(team_id, reference)
        if isinstance(found, Template):
            return self.drafts.from_template(team_id, request, found)
        return self.drafts.from_build(team_id, request, found, memory=reference == request.template)

    async def _draft_for(self, wish: Wish) -> Draft:
        request = NewSandbox(wish.template, Lifecycle(timeout=1), wish.cpus, wish.memory_mb)
        return await self._draft(wish.team_id, request)

    async def _create(
        self, team_id: str, request: NewSandbox, key: str | None = None, digest: str | None = None
    ) -> Sandbox:
        draft = await self._draft(team_id, request)
        while True:
            keyed = dataclasses.replace(draft.sandbox, request_key=key, request_digest=digest)
            try:
                starting = self.start(draft._replace(sandbox=keyed))
                sandbox = await self.locks.finish(starting, self.abandon)
            except (NotFound, Unrestorable) as error:
                draft = self._next_best(draft, await self._draft(team_id, request), error)
            else:
                self.pool.note(Wish(team_id, request.template, request.cpus, request.memory_mb))
                return sandbox

    def _next_best(self, failed: Draft, fresh: Draft, error: NotFound | Unrestorable) -> Draft:
        if fresh.origin != failed.origin:  # The name has passed to another build meanwhile.
            return fresh
        if isinstance(error, NotFound) or not failed.memory:
            raise error
        if failed.is_copy:
            raise Unrestorable(
                f"the snapshot's memory cannot be restored: {error}. "
                f"Its files are kept: add {FILES_ONLY} to its name"
            )
        message = f"Booting instead, since its template's memory cannot be restored: {error}"
        return fresh._replace(memory=False, warning=message)

    async def _resume(self, sandbox: Sandbox, how: Resume) -> Sandbox:
        memory = how.memory and sandbox.pause is not None and sandbox.pause.memory
        size = self.drafts.resized(sandbox.size, how.cpus, how.memory_mb)
        if memory and size != sandbox.size:
            raise InvalidRequest('a new size needs a reboot: resume with on_resume="reboot"')
        lifecycle = sandbox.lifecycle.pausing(how.auto_pause)
        await self._do.records.check_quota_to_resume(dataclasses.replace(sandbox, size=size))
        if sandbox.state is State.SUSPENDED:
            await self.reconciler.make_room()
        elif not memory:
            sandbox = await self._do.suspend(sandbox, memory=False)
        wanted = dataclasses.replace(sandbox, size=size, lifecycle=lifecycle)
        with self.pool.giving_way():
            return await self._do.resume(wanted, how.timeout, memory=memory)

    async def _once_there_is_room(
        self, team_id: str | None, sandbox_id: str, change: Callable[[Sandbox], Awaitable[T]]
    ) -> T:
        """Waits rather than fails, because some clients answer any error by starting afresh."""
        deadline = time.monotonic() + self.settings.busy_timeout
        while True:
            try:
                patience = max(deadline - time.monotonic(), 0.001)
                return await self.in_turn(team_id, sandbox_id, change, patience)
            except HostFull:
                # In a cluster the API replica does the waiting, and tries each node.
                if self._do.records.node_id or time.monotonic() + 1 > deadline:
                    raise
            await asyncio.sleep(0.5)

    async def _ensure_thawed(self, sandbox: Sandbox) -> None:
        if not self.node.is_thawed(sandbox.id):
            await self.node.thaw(sandbox.id)

    async def _extend(self, sandbox: Sandbox, timeout: int) -> Sandbox:
        ends_at = clock.now() + timeout * 1000
        return (
            await self._do.record(sandbox, ends_at=ends_at)
            if ends_at > sandbox.ends_at
            else sandbox
        )

    async def _kill(self, team_id: str, sandbox_id: str, why: str) -> None:
        async with self.locks.of(sandbox_id):
            await self._do.delete(await self.get(team_id, sandbox_id), why)

    async def _prune_audit(self) -> None:
        oldest = clock.now() - self.settings.audit_retention * 1000
        await self.audit.prune(oldest, self.settings.audit_max_records)


def require_running(sandbox: Sandbox, refusal: type[NotFound | Conflict]) -> Sandbox:
    if sandbox.state is not State.RUNNING:
        raise refusal(f"sandbox {sandbox.id} is paused. Wake it, or connect to it with an SDK")
    return sandbox


def _visible(sandbox: Sandbox | None, team_id: str | None, sandbox_id: str) -> Sandbox:
    """No team stands for a caller who has shown the sandbox's own token."""
    if sandbox and sandbox.state.is_visible and team_id in (None, sandbox.team_id):
        return sandbox
    raise NotFound(f"sandbox {sandbox_id[:100]!r} doesn't exist or you don't have access to it")
