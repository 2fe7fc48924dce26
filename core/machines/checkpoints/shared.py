"""A node's checkpoints. The bucket has all the lasting ones, and this store is a cache of it.

A template's disk and memory become blobs, which every checkpoint that descends from it links to as
its basis. A checkpoint is stored as its differences from those, and each blob is stored once.
"""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Collection
from pathlib import Path

import msgspec

from core.host import files
from core.machines.checkpoints.checkpoint import (
    BASIS,
    DISK,
    FORMAT,
    MEMORY,
    STATE,
    TEMPLATE,
    Checkpoint,
    Manifest,
    link_blobs,
    seal,
)
from core.machines.checkpoints.objects import BLOBS, Object, ObjectStore
from core.machines.checkpoints.single_flight import SingleFlight
from core.machines.checkpoints.store import CheckpointStore
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import Elsewhere, NotFound, Unavailable, Unrestorable
from core.storage.pack import Part
from core.storage.store import Store, clone
from core.teams.keyring import SERVER
from core.templates.model import Template

_UNTIL_RECORDED = 600
_BLOB_RETENTION = 86400  # How long after its last use a blob is kept, if no checkpoint needs it.


class SharedCheckpointStore(CheckpointStore):
    def __init__(self, store: Store, object_store: ObjectStore) -> None:
        super().__init__(store)
        self._object_store = object_store
        self._incoming = store.path / "incoming"
        files.remove_tree(self._incoming)
        self._transfers: SingleFlight[object] = SingleFlight(remember=False)
        self._sent: SingleFlight[str] = SingleFlight(remember=False)
        self._based: SingleFlight[None] = SingleFlight(remember=False)

    async def prepare_source(self, source: Checkpoint, template: Template) -> None:
        def give_basis() -> None:
            current = Checkpoint.read(source.path)
            if current.manifest.vm and BASIS[MEMORY] not in current.manifest.vm.files:
                memory = self._as_blob(source.path / MEMORY, secrets.token_hex(16))
                current.rebase({DISK: self._store.keep(template.image), MEMORY: memory})

        if TEMPLATE not in source.manifest.files:  # A container's disk starts blank.
            await self._based.get(source.path, lambda: asyncio.to_thread(give_basis))

    async def publish(self, layer: CheckpointId, build: CheckpointId, team_id: str) -> None:
        def give_basis() -> None:
            made = Checkpoint.read(self.path(build))
            names = (DISK, MEMORY) if made.manifest.vm else (DISK,)
            # Named after the layer, so that an unchanged rebuild stores nothing again.
            made.rebase({n: self._as_blob(made.path / n, f"{layer.name}-{n[0]}") for n in names})

        await super().publish(layer, build, team_id)
        await asyncio.to_thread(give_basis)
        await self.send(build, team_id)

    async def send(self, checkpoint: CheckpointId, team_id: str, *, memory: bool = True) -> str:
        saved = await asyncio.to_thread(Checkpoint.read, self.path(checkpoint))
        manifest = saved.manifest if memory else msgspec.structs.replace(saved.manifest, vm=None)
        needs = [
            await self._send_blob(
                team_id if is_built(digest) else SERVER, digest, saved.path / name
            )
            for name, digest in manifest.blobs.items()
        ]
        return await self._object_store.put(
            team_id, *checkpoint, _parts(saved.path, manifest), _UNTIL_RECORDED, manifest, needs
        )

    async def key_of(self, checkpoint: CheckpointId) -> str | None:
        stored = await self._object_store.objects.find(*checkpoint, hold=_UNTIL_RECORDED)
        return stored.key if stored else None

    async def fetch(self, checkpoint: CheckpointId, key: str | None = None) -> None:
        if key:
            await self._receive(checkpoint, await self._object_store.objects.get(key))
        elif checkpoint.kind is CheckpointKind.BUILDS:
            await self._transfers.get(checkpoint, lambda: self._fetch_build(checkpoint))

    async def cached(self) -> list[str]:
        """Returns the ids of the builds on this node, the most recently used first."""
        ages = await asyncio.to_thread(files.ages, self._directories[CheckpointKind.BUILDS])
        return [path.name for path in sorted(ages, key=ages.__getitem__)]

    async def evict(
        self, kind: CheckpointKind, unused_for: int, but: Collection[CheckpointId] = ()
    ) -> None:
        for path, age in (await asyncio.to_thread(files.ages, self._directories[kind])).items():
            checkpoint = CheckpointId(kind, path.name)
            if age > unused_for and checkpoint not in but:
                await self.remove(checkpoint)

    async def _fetch_build(self, checkpoint: CheckpointId) -> None:
        try:
            await asyncio.to_thread(os.utime, self.path(checkpoint))
        except FileNotFoundError:
            stored = await self._object_store.objects.find(*checkpoint)
            try:
                await self._receive(checkpoint, stored)
            except Unavailable as error:  # Another node may have it in its cache.
                raise Elsewhere(str(error)) from None

    async def _receive(self, checkpoint: CheckpointId, stored: Object | None) -> None:
        if not (stored and (manifest := stored.manifest)):
            raise NotFound("what the sandbox was to start from has been deleted")
        if manifest.format > FORMAT:
            raise Unrestorable("a later release of SPACE saved it")
        blobs = {name: await self._blob(stored, digest) for name, digest in manifest.blobs.items()}

        def keep(download: Path) -> None:
            for name in (STATE, MEMORY) if manifest.vm else ():
                seal(download / name)
            with files.staged_directory(self.path(checkpoint)) as stage:
                Checkpoint(download, manifest).copy_to(stage, memory=True)

        async with self._scratch() as download:
            await asyncio.to_thread(link_blobs, download, blobs)
            await self._object_store.get(stored, _parts(download, manifest))
            await asyncio.to_thread(keep, download)

    async def _send_blob(self, owner: str, digest: str, file: Path) -> str:
        async def send() -> str:
            if known := await self._object_store.find_blob(owner, digest, _BLOB_RETENTION):
                return known.key
            return await self._object_store.put(owner, BLOBS, digest, [Part(file)], _BLOB_RETENTION)

        return await self._sent.get((owner, digest), send)

    async def _blob(self, checkpoint: Object, digest: str) -> Path:
        async def receive() -> None:
            stored = await self._object_store.objects.needed_by(checkpoint.key, digest)
            if stored is None:
                raise Unrestorable("a file that it needs is missing from the bucket")
            async with self._scratch() as download:
                await self._object_store.get(stored, [Part(download / "blob")])
                await asyncio.to_thread(self._as_blob, download / "blob", digest)

        while not (blob := await asyncio.to_thread(self._store.borrow, digest)):
            await self._transfers.get(digest, receive)
        return blob

    def _as_blob(self, file: Path, name: str) -> Path:
        return self._store.add(name, lambda home: clone(file, home / "blob"))

    @contextlib.asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        directory = self._incoming / secrets.token_hex(8)
        await asyncio.to_thread(directory.mkdir, 0o700, parents=True)
        try:
            yield directory
        finally:
            await asyncio.to_thread(files.remove_tree, directory)


def is_built(blob: str) -> bool:
    """Whether `publish` named this blob, for a team's build. The rest are the server's own."""
    return "-" in blob


def _parts(directory: Path, manifest: Manifest) -> list[Part]:
    bases = {name: directory / basis for name, basis in BASIS.items() if basis in manifest.blobs}
    names = (DISK, STATE, MEMORY) if manifest.vm else (DISK,)
    return [Part(directory / name, bases.get(name)) for name in names]
