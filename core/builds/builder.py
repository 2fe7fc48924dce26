"""Runs one build, from recipe to checkpoint. It starts a sandbox only for uncached steps."""

import dataclasses
import logging
from collections.abc import Awaitable, Callable

from core.builds import pull
from core.builds.build_sandbox import SCRIPTS, BuildSandbox
from core.builds.disk_cache import DiskCache
from core.builds.layers import Layer, Layers, key_of
from core.builds.logs import BuildLog
from core.builds.recipe import DEFAULT_READY, Action, Recipe, plan
from core.builds.uploads import Uploads
from core.host.files import full_disk_named
from core.machines.checkpoints.store import CheckpointStore
from core.machines.launcher import Runtime
from core.model.checkpoint_id import CheckpointId
from core.model.errors import BuildFailed
from core.model.settings import Settings
from core.model.template import Defaults, Startup
from core.sandboxes.drafts import Drafts
from core.sandboxes.locks import Locks
from core.sandboxes.scratch import Scratch
from core.sandboxes.startup import start_services, start_up
from core.sandboxes.stored import StoredBytes
from core.storage.store import Store
from core.templates.catalog import Catalog
from core.templates.model import Build, Entry, Status, Template

_DEFAULT_USER = "user"


@dataclasses.dataclass(frozen=True)
class Dependencies:
    settings: Settings
    catalog: Catalog
    drafts: Drafts
    scratch: Scratch
    locks: Locks
    runtime: Runtime
    checkpoints: CheckpointStore
    store: Store
    puller: Template
    layers: Layers
    uploads: Uploads
    stored_bytes: StoredBytes
    disks: DiskCache
    network_trouble: Callable[[str], Awaitable[str | None]]  # What a sandbox could not reach.


