"""Where checkpoints are kept. Above the node, one is known by its `Place` alone."""

import asyncio
import enum
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from core.errors import NotFound
from core.runtimes.checkpoint import Checkpoint
from core.storage import files
from core.storage.store import Store
from core.templates import Template


class Shelf(enum.StrEnum):
    SUSPENDED = "suspended"  # Counts only while a record says "suspended", with that generation.
    BUILDS = "builds"  # Of templates, and snapshots.
    LAYERS = "layers"  # The build cache.
    FORKS = "forks"  # For as long as one request takes.


class Place(NamedTuple):
    shelf: Shelf
    name: str

    @classmethod
    def of_suspended(cls, sandbox_id: str, generation: int) -> "Place":
        return cls(Shelf.SUSPENDED, f"{sandbox_id}.{generation}" if generation else sandbox_id)


class Shelves:
    """On one machine. The methods that do nothing here are for a cluster, and its bucket."""

    def __init__(self, store: Store) -> None:
        self._directories = {shelf: store.directory(shelf) for shelf in Shelf}

    def path(self, place: Place) -> Path:
        return self._directories[place.shelf] / place.name

    async def has(self, place: Place) -> bool:
        return await asyncio.to_thread(self.path(place).exists)

    async def publish(self, layer: Place, build: Place) -> None:
        """Makes a template's checkpoint of its build's last layer."""

        await self.copy(layer, build)

    async def copy(self, source: Place, target: Place) -> None:
        def copy() -> None:
            with files.staged_directory(self.path(target)) as stage:
                try:
                    Checkpoint.read(self.path(source)).copy_to(stage, memory=True)
                except FileNotFoundError:
                    raise NotFound("what was to be copied has been deleted") from None

        await asyncio.to_thread(copy)

    async def remove(self, place: Place) -> None:
        await asyncio.to_thread(files.remove_tree, self.path(place))

    async def remove_generations(self, sandbox_id: str) -> None:
        """For when no record says which one is here. It reads the whole shelf."""

        def remove() -> None:
            for path in list(self._directories[Shelf.SUSPENDED].iterdir()):
                if path.name.partition(".")[0] == sandbox_id:
                    files.remove_tree(path)

        await asyncio.to_thread(remove)

    async def others_than(self, wanted: Collection[Place]) -> list[Place]:
        def find() -> list[Place]:
            homes = self._directories.items()
            found = (Place(shelf, path.name) for shelf, home in homes for path in home.iterdir())
            return [place for place in found if place not in wanted]

        return await asyncio.to_thread(find)

    async def prepare_origin(self, origin: Checkpoint, template: Template) -> None:
        """Before a sandbox starts from it."""

    async def send(self, place: Place, *, memory: bool = True) -> str | None:
        """Makes it available to other nodes, and returns the key that they `fetch` it by."""
        return None

    async def key_of(self, place: Place) -> str | None:
        """What `send` returned for it, on any node."""
        return None

    async def fetch(self, place: Place, key: str | None = None) -> None:
        """Brings it here. A build needs no key."""
