"""Removing what nothing needs any more, from a node's checkpoint store and from the bucket."""

import asyncio
import dataclasses

from core.builds.layers import Layers
from core.host.periodic import Job
from core.machines.checkpoints.object_store import ObjectStore
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.model.checkpoint_id import CheckpointKind
from core.storage.store import Store
from core.templates.model import Status
from core.templates.registry import Registry

_UNRECORDED = 3600  # A checkpoint may be in the store for so long before its record is written.
_UNUSED, _UNUSED_IF_CRAMPED, _AMPLE_ROOM = 86400, 1800, 10 * 2**30


@dataclasses.dataclass(frozen=True)
class Sweeping:
    store: Store
    checkpoints: SharedCheckpointStore
    object_store: ObjectStore
    registry: Registry
    layers: Layers

    def jobs(self) -> list[Job]:
        return [(self._sweep, 60), (self.object_store.collect, 60)]

    async def _sweep(self) -> None:
        """A node that deletes a record removes its own copy alone."""
        ready = {build.checkpoint for build in await self.registry.with_status(Status.READY)}
        await self.checkpoints.evict(CheckpointKind.BUILDS, _UNRECORDED, but=ready)
        layers = set(await self.layers.checkpoints())
        await self.checkpoints.evict(CheckpointKind.LAYERS, _UNRECORDED, but=layers)
        is_cramped = await asyncio.to_thread(self.store.room.left) < _AMPLE_ROOM
        unused_for = _UNUSED_IF_CRAMPED if is_cramped else _UNUSED
        await self.checkpoints.evict(CheckpointKind.BUILDS, unused_for)
