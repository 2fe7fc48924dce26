"""Accepts requests for builds, and runs the builds in the background."""

import asyncio
import collections
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from core.builds.builder import Builder, Dependencies
from core.builds.logs import BuildLog
from core.builds.public.interpreter import template as interpreter
from core.builds.recipe import Recipe
from core.builds.uploads import RETENTION
from core.guest.client import one_chunk
from core.host import periodic
from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import HostError, NotFound, SandboxGone, SpaceError, Unavailable
from core.model.sandbox import Size, check_range
from core.storage.database import Database
from core.teams.store import Teams
from core.templates.model import SHARED_TEAM, Build, Entry, Failure, Status

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_WAIT = 6 * 3600  # A registered build fails if it is not started within this many seconds.
_LONGEST_OUTAGE = 300
_LOW_DISK, _LOW_DISK_RETENTION = 5 * 2**30, 600
_UNSTARTED = Failure("the build was never started")
_INTERRUPTED = Failure(
    "the server stopped during the build. Build again: finished steps are cached"
)


class Builds:
    def __init__(self, deps: Dependencies, database: Database, node_id: str | None) -> None:
        self.uploads = deps.uploads
        self._deps = deps
        self._database = database
        self._settings = deps.settings
        self._catalog = deps.catalog
        self._registry = self._catalog.registry
        self._node_id = node_id
        self._slots = asyncio.Semaphore(self._settings.max_builds)
        # One team may not take every slot, unless there is only one.
        self._slots_for: dict[str, asyncio.Semaphore] = collections.defaultdict(
            lambda: asyncio.Semaphore(max(1, self._settings.max_builds - 1))
        )
        self._running: dict[str, asyncio.Task[None]] = {}

    async def open(self) -> list[CheckpointId]:
        """Fails the builds that the last server left running. Returns the checkpoints to keep."""
        for build in await self._registry.with_status(Status.BUILDING):
            if build.node_id == self._node_id:
                await self._registry.finish(build.failed(_INTERRUPTED))
        return await self._deps.layers.checkpoints()

    def jobs(self) -> list[periodic.Job]:
        return [(self._stop_the_deleted, 1), (periodic.in_bulk(self._prune), 60)]

    async def aclose(self) -> None:
        self._cancel(self._running)
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def register(
        self,
        team_id: str,
        reference: str,
        cpus: int | None,
        memory_mb: int | None,
        free_disk_mb: int | None = None,
        labels: Sequence[str] = (),
    ) -> tuple[Entry, Build]:
        """Records a build. It waits for `start`, so that the client can upload files first."""
        settings = self._settings
        name, labels = self._catalog.new_name(reference, labels)
        await self._deps.stored_bytes.check_quota(team_id)
        if free_disk_mb is not None:
            check_range("free disk", free_disk_mb, 0, settings.disk, "MiB (the server's --disk)")
        # Nothing can enlarge a disk that a guest has written, so it starts at its full size.
        default = Size(settings.cpus, settings.memory, settings.disk + settings.max_template_size)
        build = Build(self._deps.drafts.resized(default, cpus, memory_mb))
        entry, build, obsolete = await self._registry.add(team_id, name, labels, build)
        await self._catalog.clear(obsolete)
        return entry, build

    async def find(self, team_id: str, reference: str, build_id: str) -> tuple[Entry, Build]:
        template = await self._registry.own(team_id, reference)
        return template.entry, template.build(build_id)

    async def start(self, template: Entry, build: Build, recipe: Recipe) -> None:
        build = await self._registry.begin(template, build, self._node_id)
        task = self._running[build.id] = asyncio.create_task(self._run(template, build, recipe))
        task.add_done_callback(lambda _: self._running.pop(build.id))

    async def start_public(self, name: str, *, force: bool) -> Build:
        """Builds a template that SPACE has a recipe for. Every team can then start from it."""
        if name.lower() != interpreter.NAME:
            raise NotFound(f"SPACE has a recipe for {interpreter.NAME} alone.")
        team_id = await Teams(self._database).ensure(SHARED_TEAM)
        digest, archive = await asyncio.to_thread(interpreter.archive)
        await self.uploads.write(team_id, digest, one_chunk(archive))
        entry, build = await self.register(team_id, interpreter.NAME, None, interpreter.MEMORY_MB)
        await self.start(entry, build, interpreter.recipe(digest, force=force))
        return build

    def log_of(self, build: Build) -> BuildLog:
        return BuildLog(self._database, build.id)

    async def delete(self, team_id: str, reference: str) -> None:
        """Deletes a template or one of its builds, and stops any deleted build that is running."""
        await self._deps.locks.finish(self._catalog.delete(team_id, reference))
        await self._stop_the_deleted()

    async def delete_all_of(self, team_id: str) -> None:
        """Deletes a team's templates, snapshots, cached steps and uploads."""
        for entry in await self._registry.entries_of(team_id):
            await self._catalog.clear(await self._registry.delete(entry, None))
        await self._stop_the_deleted()
        await self._catalog.clear(await self._deps.layers.forget(team_id))
        await asyncio.to_thread(self.uploads.forget, team_id)

    async def _stop_the_deleted(self) -> None:
        if begun := set(self._running):
            self._cancel(begun - {b.id for b in await self._registry.with_status(Status.BUILDING)})

    def _cancel(self, build_ids: Iterable[str]) -> None:
        for task in filter(None, map(self._running.get, build_ids)):
            if not task.cancelling():  # Cancelling twice would interrupt its clean-up.
                task.cancel()

    async def _run(self, template: Entry, build: Build, recipe: Recipe) -> None:
        build_log, began = self.log_of(build), time.monotonic()
        outcome = build.failed(_INTERRUPTED)
        try:
            own_slots = self._slots_for[template.team_id]
            if own_slots.locked() or self._slots.locked():
                build_log.say("Waiting for other builds to finish (the server's --max-builds).")
            flushing = periodic.running((build_log.flush, 0.2))
            timeout = self._settings.build_timeout
            async with flushing, own_slots, self._slots, asyncio.timeout(timeout):
                outcome = await Builder(self._deps, template, build, recipe, build_log).run()
            build_log.say(f"Built {template.alias} in {time.monotonic() - began:.1f} s.")
        except Exception as error:
            outcome = build.failed(Failure(self._explain(error), build_log.step))
        finally:
            await self._deps.locks.finish(self._conclude(outcome, build_log))

    async def _conclude(self, build: Build, build_log: BuildLog) -> None:
        try:
            if build.failure:
                build_log.say(f"The build failed: {build.failure.message}", logging.ERROR)
                await self._catalog.discard(build.checkpoint)
            # Write the log first, because clients stop reading it once the build has finished.
            await _retry_outages(build_log.flush)
        finally:
            await self._catalog.clear(await _retry_outages(lambda: self._registry.finish(build)))
        log.info("Build %s of %s: %s.", build.id, build.template_id, build.status)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it took over {self._settings.build_timeout} s (the server's --build-timeout)"
        if isinstance(error, SandboxGone):
            return "the build's sandbox died. It may need more memory"
        if isinstance(error, SpaceError) and not isinstance(error, HostError):
            return str(error)
        log.error("A build failed.", exc_info=error)
        return "the server failed; its log has the cause"

    async def _prune(self) -> None:
        room = await asyncio.to_thread(self._deps.store.room.left)
        retention = RETENTION if room > _LOW_DISK else _LOW_DISK_RETENTION
        await self._catalog.clear(await self._deps.layers.prune(retention))
        await asyncio.to_thread(self.uploads.prune, retention)
        for build in await self._registry.with_status(Status.WAITING):
            if build.created_at < clock.now() - LONGEST_WAIT * 1000:
                await self._catalog.clear(await self._registry.finish(build.failed(_UNSTARTED)))


async def _retry_outages(call: Callable[[], Awaitable[T]]) -> T:
    """Waits out a database outage, or the build would appear to run until this node restarts."""
    for _ in range(_LONGEST_OUTAGE):
        with contextlib.suppress(Unavailable):
            return await call()
        await asyncio.sleep(1)
    return await call()
