"""Accepts requests for builds, and runs the builds in the background."""

import asyncio
import collections
import contextlib
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

import msgspec

from core.builds.builder import Builder, Dependencies
from core.builds.logs import BuildLog, make_room
from core.builds.on_demand import OnDemand
from core.builds.public.template import PublicTemplate
from core.builds.public_builder import PublicBuilder
from core.builds.recipe import Recipe
from core.builds.uploads import RETENTION
from core.guest.client import one_chunk
from core.host import periodic, scheduler
from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import HostError, SandboxGone, SpaceError, Unavailable
from core.model.sandbox import Size, check_range
from core.storage.database import Database
from core.teams.store import Teams
from core.templates.catalog import Unbuilt
from core.templates.model import SHARED_TEAM, Build, Entry, Failure, Status
from core.templates.names import Name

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
        self.public = OnDemand(database, self._registry, self._start_public)

    async def open(self) -> list[CheckpointId]:
        """Fails the builds that the last server left running. Returns the checkpoints to keep."""
        for build in await self._registry.with_status(Status.BUILDING):
            if build.node_id == self._node_id:
                await self._registry.finish(build.failed(_INTERRUPTED))
        return await self._deps.layers.checkpoints()

    def jobs(self) -> list[periodic.Job]:
        prebuild = functools.partial(self.public.provide_each, self._settings.prebuild)
        return [(self._stop_the_deleted, 1), (periodic.in_bulk(self._prune), 60), (prebuild, 600)]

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
        build = Build(self._size(cpus, memory_mb))
        entry, build, obsolete = await self._registry.add(team_id, name, labels, build)
        await self._catalog.clear(obsolete)
        return entry, build

    async def find(self, team_id: str, reference: str, build_id: str) -> tuple[Entry, Build]:
        template = await self._registry.own(team_id, reference)
        return template.entry, template.build(build_id)

    async def start(self, template: Entry, build: Build, recipe: Recipe) -> None:
        build = await self._registry.begin(template, build, self._node_id)
        if recipe.parent == template.name and recipe.parent in self._catalog.public:
            # The team's template hides the public one, which is what it means to build on.
            recipe = msgspec.structs.replace(recipe, parent=f"{SHARED_TEAM}/{recipe.parent}")
        self._spawn(Builder, template, build, recipe)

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

    def _size(self, cpus: int | None, memory_mb: int | None) -> Size:
        settings = self._settings
        # Nothing can enlarge a disk that a guest has written, so it starts at its full size.
        default = Size(settings.cpus, settings.memory, settings.disk + settings.max_template_size)
        return self._deps.drafts.resized(default, cpus, memory_mb)

    async def _start_public(self, template: PublicTemplate, force: bool) -> Build:
        team_id = await Teams(self._database).ensure(SHARED_TEAM)
        recipe, archives = await asyncio.to_thread(template.recipe, force=force)
        for digest, archive in archives.items():
            await self.uploads.write(team_id, digest, one_chunk(archive))
        size = self._size(None, min(template.memory_mb, self._settings.max_memory))

        async def start() -> Build:
            # It is running from its first record on, which makes the database refuse any other.
            new = Build(size, Status.BUILDING, node_id=self._node_id)
            name = Name(None, template.name, None)
            entry, build, obsolete = await self._registry.add(team_id, name, (), new)
            self._spawn(PublicBuilder, entry, build, recipe)
            await self._catalog.clear(obsolete)
            return build

        return await self._deps.locks.finish(start())

    def _spawn(self, kind: type[Builder], template: Entry, build: Build, recipe: Recipe) -> None:
        running = self._run(kind, template, build, recipe)
        task = self._running[build.id] = asyncio.create_task(running)
        task.add_done_callback(lambda _: self._running.pop(build.id))

    async def _stop_the_deleted(self) -> None:
        if begun := set(self._running):
            self._cancel(begun - {b.id for b in await self._registry.with_status(Status.BUILDING)})

    def _cancel(self, build_ids: Iterable[str]) -> None:
        for task in filter(None, map(self._running.get, build_ids)):
            if not task.cancelling():  # Cancelling twice would interrupt its clean-up.
                task.cancel()

    async def _run(
        self, kind: type[Builder], template: Entry, build: Build, recipe: Recipe
    ) -> None:
        scheduler.act_for(template.team_id)  # Another team may have asked for a public template.
        build_log, began = self.log_of(build), time.monotonic()
        outcome = build.failed(_INTERRUPTED)
        try:
            async with periodic.running((build_log.flush, 0.2)):
                await self._wait_for_parent(template, recipe, build_log)
                own_slots = self._slots_for[template.team_id]
                if own_slots.locked() or self._slots.locked():
                    build_log.say("Waiting for other builds to finish (the server's --max-builds).")
                async with own_slots, self._slots, asyncio.timeout(self._settings.build_timeout):
                    await make_room(self._database, template.team_id)
                    outcome = await kind(self._deps, template, build, recipe, build_log).run()
            build_log.say(f"Built {template.alias} in {time.monotonic() - began:.1f} s.")
        except Exception as error:
            outcome = build.failed(Failure(self._explain(error), build_log.step))
        finally:
            await self._deps.locks.finish(self._conclude(outcome, build_log))

    async def _wait_for_parent(self, template: Entry, recipe: Recipe, build_log: BuildLog) -> None:
        """Call this before taking a slot, which the parent's own build may need."""
        if recipe.parent:
            build_log.step = "base"
            try:
                await self._catalog.resolve(template.team_id, recipe.parent)
            except Unbuilt as parent:
                build_log.say(f"Waiting for {parent.name}, which is built at its first use.")
                await self.public.provide(parent.name)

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
        await self._catalog.clear(await self._registry.prune())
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
