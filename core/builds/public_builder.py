"""Builds a public template like any other, unless the machine's cache has its disk already."""

import asyncio
import logging

from core.builds.builder import Builder
from core.builds.layers import Layer
from core.builds.recipe import Action
from core.host.files import full_disk_named
from core.model.checkpoint_id import CheckpointId
from core.model.errors import BuildFailed, Unrestorable
from core.templates.model import Build

# The disk trusts the gateway of the server that made it, and Java on it trusts no other.
_RENEW_TRUST = Action("run", ("update-ca-certificates --fresh",))


class PublicBuilder(Builder):
    _installed: CheckpointId | None = None  # The last step's layer, if the cache lacks it.

    async def run(self) -> Build:
        try:
            built = await super().run()
        except BuildFailed as error:
            if trouble := await self._deps.network_trouble(self._sandbox.last_id):
                raise BuildFailed(f"{trouble}. As a result, {error}") from None
            raise
        if self._installed:  # Only now, so that the cache has no disk that does not start.
            await self._keep(self._installed)
        return built

    async def _run_steps(self) -> None:
        if not self._forced and (layer := await self._from_the_cache()):
            self._top = layer.checkpoint
            await self._apply("Trusting this server's gateway", _RENEW_TRUST)
        else:
            await super()._run_steps()
            assert isinstance(self._top, CheckpointId)
            self._installed = self._top

    async def _from_the_cache(self) -> Layer | None:
        deps, steps = self._deps, self._recipe.steps
        if not (entry := await asyncio.to_thread(deps.disks.find, self._name, steps)):
            return None
        self._log.say("Copying the template's disk from this machine's cache")
        if layer := await self._cached_layer(key := deps.disks.key(steps)):
            return layer
        await deps.layers.add(self._team_id, key, layer := Layer())
        path = deps.checkpoints.path(layer.checkpoint)
        try:
            with full_disk_named():
                await deps.locks.finish(
                    asyncio.to_thread(deps.disks.restore, entry, path, deps.store)
                )
        except (Unrestorable, FileNotFoundError, ValueError):
            self._log.say("That copy is damaged, so it will be replaced.", logging.WARNING)
            return None
        return layer

    async def _keep(self, layer: CheckpointId) -> None:
        deps = self._deps
        what = self._name, self._recipe.steps, deps.checkpoints.path(layer), deps.store
        try:
            await deps.locks.finish(asyncio.to_thread(deps.disks.keep, *what))
        except OSError as error:
            self._log.say(f"This machine's cache could not keep a copy: {error}", logging.WARNING)
