"""A sandbox at rest: a directory that holds all that is needed to start it.

Templates, suspended sandboxes, snapshots and the sources of forks are all checkpoints.

    manifest.json   a `Manifest`
    disk.ext4       the sandbox's own disk: a reflink
    state, memory   a microVM's devices and memory, if the manifest has a `vm`
    ...             each file that the manifest names: a hard link into the store's blobs

So a checkpoint has no parent, and deleting one never breaks another. It also keeps the Firecracker
and the agent that made it, whatever the server is upgraded to.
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
TEMPLATE = "template.ext4"  # What a container's disk lies over.
# In a cluster: the template's own disk and memory, from which the bucket keeps the differences.
BASIS = {DISK: "basis.ext4", MEMORY: "basis.memory"}


class Vm(msgspec.Struct, frozen=True):
    """What a memory image depends on."""

    size: Size
    cpu_model: str
    agent_protocol: int
    files: dict[str, str]


class Manifest(msgspec.Struct, frozen=True):
    format: int
    files: dict[str, str]  # What the disk depends on: each file's name in the store, by that here.
    vm: Vm | None = None

    @property
    def blobs(self) -> dict[str, str]:
        return self.files | (self.vm.files if self.vm else {})


class _Illegible(Unrestorable):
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
            raise _Illegible("its manifest is missing") from None
        except ValueError as error:
            raise _Illegible(f"its manifest is damaged ({error})") from None

    @classmethod
    def read_for(cls, path: Path, *, memory: bool) -> "Checkpoint":
        """The files can do without a manifest."""
        try:
            return cls.read(path)
        except _Illegible:
            if memory:
                raise
        return cls(
            path, Manifest(FORMAT, {f.name: Artifact.of(f).digest for f in path.glob(TEMPLATE)})
        )

    @classmethod
    def around(cls, directory: Path, blobs: Mapping[str, Path]) -> "Checkpoint":
        """Makes a checkpoint of a directory that has its disk."""
        return cls(directory, Manifest(FORMAT, link_blobs(directory, blobs)))._described()

    def copy_to(self, directory: Path, *, memory: bool) -> "Checkpoint":
        """Takes the same time whatever the size. Nothing is flushed to the disk."""
        manifest = self.manifest if memory else msgspec.structs.replace(self.manifest, vm=None)
        of_the_vm = [*manifest.vm.files, STATE, MEMORY] if manifest.vm else []
        for name in (*manifest.files, *of_the_vm):
            os.link(self.path / name, directory / name)  # Reflinks would share no page cache.
        clone(self.path / DISK, directory / DISK)
        return Checkpoint(directory, manifest)._described()

    def rebase(self, bases: Mapping[str, Path]) -> None:
        """Takes a blob for the disk, and one for any memory."""
        for name in bases:
            (self.path / BASIS[name]).unlink(missing_ok=True)
        manifest = copy.deepcopy(self.manifest)
        manifest.files.update(link_blobs(self.path, {BASIS[DISK]: bases[DISK]}))
        if manifest.vm:
            manifest.vm.files.update(link_blobs(self.path, {BASIS[MEMORY]: bases[MEMORY]}))
        files.write(self.path / MANIFEST, msgspec.json.encode(manifest))

    def damage(self) -> str | None:
        """What is wrong with the memory image, as far as shows without reading it."""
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

    def _described(self) -> "Checkpoint":
        (self.path / MANIFEST).write_bytes(msgspec.json.encode(self.manifest))
        return self


def link_blobs(directory: Path, blobs: Mapping[str, Path]) -> dict[str, str]:
    """Takes what `Store.keep` returns, and returns each file's name there."""
    for name, blob in blobs.items():
        os.link(blob, directory / name)
    return {name: blob.parent.name for name, blob in blobs.items()}


def seal(file: Path) -> None:
    """Any later write shows in the time. A checksum would cost a read of all memory each resume."""
    file.chmod(0o444)
    os.utime(file, ns=(0, 0))