class Builder:
    def __init__(
        self, deps: Dependencies, template: Entry, build: Build, recipe: Recipe, log: BuildLog
    ) -> None:
        self._deps, self._team_id, self._name = deps, template.team_id, template.alias
        self._build, self._recipe, self._log = build, recipe, log
        self._sandbox = BuildSandbox(deps.scratch, deps.drafts, template, log)
        self._size = build.size
        self._forced = recipe.force
        # The latest layer's disk, and the user, directory and variables that steps have set.
        self._top: Template | CheckpointId = deps.catalog.base
        self._defaults = deps.catalog.base.defaults

    async def run(self) -> Build:
        try:
            self._log.step = "base"
            await (self._from_image if self._recipe.image else self._from_template)()
            await self._run_steps()
            self._log.step = "finalize"
            return await self._finalize()
        finally:
            await self._sandbox.close()

    async def _run_steps(self) -> None:
        for number, step in enumerate(self._recipe.steps, start=1):
            self._log.step = str(number)
            self._forced |= step.force
            action, after = plan(step, self._defaults)
            title = f"[{number}/{len(self._recipe.steps)}] {step}"
            if action:
                await self._apply(title, action)
            else:
                self._log.say(title)
            self._defaults = after

    async def _from_template(self) -> None:
        parent = await self._deps.catalog.resolve(self._team_id, self._recipe.parent or "")
        self._log.say(f"FROM TEMPLATE {self._recipe.parent}")
        if not isinstance(parent, Template):
            self._top, self._defaults = parent.build.checkpoint, parent.build.defaults
            self._size = dataclasses.replace(self._size, disk_mb=parent.build.size.disk_mb)

    async def _from_image(self) -> None:
        image = self._recipe.image or ""
        base, settings = self._deps.catalog.base, self._deps.settings

        async def fetch() -> Layer:
            size = dataclasses.replace(self._size, cpus=settings.cpus, memory_mb=settings.memory)
            await self._sandbox.open(self._deps.puller, size, self._deps.puller.defaults)
            try:
                env = await pull.pull(
                    self._sandbox, image, self._recipe.login, settings.registry_mirror
                )
            except BuildFailed as error:
                if not self._recipe.stand_in:
                    raise
                self._log.say(str(error), logging.WARNING)
                await self._sandbox.open(base, self._size, base.defaults)
                warning = f"{image} cannot be pulled, so this server's {base.id} stands in for it."
                return Layer(env=base.defaults.env, warning=warning)
            return Layer(env={**base.defaults.env, **env})

        scripts = [SCRIPTS["pull"], SCRIPTS["adopt"]]
        scripts += [base.image.digest] if self._recipe.stand_in else []
        key = key_of(image, self._size.disk_mb, scripts)
        layer = await self._layer(f"FROM {image}", key, fetch)
        await self._sandbox.close()  # Later steps must not get the puller's size and variables.
        self._defaults = Defaults(_DEFAULT_USER, env=layer.env)
        if not layer.warning:
            await self._apply("Adding the usual programs", Action("provision", ()))
            await self._apply(f"Adding {_DEFAULT_USER}", Action("account", (_DEFAULT_USER,)))

    async def _apply(self, title: str, action: Action) -> None:
        async def perform() -> Layer:
            if not self._sandbox.is_open:
                await self._sandbox.open(self._top, self._size, self._defaults)
            if action.upload:
                archive = self._deps.uploads.read(self._team_id, action.upload)
                await self._sandbox.guest.write("root", "/.upload", archive, {})
            # As in Docker, the working directory comes back if a step has removed it.
            if (cwd := self._defaults.cwd) and action.script in ("run", "hand_over"):
                await self._sandbox.perform(Action("workdir", (cwd, self._defaults.user)))
            is_whole = await self._sandbox.perform(action)
            return Layer(warning=None if is_whole else "Some programs could not be installed.")

        key = key_of(self._top_id, action, SCRIPTS.get(action.script, ""))
        await self._layer(title, key, perform)

    async def _finalize(self) -> Build:
        recipe, defaults, runtime = self._recipe, self._defaults, self._deps.runtime
        if recipe.steps or recipe.image:
            await self._apply(f"Handing files over to {_DEFAULT_USER}", Action("hand_over", ()))
        if recipe.start or recipe.ready:
            start = recipe.start or (defaults.startup.start if defaults.startup else None)
            surroundings = defaults.user, defaults.cwd, defaults.build_env
            startup = Startup(start, recipe.ready or DEFAULT_READY, *surroundings)
            defaults = dataclasses.replace(defaults, startup=startup)

        async def start_afresh() -> Layer:
            await self._sandbox.open(self._top, self._size, defaults)
            await self._sandbox.perform(Action("run", ("true",), defaults.user, defaults.cwd))
            await start_services(self._sandbox.guest, self._deps.settings.start_timeout)
            if startup := defaults.startup:
                timeout = self._ready_timeout(startup)
                await start_up(self._sandbox.guest, startup, {}, timeout, self._log)
            # Without saved memory each sandbox runs the start command itself, so undo its writes.
            if not runtime.saves_memory:
                await self._sandbox.open(self._top, self._size, defaults)
            return Layer()

        key = key_of(self._top_id, defaults, self._size, runtime.recipe)
        title = f"Starting: {(defaults.startup and defaults.startup.start) or 'no command'}"
        layer = await self._layer(title, key, start_afresh, memory=runtime.saves_memory)
        with full_disk_named():
            places = layer.checkpoint, self._build.checkpoint
            await self._deps.locks.finish(self._deps.checkpoints.publish(*places, self._team_id))
        return dataclasses.replace(
            self._build,
            status=Status.READY,
            size=self._size,
            defaults=defaults,
            has_memory=runtime.saves_memory,
        )

    def _ready_timeout(self, startup: Startup) -> int:
        """If every create will run the ready command, the build applies a create's timeout too."""
        settings = self._deps.settings
        if self._deps.runtime.saves_memory or startup.sleep is not None:
            return settings.ready_timeout
        return min(settings.ready_timeout, settings.start_timeout)

    async def _layer(
        self, title: str, key: str, make: Callable[[], Awaitable[Layer]], *, memory: bool = False
    ) -> Layer:
        """Takes a layer from the cache, or else calls `make` and saves the sandbox as the layer."""
        if not self._forced and (layer := await self._cached_layer(key)):
            self._log.say(f"CACHED {title}")
            await self._sandbox.close()
        else:
            self._log.say(title)
            layer = await make()
            # Record the layer before saving it, so that a crash leaves no unlisted checkpoint.
            await self._deps.layers.add(self._team_id, key, layer)
            await self._sandbox.save(layer.checkpoint, memory=memory)
        if layer.warning:
            self._log.say(layer.warning, logging.WARNING)
        self._top = layer.checkpoint
        return layer

    async def _cached_layer(self, key: str) -> Layer | None:
        layer = await self._deps.layers.find(self._team_id, key)
        # The files may be missing, because backups leave layers out and each node has its own.
        return layer if layer and await self._deps.checkpoints.has(layer.checkpoint) else None

    @property
    def _top_id(self) -> object:
        top = self._top
        return (top.image.digest, self._size.disk_mb) if isinstance(top, Template) else top
