"""Sandboxes on their way between nodes: giving them up in a drain, and taking them up."""

import asyncio
import contextlib
import logging
import os
import random

from sqlalchemy import select

from core.host import linux
from core.host.periodic import Chore
from core.model import clock
from core.model.errors import Unavailable
from core.model.states import State
from core.sandboxes.engine import Engine
from core.storage.database import Database
from core.storage.schema import objects, sandboxes

log = logging.getLogger(__name__)

_AT_ONCE = 2 * (os.cpu_count() or 1)
_SECONDS_BETWEEN_TRIES = 5


class Handover:
    def __init__(self, engine: Engine, database: Database) -> None:
        self._engine = engine
        self._database = database
        self._cpu_model = linux.cpu_model()
        self._taking: set[str] = set()

    def chores(self) -> list[Chore]:
        return [(self._take_up, 0.5)]

    async def drain(self, patience: int) -> None:
        """What cannot be moved in that many seconds keeps running."""
        engine, slots = self._engine, asyncio.Semaphore(2 * _AT_ONCE)
        engine.node.is_draining = True

        async def give_up(sandbox_id: str) -> None:
            async with slots:
                await engine.locks.finish(engine.reconciler.attend(sandbox_id, leaving=True))

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while True:
                    with contextlib.suppress(Unavailable):
                        own = await engine.transitions.records.own()
                        log.info("Draining: %d sandboxes to move.", len(own))
                        await asyncio.gather(*(give_up(sandbox.id) for sandbox in own))
                        if not await engine.transitions.records.own():
                            return
                    await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def _take_up(self) -> None:
        """Those without an owner that should run, or have expired. All nodes race for them."""
        engine, column, now = self._engine, sandboxes.c, clock.now()
        if engine.node.is_draining or len(self._taking) >= _AT_ONCE:
            return
        saved_on = objects.c.manifest["vm", "cpu_model"].as_string()
        can_run = (saved_on.is_(None) | (saved_on == self._cpu_model)) & (
            engine.node.vacancies() > 0
        )
        moving = (column.state == State.MOVING) & (can_run | (column.ends_at <= now))
        expired = (column.state == State.SUSPENDED) & (column.expires_at <= now)
        query = select(column.id).join(objects).where(column.node_id.is_(None), moving | expired)
        found = await self._database.run(lambda db: db.scalars(query.limit(1000)).all())
        # One that the roster has is being seen to, or has failed here and will be tried again.
        new = [s for s in found if s not in self._taking and s not in engine.transitions.roster]
        for sandbox_id in random.sample(new, min(len(new), _AT_ONCE - len(self._taking))):
            self._taking.add(sandbox_id)
            engine.locks.begin(self._take(sandbox_id))

    async def _take(self, sandbox_id: str) -> None:
        try:
            await self._engine.reconciler.attend(sandbox_id)
        finally:
            self._taking.remove(sandbox_id)
