"""A checkpoint is a directory that holds all that is needed to start a sandbox.

Templates, suspended sandboxes, snapshots and the sources of forks are all checkpoints.

    manifest.json   a `Manifest`
    disk.ext4       the sandbox's own disk: a reflink
    state, memory   a microVM's devices and memory, if the manifest has a `vm`
    ...             each file that the manifest names: a hard link into the store's blobs

A checkpoint has no parent, so deleting one never breaks another. It also keeps the Firecracker and
the agent that made it, so an upgrade of the server does not change them.
"""

import copy
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from core.host import files
from core.host.cache import Artifact
from core.model.errors import Unrestorable
from core.model.sandbox import Size
from core.storage.store import clone

FORMAT = 1
MANIFEST, DISK, STATE, MEMORY = "manifest.json", "disk.ext4", "state", "memory"
TEMPLATE = "template.ext4"  # The read-only layer below a container's disk.
# A cluster's bucket stores only the differences from these: the template's own disk and memory.
BASIS = {DISK: "basis.ext4", MEMORY: "basis.memory"}


class Vm(msgspec.Struct, frozen=True):
    """What a memory image depends on."""

    size: Size
    cpu_model: str
    agent_protocol: int
    files: dict[str, str]


class Manifest(msgspec.Struct, frozen=True):
    format: int
    files: dict[str, str]  # Maps each file that the disk depends on to its blob's name.
    vm: Vm | None = None

    @property
    def blobs(self) -> dict[str, str]:
        return self.files | (self.vm.files if self.vm else {})


class _BadManifest(Unrestorable):
    pass


class _Version(msgspec.Struct):
    format: int


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Every method blocks."""

    path: Path
    manifest: Manifest

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            text = (path / MANIFEST).read_bytes()
            if msgspec.json.decode(text, type=_Version).format > FORMAT:
                raise Unrestorable("a later release of SPACE saved it")
            return cls(path, msgspec.json.decode(text, type=Manifest))
        except FileNotFoundError:
            (path / DISK).stat()  # Raises if it is gone altogether.
            raise _BadManifest("its manifest is missing") from None
        except ValueError as error:
            raise _BadManifest(f"its manifest is damaged ({error})") from None

    @classmethod
    def read_for(cls, path: Path, *, memory: bool) -> "Checkpoint":
        """Like `read`, but rebuilds a lost or damaged manifest if only the files are wanted."""
        try:
            return cls.read(path)
        except _BadManifest:
            if memory:
                raise
        return cls(
            path, Manifest(FORMAT, {f.name: Artifact.of(f).digest for f in path.glob(TEMPLATE)})
        )

    @classmethod
    def create(cls, directory: Path, blobs: Mapping[str, Path]) -> "Checkpoint":
        """Turns a directory that already has a disk into a checkpoint."""
        return cls(directory, Manifest(FORMAT, link_blobs(directory, blobs)))._write_manifest()

    def copy_to(self, directory: Path, *, memory: bool) -> "Checkpoint":
        """Copies by links, in the same time whatever the size. Nothing is flushed to the disk."""
        manifest = self.manifest if memory else msgspec.structs.replace(self.manifest, vm=None)
        vm_files = [*manifest.vm.files, STATE, MEMORY] if manifest.vm else []
        for name in (*manifest.files, *vm_files):
            os.link(self.path / name, directory / name)  # Reflinks would share no page cache.
        clone(self.path / DISK, directory / DISK)
        return Checkpoint(directory, manifest)._write_manifest()

    def rebase(self, bases: Mapping[str, Path]) -> None:
        """Sets the basis files. `bases` has a blob for the disk, and one for any memory."""
        for name in bases:
            (self.path / BASIS[name]).unlink(missing_ok=True)
        manifest = copy.deepcopy(self.manifest)
        manifest.files.update(link_blobs(self.path, {BASIS[DISK]: bases[DISK]}))
        if manifest.vm:
            manifest.vm.files.update(link_blobs(self.path, {BASIS[MEMORY]: bases[MEMORY]}))
        files.write(self.path / MANIFEST, msgspec.json.encode(manifest))

    def damage(self) -> str | None:
        """Says what is wrong with the memory image, as far as can be seen without reading it."""
        if (vm := self.manifest.vm) is None:
            return None
        for name in (*vm.files, STATE, MEMORY):
            if not (self.path / name).is_file():
                return f"its file {name} is missing"
        for name in (STATE, MEMORY):
            if (self.path / name).stat().st_mtime_ns != 0:
                return f"its file {name} has been changed since it was saved"
        if (self.path / MEMORY).stat().st_size != vm.size.memory_mb * 2**20:
            return f"its file {MEMORY} has the wrong size"
        return None

    def _write_manifest(self) -> "Checkpoint":
        (self.path / MANIFEST).write_bytes(msgspec.json.encode(self.manifest))
        return self


def link_blobs(directory: Path, blobs: Mapping[str, Path]) -> dict[str, str]:
    """Hard-links blobs from `Store.keep` into a directory. Returns each file's blob name."""
    for name, blob in blobs.items():
        os.link(blob, directory / name)
    return {name: blob.parent.name for name, blob in blobs.items()}


def seal(file: Path) -> None:
    """Zeroes the mtime, so that any write shows. A checksum would read all memory at a resume."""
    file.chmod(0o444)
    os.utime(file, ns=(0, 0))
