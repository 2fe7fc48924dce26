"""Removing what nothing needs any more, from a node's shelves and from the bucket."""

import asyncio
import dataclasses

from core.builds.layers import Layers
from core.cluster.depot import Depot
from core.cluster.shelves import SharedShelves
from core.sandboxes.shelves import Shelf
from core.sandboxes.upkeep import Chore
from core.storage.store import Store
from core.templates.model import Status
from core.templates.registry import Registry

_UNRECORDED = 3600  # A checkpoint may be on a shelf for so long before its record is written.
_UNUSED, _UNUSED_IF_CRAMPED, _AMPLE_ROOM = 86400, 1800, 10 * 2**30


@dataclasses.dataclass(frozen=True)
class Sweeping:
    store: Store
    shelves: SharedShelves
    depot: Depot
    registry: Registry
    layers: Layers

    def chores(self) -> list[Chore]:
        return [(self._sweep_shelves, 60), (self.depot.collect, 60)]

    async def _sweep_shelves(self) -> None:
        """A node that deletes a record removes its own copy alone."""
        ready = {build.place for build in await self.registry.with_status(Status.READY)}
        await self.shelves.evict(Shelf.BUILDS, _UNRECORDED, but=ready)
        await self.shelves.evict(Shelf.LAYERS, _UNRECORDED, but=set(await self.layers.places()))
        is_cramped = await asyncio.to_thread(self.store.room.left) < _AMPLE_ROOM
        await self.shelves.evict(Shelf.BUILDS, _UNUSED_IF_CRAMPED if is_cramped else _UNUSED)
