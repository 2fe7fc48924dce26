"""Snapshots and forks, which are checkpoints of a sandbox that carries on, and rollbacks."""

import asyncio
import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import Conflict, InvalidRequest, NotFound
from core.model.sandbox import Sandbox, check_range, new_id
from core.model.states import State
from core.sandboxes.create import Creator
from core.sandboxes.drafts import Draft, Drafts
from core.sandboxes.engine import Engine, require_running
from core.sandboxes.steps import resume, snapshot
from core.sandboxes.steps.context import Context
from core.sandboxes.transcripts import Transcripts
from core.templates.catalog import Built, Catalog
from core.templates.listing import Snapshot
from core.templates.model import Build, Inheritance, Status
from core.templates.names import DEFAULT_TAG

MAX_FORKS = 100
_SLOWEST_SIBLING = 3600

Fork = Sandbox | BaseException


class _Mark(NamedTuple):
    """What a fork's record keeps of the request that made it."""

    key: str | None
    digest: str | None

    def on(self, draft: Draft) -> Draft:
        marked = dataclasses.replace(
            draft.sandbox, request_key=self.key, request_digest=self.digest
        )
        return draft._replace(sandbox=marked)


@dataclasses.dataclass(frozen=True)
class Clones:
    _ctx: Context
    _engine: Engine
    _creator: Creator
    _drafts: Drafts
    _catalog: Catalog
    _transcripts: Transcripts

    async def fork(
        self,
        team_id: str,
        sandbox_id: str,
        count: int,
        timeout: int,
        key: str | None = None,
        *,
        stays_open: bool = False,
    ) -> list[Fork]:
        """Each fork starts or fails on its own. If cancelled, this leaves none.

        A `key` that has made forks returns those of them that still exist. Forks need their
        tokens, unless `stays_open` lets them take after a source that needs none.
        """
        check_range("count", count, 1, MAX_FORKS, "forks")
        self._drafts.check_timeout(timeout, least=1)
        ctx, digest = (
            self._ctx,
            hashlib.sha256(f"{sandbox_id} {count} {timeout}".encode()).hexdigest(),
        )

        async def fork(marks: Sequence[_Mark]) -> list[Fork]:
            forking = self._fork(team_id, sandbox_id, marks, timeout, stays_open)
            return await ctx.locks.finish(forking, undo=self._abandon)

        if key is None:
            return await fork([_Mark(None, None)] * count)
        # A record's key is unique, and no client's key has a newline.
        keys = [key, *(f"{key}\n{number}" for number in range(1, count))]
        async with ctx.locks.of((team_id, key), ctx.settings.busy_timeout):
            made = [found for each in keys if (found := await ctx.records.made_by(team_id, each))]
            if any(each.request_digest != digest for each in made):
                raise Conflict("that idempotency key was used for a different request")
            return [*made] or await fork([_Mark(each, digest) for each in keys])

    async def snapshot(
        self, team_id: str, sandbox_id: str, reference: str | None, *, memory: bool
    ) -> Snapshot:
        """A name and tag that are in use pass to the new snapshot."""
        ctx, catalog = self._ctx, self._catalog
        name, tags = catalog.new_name(reference) if reference else (None, [])

        async def take(source: Sandbox) -> Snapshot:
            build = self._build_of(require_running(source, NotFound), memory)
            await ctx.stored_bytes.check_quota(team_id)
            await catalog.registry.rehearse(team_id, name, tags, build)
            async with snapshot.captured(ctx, source, build.checkpoint, memory=build.has_memory):
                await snapshot.share(ctx, source, build.checkpoint, memory=True)
                entry, build, replaced = await catalog.registry.add(team_id, name, tags, build)
            await ctx.records.note_checkpoint(source)
            await catalog.clear(replaced)
            self._report(source, f"Snapshot {entry.alias} was taken.", memory)
            return Snapshot(
                *(entry.team, entry.id, entry.name, tags[0] if tags else DEFAULT_TAG),
                *(source.id, build.created_at, build.has_memory),
            )

        return await self._engine.locked(team_id, sandbox_id, take)

    async def roll_back(self, team_id: str, sandbox_id: str, reference: str) -> Sandbox:
        """Goes back to one of its own snapshots. Its id, tokens, deadline and attachments stay."""
        ctx = self._ctx

        async def roll_back(sandbox: Sandbox) -> Sandbox:
            found = await self._catalog.resolve(team_id, reference)
            if not isinstance(found, Built) or found.build.sandbox_id != sandbox.id:
                raise InvalidRequest(f"{reference[:300]!r} is not a snapshot of this sandbox")
            if was_running := sandbox.state is State.RUNNING:
                resized = dataclasses.replace(sandbox, size=found.build.size)
                await ctx.records.check_quota_to_resume(resized)
            replaced = await snapshot.roll_back(ctx, sandbox, found.build)
            self._transcripts.forget(sandbox.id)  # They tell of what has now never happened.
            ctx.journal.say(replaced, f"Rolled back to snapshot {found.entry.alias}.")
            if not was_running:
                return replaced
            as_before = dataclasses.replace(replaced, ends_at=sandbox.ends_at)
            return await resume.resume(ctx, as_before, None, memory=found.build.has_memory)

        return await self._engine.locked(team_id, sandbox_id, roll_back)

    async def _fork(
        self, team_id: str, sandbox_id: str, marks: Sequence[_Mark], timeout: int, stays_open: bool
    ) -> list[Fork]:
        ctx, engine = self._ctx, self._engine
        saved, memory = CheckpointId(CheckpointKind.FORKS, new_id()), ctx.node.saves_memory

        async def capture(source: Sandbox) -> Sandbox:
            require_running(source, Conflict)
            async with snapshot.captured(ctx, source, saved, memory=memory):
                await snapshot.share(ctx, source, saved, memory=False)
                await ctx.records.note_checkpoint(source)
                self._report(source, "It was forked.", wanted_memory=True)
            return source

        source = await engine.locked(team_id, sandbox_id, capture)
        drafts = (
            mark.on(
                self._drafts.fork_of(source, saved, timeout, memory=memory, stays_open=stays_open)
            )
            for mark in marks
        )
        # Their real timeouts begin once the last has started, which is when the caller gets them.
        starts = (self._creator.start(draft, timeout + _SLOWEST_SIBLING) for draft in drafts)
        forks = await asyncio.gather(*starts, return_exceptions=True)
        await ctx.checkpoints.remove(saved)
        started = [fork for fork in forks if isinstance(fork, Sandbox)]
        timed = (engine.set_timeout(team_id, fork.id, timeout) for fork in started)
        results = await asyncio.gather(*timed, return_exceptions=True)  # Some may have been killed.
        latest = {each.id: each for each in results if isinstance(each, Sandbox)}
        return [latest.get(f.id, f) if isinstance(f, Sandbox) else f for f in forks]

    async def _abandon(self, forks: list[Fork]) -> None:
        for fork in forks:
            if isinstance(fork, Sandbox):
                await self._creator.abandon(fork)

    def _build_of(self, source: Sandbox, memory: bool) -> Build:
        attachments = self._drafts.inherited_by("snapshot", source)
        return Build(
            source.size,
            Status.READY,
            finished_at=self._ctx.clock.now(),
            defaults=source.defaults,
            has_memory=memory and self._ctx.node.saves_memory,
            sandbox_id=source.id,
            inheritance=Inheritance(source.env, attachments, source.ingress),
        )

    def _report(self, source: Sandbox, message: str, wanted_memory: bool) -> None:
        self._ctx.journal.say(source, message)
        if wanted_memory and not self._ctx.node.saves_memory:
            message = "A container's snapshots and forks carry files only: no memory or processes."
            self._ctx.journal.note(source.team_id, source.id, message, logging.WARNING)
