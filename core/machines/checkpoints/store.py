"""Where checkpoints are kept. Above the node, one is known by its `CheckpointId` alone."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from core.host import files
from core.machines.checkpoints.checkpoint import Checkpoint
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import NotFound
from core.storage.store import Store
from core.templates.model import Template


class CheckpointStore:
    """On one machine. The methods that do nothing here are for a cluster, and its bucket."""

    def __init__(self, store: Store) -> None:
        self._directories = {shelf: store.directory(shelf) for shelf in CheckpointKind}

    def path(self, place: CheckpointId) -> Path:
        return self._directories[place.shelf] / place.name

    async def has(self, place: CheckpointId) -> bool:
        return await asyncio.to_thread(self.path(place).exists)

    async def publish(self, layer: CheckpointId, build: CheckpointId) -> None:
        """Makes a template's checkpoint of its build's last layer."""

        await self.copy(layer, build)

    async def copy(self, source: CheckpointId, target: CheckpointId) -> None:
        def copy() -> None:
            with files.staged_directory(self.path(target)) as stage:
                try:
                    Checkpoint.read(self.path(source)).copy_to(stage, memory=True)
                except FileNotFoundError:
                    raise NotFound("what was to be copied has been deleted") from None

        await asyncio.to_thread(copy)

    async def remove(self, place: CheckpointId) -> None:
        await asyncio.to_thread(files.remove_tree, self.path(place))

    async def remove_generations(self, sandbox_id: str) -> None:
        """For when no record says which one is here. It reads the whole shelf."""

        def remove() -> None:
            for path in list(self._directories[CheckpointKind.SUSPENDED].iterdir()):
                if path.name.partition(".")[0] == sandbox_id:
                    files.remove_tree(path)

        await asyncio.to_thread(remove)

    async def others_than(self, wanted: Collection[CheckpointId]) -> list[CheckpointId]:
        def find() -> list[CheckpointId]:
            homes = self._directories.items()
            found = (
                CheckpointId(shelf, path.name) for shelf, home in homes for path in home.iterdir()
            )
            return [place for place in found if place not in wanted]

        return await asyncio.to_thread(find)

    async def prepare_origin(self, origin: Checkpoint, template: Template) -> None:
        """Before a sandbox starts from it."""

    async def send(self, place: CheckpointId, *, memory: bool = True) -> str | None:
        """Makes it available to other nodes, and returns the key that they `fetch` it by."""
        return None

    async def key_of(self, place: CheckpointId) -> str | None:
        """What `send` returned for it, on any node."""
        return None

    async def fetch(self, place: CheckpointId, key: str | None = None) -> None:
        """Brings it here. A build needs no key."""
