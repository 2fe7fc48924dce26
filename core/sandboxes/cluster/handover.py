"""Sandboxes on their way between nodes: giving them up in a drain, and taking them up."""

import asyncio
import contextlib
import logging
import os
import random

from sqlalchemy import select

from core.host import linux
from core.model.errors import Unavailable
from core.model.states import State
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.steps.context import Context
from core.storage.database import Database
from core.storage.schema import objects, sandboxes

log = logging.getLogger(__name__)

_AT_ONCE = 2 * (os.cpu_count() or 1)
_SECONDS_BETWEEN_TRIES = 5


class Handover:
    def __init__(self, ctx: Context, reconciler: Reconciler, database: Database) -> None:
        self._ctx, self._reconciler, self._database = ctx, reconciler, database
        self._cpu_model = linux.cpu_model()
        self._taking: set[str] = set()

    async def drain(self, timeout: int) -> None:
        """What cannot be moved in that many seconds stays here, for the next server."""
        self._ctx.node.is_draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    with contextlib.suppress(Unavailable):
                        await self.give_up_all()
                        if not await self._ctx.records.own():
                            return
                    await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def give_up_all(self) -> None:
        """Tries once to send each sandbox away. The node must be closed to new ones."""
        ctx, permits, draining = self._ctx, asyncio.Semaphore(2 * _AT_ONCE), asyncio.current_task()

        async def requeue() -> bool:
            permits.release()
            await permits.acquire()
            return not (draining and draining.cancelling())

        async def give_up(sandbox_id: str) -> None:
            async with permits:
                await ctx.locks.finish(self._reconciler.reconcile(sandbox_id, leaving=requeue))

        # The files of those that are paused are in the bucket already.
        if own := sorted(await ctx.records.own(), key=lambda s: s.pause is not None):
            log.info("Draining: %d sandboxes to move.", len(own))
        async with asyncio.TaskGroup() as tasks:  # `gather` would not see them out.
            for sandbox in own:
                tasks.create_task(give_up(sandbox.id))

    async def take_up(self) -> None:
        """Takes sandboxes with no owner that should run, or have expired. All nodes race."""
        ctx, column, now = self._ctx, sandboxes.c, self._ctx.clock.now()
        if ctx.node.is_closed or len(self._taking) >= _AT_ONCE:
            return
        saved_on = objects.c.manifest["vm", "cpu_model"].as_string()
        fits_this_cpu = saved_on.is_(None) | (saved_on == self._cpu_model)
        can_run = fits_this_cpu & (ctx.node.vacancies() > 0)
        moving = (column.state == State.MOVING) & (can_run | (column.ends_at <= now))
        expired = (column.state == State.SUSPENDED) & (column.expires_at <= now)
        query = select(column.id).join(objects).where(column.node_id.is_(None), moving | expired)
        found = await self._database.read(lambda db: db.scalars(query.limit(1000)).all())
        # One that the index has is being seen to, or has failed here and will be tried again.
        new = [s for s in found if s not in self._taking and s not in ctx.index]
        for sandbox_id in random.sample(new, min(len(new), _AT_ONCE - len(self._taking))):
            self._taking.add(sandbox_id)
            ctx.locks.begin(self._take(sandbox_id))

    async def _take(self, sandbox_id: str) -> None:
        try:
            await self._reconciler.reconcile(sandbox_id)
        finally:
            self._taking.remove(sandbox_id)
