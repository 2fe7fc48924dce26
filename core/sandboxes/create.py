"""Creating a sandbox."""

import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable

from core.host import telemetry
from core.model.errors import Conflict, Elsewhere, NotFound, Unrestorable
from core.model.sandbox import Sandbox
from core.model.states import State
from core.sandboxes.demand import Spec
from core.sandboxes.drafts import Draft, Drafts
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.requests import NewSandbox
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.delete import delete
from core.sandboxes.steps.start import start
from core.templates.catalog import Unbuilt
from core.templates.names import FILES_ONLY


class Creator:
    def __init__(
        self,
        ctx: Context,
        drafts: Drafts,
        pool: Pool,
        reconciler: Reconciler,
        provide: Callable[[str, float], Awaitable[None]],
    ) -> None:
        """`provide` has a public template built, and waits for at most that many seconds."""
        self._provide = provide
        self._ctx, self._drafts, self._pool, self._reconciler = ctx, drafts, pool, reconciler

    async def create(self, team_id: str, request: NewSandbox, key: str | None = None) -> Sandbox:
        """A `key` that has made a sandbox returns that one. If cancelled, this leaves none."""
        if key is None:
            return await self._create(team_id, request)
        ctx, digest = self._ctx, request.digest()
        async with ctx.locks.of((team_id, key), ctx.settings.busy_timeout):
            if not (made := await ctx.records.made_by(team_id, key)):
                return await self._create(team_id, request, key, digest)
            if made.request_digest != digest:
                raise Conflict("that idempotency key was used for a different request")
            ctx.ownership.check(made)  # Its owner may be deleting it, if the first client hung up.
            if made.state is State.STARTING:
                raise Elsewhere("the first request with that idempotency key is under way")
            return made

    async def start(self, draft: Draft, timeout: int | None = None) -> Sandbox:
        ctx, began = self._ctx, time.monotonic()
        timeout = timeout or draft.sandbox.lifecycle.timeout
        await ctx.stored_bytes.check_quota(draft.sandbox.team_id)
        await self._reconciler.make_room()
        with self._pool.holding_back(), self._pool.claim(draft) as draft:
            async with ctx.locks.of(draft.sandbox.id):
                sandbox = await start(ctx, draft, timeout)
        path = "copy" if draft.is_copy else "pool_hit" if draft.is_warm else "pool_miss"
        telemetry.count_create(path, time.monotonic() - began)
        if draft.warning:
            ctx.journal.say(sandbox, draft.warning, logging.WARNING)
        ctx.journal.say(sandbox, draft.description)
        return sandbox

    async def abandon(self, sandbox: Sandbox) -> None:
        async with self._ctx.locks.of(sandbox.id):
            if (latest := await self._ctx.records.get(sandbox.id)) and latest.state.is_visible:
                await delete(self._ctx, latest, "The client that asked for it has gone.")

    async def _create(
        self, team_id: str, request: NewSandbox, key: str | None = None, digest: str | None = None
    ) -> Sandbox:
        try:
            draft = await self._drafts.of(team_id, request)
        except Unbuilt as template:
            await self._provide(template.name, self._ctx.settings.busy_timeout)
            draft = await self._drafts.of(team_id, request)
        while True:
            keyed = dataclasses.replace(draft.sandbox, request_key=key, request_digest=digest)
            try:
                starting = self.start(draft._replace(sandbox=keyed))
                sandbox = await self._ctx.locks.finish(starting, self.abandon)
            except (NotFound, Unrestorable) as error:
                draft = _next_best(draft, await self._drafts.of(team_id, request), error)
            else:
                self._pool.note(Spec(team_id, request.template, request.cpus, request.memory_mb))
                return sandbox


def _next_best(failed: Draft, fresh: Draft, error: NotFound | Unrestorable) -> Draft:
    if fresh.source != failed.source:  # The name has passed to another build meanwhile.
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
