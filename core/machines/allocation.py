"""The directory, cgroup and user ids of one sandbox. The next server can find each by its id.

The directory has the layout of a checkpoint, with a disk that is still being written.
"""

import contextlib
from pathlib import Path

from core.host import files, uids
from core.host.cgroups import FULL_WEIGHT, UNLIMITED, Limits
from core.machines.checkpoints.checkpoint import DISK, MANIFEST, Checkpoint, Manifest
from core.model.errors import NotFound, Unrestorable
from core.network.namespace import NetworkNamespace
from core.storage.store import Store


class Allocation:
    def __init__(self, sandbox_id: str, store: Store) -> None:
        self.id = sandbox_id
        self.store = store
        self.directory = store.path / "sandboxes" / sandbox_id
        self.disk = self.directory / DISK
        self.cgroup = store.data.cgroup.child(sandbox_id)
        self.descriptors = contextlib.ExitStack()  # What the server holds open for the sandbox.
        self.network: NetworkNamespace | None = None  # Set by `Runtime.lay_out`.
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
        """Syncs the files, so that after a power cut the sandbox can boot from its disk."""
        for name in (DISK, MANIFEST, *manifest.files):
            files.sync(self.directory / name)
        files.sync(self.directory)
        files.sync(self.directory.parent)

    def save(self, path: Path, *, memory: bool) -> None:
        """Makes a checkpoint at `path`. The sandbox must be frozen or dead."""
        with files.staged_directory(path) as stage:
            Checkpoint.read_for(self.directory, memory=memory).copy_to(stage, memory=memory)

    def claim(self, limits: Limits = UNLIMITED) -> int:
        """Makes the cgroup, and returns the first of the sandbox's user ids. May be repeated."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.cgroup.create(limits)
        self.cgroup.set_weight(FULL_WEIGHT)
        self._uid = self._uid or uids.claim(self.directory)
        return self._uid

    def remove(self) -> None:
        """Kills the sandbox and frees whichever parts exist. Blocks; may be repeated."""
        self.cgroup.destroy()
        self.descriptors.close()
        uids.release(self.directory)
        files.remove_tree(self.directory)


def existing_ids(store: Store) -> list[str]:
    """Returns the id of every allocation of which any part exists. Blocks."""
    ids = {child.name for child in store.directory("sandboxes").iterdir()}
    return sorted(ids | store.data.cgroup.children())
