"""This host's checkpoints, each in a directory that its id names."""

import asyncio
import contextlib
from collections.abc import Collection
from pathlib import Path

from core.host import files
from core.machines.checkpoints.checkpoint import DISK, MEMORY, Checkpoint
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import NotFound
from core.storage.store import Store
from core.templates.model import Template


class CheckpointStore:
    """The store of a single server. A cluster's `shared` store overrides the empty methods."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._directories = {kind: store.directory(kind) for kind in CheckpointKind}

    def path(self, checkpoint: CheckpointId) -> Path:
        return self._directories[checkpoint.kind] / checkpoint.name

    async def has(self, checkpoint: CheckpointId) -> bool:
        return await asyncio.to_thread(self.path(checkpoint).exists)

    def size_of(self, checkpoint: CheckpointId) -> int:
        """The bytes that its disk and memory would take if they shared nothing. Blocks."""
        size = 0
        for name in (DISK, MEMORY):
            with contextlib.suppress(FileNotFoundError):
                size += 512 * (self.path(checkpoint) / name).stat().st_blocks
        return size

    async def publish(self, layer: CheckpointId, build: CheckpointId, team_id: str) -> None:
        """Makes a template's checkpoint from the last layer of its build."""
        await self.copy(layer, build)

    async def copy(self, source: CheckpointId, target: CheckpointId) -> None:
        def copy() -> None:
            with files.staged_directory(self.path(target)) as stage:
                try:
                    Checkpoint.read(self.path(source)).copy_to(stage, memory=True)
                except FileNotFoundError:
                    raise NotFound("what was to be copied has been deleted") from None

        await asyncio.to_thread(copy)

    async def remove(self, checkpoint: CheckpointId) -> None:
        await asyncio.to_thread(files.remove_tree, self.path(checkpoint))

    async def remove_generations(self, sandbox_id: str) -> None:
        """Removes every checkpoint of a sandbox, for when no record says which one is here."""

        def remove() -> None:
            for path in list(self._directories[CheckpointKind.SUSPENDED].iterdir()):
                if path.name.partition(".")[0] == sandbox_id:
                    files.remove_tree(path)

        await asyncio.to_thread(remove)

    async def others_than(self, wanted: Collection[CheckpointId]) -> list[CheckpointId]:
        def find() -> list[CheckpointId]:
            homes = self._directories.items()
            found = (
                CheckpointId(kind, path.name) for kind, home in homes for path in home.iterdir()
            )
            return [checkpoint for checkpoint in found if checkpoint not in wanted]

        return await asyncio.to_thread(find)

    async def collect(self) -> None:
        """Removes the files that no checkpoint links to any more."""
        await asyncio.to_thread(self._store.collect)

    async def prepare_source(self, source: Checkpoint, template: Template) -> None:
        """Called before a sandbox starts from a checkpoint of the boot cache."""

    async def send(
        self, checkpoint: CheckpointId, team_id: str, *, memory: bool = True
    ) -> str | None:
        """Makes it available to other nodes, and returns the key that they `fetch` it by."""
        return None

    async def key_of(self, checkpoint: CheckpointId) -> str | None:
        """Returns the key that `send` gave the checkpoint, on whichever node that was."""
        return None

    async def fetch(self, checkpoint: CheckpointId, key: str | None = None) -> None:
        """Brings a checkpoint to this host. A build is found without a key."""
