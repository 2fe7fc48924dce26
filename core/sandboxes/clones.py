"""Snapshots and forks, which are checkpoints of a sandbox that carries on, and rollbacks."""

import asyncio
import dataclasses
import logging

from core.model import clock
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import Conflict, InvalidRequest, NotFound
from core.model.sandbox import Sandbox, check_range, new_id
from core.model.states import State
from core.sandboxes.engine import Engine, require_running
from core.templates.catalog import Built
from core.templates.listing import Snapshot
from core.templates.model import Build, Inheritance, Status
from core.templates.names import DEFAULT_TAG

MAX_FORKS = 100
_SLOWEST_SIBLING = 3600

Fork = Sandbox | BaseException


class Clones:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def fork(self, team_id: str, sandbox_id: str, count: int, timeout: int) -> list[Fork]:
        """Each fork starts or fails on its own. If cancelled, this leaves none."""
        check_range("count", count, 1, MAX_FORKS, "forks")
        self._engine.drafts.check_timeout(timeout, least=1)
        forking = self._fork(team_id, sandbox_id, count, timeout)
        return await self._engine.locks.finish(forking, undo=self._abandon)

    async def snapshot(
        self, team_id: str, sandbox_id: str, reference: str | None, *, memory: bool
    ) -> Snapshot:
        """A name and tag that are in use pass to the new snapshot."""
        engine, catalog = self._engine, self._engine.catalog
        name, tags = catalog.new_name(reference) if reference else (None, [])

        async def take(source: Sandbox) -> Snapshot:
            build = _snapshot_of(require_running(source, NotFound), self._keeps(memory))
            await catalog.registry.rehearse(team_id, name, tags, build)
            async with engine.transitions.captured(
                source, build.checkpoint, memory=build.has_memory
            ):
                await engine.transitions.store(source, build.checkpoint, memory=True)
                entry, _, replaced = await catalog.registry.add(team_id, name, tags, build)
            await catalog.clear(replaced)
            self._report(source, f"Snapshot {entry.alias} was taken.", memory)
            return Snapshot(entry.team, entry.id, entry.name, tags[0] if tags else DEFAULT_TAG)

        return await engine.in_turn(team_id, sandbox_id, take)

    async def roll_back(self, team_id: str, sandbox_id: str, reference: str) -> Sandbox:
        """To one of its own snapshots. Its id, tokens, deadline and network policy stay."""
        engine, do = self._engine, self._engine.transitions

        async def roll_back(sandbox: Sandbox) -> Sandbox:
            found = await engine.catalog.resolve(team_id, reference)
            if not isinstance(found, Built) or found.build.sandbox_id != sandbox.id:
                raise InvalidRequest(f"{reference[:300]!r} is not a snapshot of this sandbox")
            snapshot, was_running = found.build, sandbox.state is State.RUNNING
            if was_running:
                resized = dataclasses.replace(sandbox, size=snapshot.size)
                await do.records.check_quota_to_resume(resized)
            replaced = await do.replace(sandbox, snapshot)
            engine.transcripts.forget(sandbox.id)  # They tell of what has now never happened.
            engine.journal.say(replaced, f"Rolled back to snapshot {found.entry.alias}.")
            if not was_running:
                return replaced
            as_before = dataclasses.replace(replaced, ends_at=sandbox.ends_at)
            return await do.resume(as_before, None, memory=snapshot.has_memory)

        return await engine.in_turn(team_id, sandbox_id, roll_back)

    async def _fork(self, team_id: str, sandbox_id: str, count: int, timeout: int) -> list[Fork]:
        engine, place, memory = (
            self._engine,
            CheckpointId(CheckpointKind.FORKS, new_id()),
            self._keeps(True),
        )

        async def capture(source: Sandbox) -> Sandbox:
            require_running(source, Conflict)
            async with engine.transitions.captured(source, place, memory=memory):
                await engine.transitions.store(source, place, memory=False)
                self._report(source, "It was forked.", wanted_memory=True)
            return source

        source = await engine.in_turn(team_id, sandbox_id, capture)
        drafts = (
            engine.drafts.fork_of(source, place, timeout, memory=memory) for _ in range(count)
        )
        # Their time begins when the last has started, and the caller hears of them.
        starts = (engine.start(draft, timeout + _SLOWEST_SIBLING) for draft in drafts)
        forks = await asyncio.gather(*starts, return_exceptions=True)
        await engine.node.checkpoints.remove(place)
        timed = (
            engine.set_timeout(team_id, f.id, timeout) for f in forks if isinstance(f, Sandbox)
        )
        # Someone may have killed one.
        results = await asyncio.gather(*timed, return_exceptions=True)
        latest = {each.id: each for each in results if isinstance(each, Sandbox)}
        return [latest.get(f.id, f) if isinstance(f, Sandbox) else f for f in forks]

    async def _abandon(self, forks: list[Fork]) -> None:
        for fork in forks:
            if isinstance(fork, Sandbox):
                await self._engine.abandon(fork)

    def _keeps(self, memory: bool) -> bool:
        return memory and self._engine.node.runtime.saves_memory

    def _report(self, source: Sandbox, message: str, wanted_memory: bool) -> None:
        self._engine.journal.say(source, message)
        if wanted_memory and not self._keeps(wanted_memory):
            message = "A container's snapshots and forks carry files only: no memory or processes."
            self._engine.journal.note(source.team_id, source.id, message, logging.WARNING)


def _snapshot_of(source: Sandbox, has_memory: bool) -> Build:
    return Build(
        source.size,
        Status.READY,
        finished_at=clock.now(),
        defaults=source.defaults,
        has_memory=has_memory,
        sandbox_id=source.id,
        inheritance=Inheritance(source.env, source.egress, source.ingress),
    )
