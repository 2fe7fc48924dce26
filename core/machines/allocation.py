"""The directory, cgroup and user ids of one sandbox. The next server can find each by its id.

The directory has the layout of a checkpoint, with a disk that is still being written.
"""

import contextlib
from pathlib import Path

from core.host import files, uids
from core.host.cgroups import UNLIMITED, Cgroup, Limits
from core.machines.checkpoints.checkpoint import DISK, MANIFEST, Checkpoint, Manifest
from core.model.errors import NotFound, Unrestorable
from core.network.namespace import NetworkNamespace
from core.storage.store import Store


class Allocation:
    def __init__(self, sandbox_id: str, store: Store, tree: Cgroup) -> None:
        self.id = sandbox_id
        self.store = store
        self.directory = store.path / "sandboxes" / sandbox_id
        self.cgroup = tree.child(sandbox_id)
        self.descriptors = contextlib.ExitStack()  # What the server holds open for the sandbox.
        self.network: NetworkNamespace | None = None  # Once its runtime has laid it out.
        self._uid: int | None = None

    def fill(self, source: Path, *, memory: bool) -> Manifest:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            saved = Checkpoint.read_for(source, memory=memory)
            if memory and (damage := saved.damage()):
                raise Unrestorable(damage)
            return saved.copy_to(self.directory, memory=memory).manifest
        except FileNotFoundError:
            raise NotFound("what the sandbox was to start from has been deleted") from None

    def flush(self, manifest: Manifest) -> None:
        """From here on, a power cut leaves a disk that the sandbox can boot from."""
        for name in (DISK, MANIFEST, *manifest.files):
            files.sync(self.directory / name)
        files.sync(self.directory)
        files.sync(self.directory.parent)

    def has_disk(self) -> bool:
        return (self.directory / DISK).exists()

    def save(self, path: Path, *, memory: bool) -> None:
        """Makes a checkpoint. Nothing may be running here."""
        with files.staged_directory(path) as stage:
            Checkpoint.read_for(self.directory, memory=memory).copy_to(stage, memory=memory)

    def claim(self, limits: Limits = UNLIMITED) -> int:
        """Makes the cgroup, and returns the first of the sandbox's user ids. May be repeated."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.cgroup.create(limits)
        self._uid = self._uid or uids.claim(self.directory)
        return self._uid

    def remove(self) -> None:
        """Kills the sandbox and frees whichever parts exist. Blocks; may be repeated."""
        self.cgroup.destroy()
        self.descriptors.close()
        uids.release(self.directory)
        files.remove_tree(self.directory)


class Allocations:
    def __init__(self, store: Store, tree: Cgroup) -> None:
        self._store = store
        self.tree = tree

    def of(self, sandbox_id: str) -> Allocation:
        return Allocation(sandbox_id, self._store, self.tree)

    def existing(self) -> list[str]:
        """The id of every allocation of which any part exists."""
        ids = {child.name for child in self._store.directory("sandboxes").iterdir()}
        return sorted(ids | self.tree.children())
