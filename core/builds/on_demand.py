"""Has each public template built when it is first wanted, once, however many want it.

The builds belong to the team `shared`. The database refuses a second build of one name, so callers
on every node of a cluster follow the same one, by its record.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from core.builds.logs import BuildLog
from core.builds.public import catalogue
from core.builds.public.template import PublicTemplate
from core.model import clock
from core.model.errors import Conflict, NotFound, SpaceError, StillBuilding
from core.storage.database import Database
from core.templates.model import SHARED_TEAM, Build, Overview, Status
from core.templates.names import DEFAULT_TAG, Name
from core.templates.registry import Registry

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5


class OnDemand:
    def __init__(
        self,
        database: Database,
        registry: Registry,
        begin: Callable[[PublicTemplate, bool], Awaitable[Build]],
    ) -> None:
        """`begin` starts a build, forced or not, and raises `Conflict` if one is running."""
        self._database, self._registry, self._begin = database, registry, begin
        self._starting = asyncio.Lock()

    async def latest(self, name: str) -> Build | None:
        """The build that sandboxes start from, or else the newest that is running or has failed."""
        if not (found := await self._records_of(name)):
            return None
        unready = (each for each in found.builds if each.status is not Status.READY)
        return found.tagged(DEFAULT_TAG) or next(unready, None)

    async def start(self, name: str, *, force: bool = False) -> Build:
        """Starts a build, or returns the one that is running."""
        async with self._starting:
            return await self._join_or_begin(catalogue.named(name), force)

    async def provide(self, name: str, patience: float = math.inf) -> None:
        """Returns once the template is ready. The build goes on if the caller gives up."""
        deadline = time.monotonic() + patience
        async with self._starting:
            build = await self.latest(name)
            if not (build and build.status is Status.READY):
                build = await self._join_or_begin(catalogue.named(name), False)
        while build.status is Status.BUILDING:
            if time.monotonic() > deadline:
                raise StillBuilding(await self._progress(name, build))
            await asyncio.sleep(_LOOK_SECONDS)
            if not (found := await self._records_of(name)):
                raise NotFound(f"template {name!r} was deleted while it was being built")
            build = found.build(build.id)
        if failure := build.failure:
            raise NotFound(
                f"template {name!r} could not be built{_at(name, failure.step)}: "
                f"{failure.message}. The next use tries again"
            )

    async def provide_each(self, names: tuple[str, ...]) -> None:
        for name in names:
            try:
                await self.provide(name)
            except SpaceError as error:
                log.warning("--prebuild: %s.", error)

    async def _join_or_begin(self, template: PublicTemplate, force: bool) -> Build:
        try:
            return await self._running(template.name) or await self._begin(template, force)
        except Conflict:  # Another node was quicker.
            if running := await self._running(template.name):
                return running
            raise

    async def _records_of(self, name: str) -> Overview | None:
        return await self._registry.find("", Name(SHARED_TEAM, name, None))

    async def _running(self, name: str) -> Build | None:
        if found := await self._records_of(name):
            running = (each for each in found.builds if each.status is Status.BUILDING)
            return next((each for each in running if DEFAULT_TAG in found.tags_of(each)), None)
        return None

    async def _progress(self, name: str, build: Build) -> str:
        seconds = (clock.now() - build.created_at) // 1000
        text = f"template {name!r} is being built for its first use, and has run for {seconds} s"
        for line in await BuildLog(self._database, build.id).read(0, 1, newest_first=True):
            text += f". Its last line{_at(name, line.step)} is {line.message[:200]!r}"
        return f"{text}. The build goes on"


def _at(name: str, step: str | None) -> str:
    if step and step.isdigit():
        return f" at step {step} of {len(catalogue.named(name).steps)}"
    return " at the last step" if step == "finalize" else ""
