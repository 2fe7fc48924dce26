"""Stores the archives for COPY steps, unopened, under the hashes that each team gave them."""

import asyncio
import contextlib
import os
import re
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

from core.builds.recipe import DIGEST
from core.host import files
from core.machines.checkpoints.objects import UPLOADS, ObjectStore
from core.model.errors import DiskFull, InvalidRequest, NotFound, TooLarge
from core.storage.pack import Part
from core.storage.store import Store

RETENTION = 7 * 86400  # Seconds that an upload or a layer is kept after a build last used it.
_CHUNK = 2**20
_CHECK_EVERY = 64 * 2**20
_LEFT_FREE = 2 * 2**30  # Uploads leave this much free, which is more than a create needs.


class Uploads:
    def __init__(self, store: Store, limit_mb: int) -> None:
        self._store = store
        self._directory = store.directory("uploads")
        self._limit_mb = limit_mb

    async def has(self, team_id: str, digest: str) -> bool:
        """Also renews the upload's retention."""
        try:
            await asyncio.to_thread(os.utime, self._directory / _name(team_id, digest))
        except FileNotFoundError:
            return False
        return True

    def check_size(self, size: int) -> None:
        if size > self._limit_mb * 2**20:
            raise TooLarge(f"an upload may have {self._limit_mb} MiB (--max-template-size)")

    async def write(self, team_id: str, digest: str, body: AsyncIterable[bytes]) -> None:
        name, size, checked = _name(team_id, digest), 0, -_CHECK_EVERY
        async with self._stage() as stage:
            with await asyncio.to_thread(stage.open, "wb") as file:
                async for chunk in body:
                    self.check_size(size := size + len(chunk))
                    if size - checked >= _CHECK_EVERY:
                        checked = size
                        await asyncio.to_thread(self._check_room)
                    await asyncio.to_thread(file.write, chunk)
            await self._keep(team_id, name, stage)

    async def read(self, team_id: str, digest: str) -> AsyncIterator[bytes]:
        try:
            async with self._local_copy(_name(team_id, digest)) as path:
                file = await asyncio.to_thread(path.open, "rb")
        except FileNotFoundError:
            raise NotFound("the step's files have not been uploaded") from None
        with file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK):
                yield chunk

    def prune(self, retention: int) -> None:
        """Deletes unused archives and abandoned uploads. This blocks."""
        for path, age in files.ages(self._directory).items():
            if age > (600 if path.suffix == ".partial" else retention):
                path.unlink(missing_ok=True)

    def forget(self, team_id: str) -> None:
        """Deletes a team's archives from this host. This blocks."""
        for path in self._directory.glob(f"{team_id}_*"):
            path.unlink(missing_ok=True)

    def _check_room(self) -> None:
        if self._store.room.left() < _LEFT_FREE:
            raise DiskFull("the host's disk has less than 2 GiB free")

    async def _keep(self, team_id: str, name: str, stage: Path) -> None:
        await asyncio.to_thread(files.publish, stage, self._directory / name)

    @contextlib.asynccontextmanager
    async def _local_copy(self, name: str) -> AsyncIterator[Path]:
        yield self._directory / name

    @contextlib.asynccontextmanager
    async def _stage(self) -> AsyncIterator[Path]:
        stage = self._directory / f"{secrets.token_hex(8)}.partial"
        try:
            yield stage
        finally:
            await asyncio.to_thread(stage.unlink, missing_ok=True)


class SharedUploads(Uploads):
    """Keeps archives in a cluster's bucket, since another node may be the one that builds."""

    def __init__(self, store: Store, limit_mb: int, object_store: ObjectStore) -> None:
        super().__init__(store, limit_mb)
        self._object_store = object_store

    async def has(self, team_id: str, digest: str) -> bool:
        name = _name(team_id, digest)
        return bool(await self._object_store.objects.find(UPLOADS, name, RETENTION))

    async def _keep(self, team_id: str, name: str, stage: Path) -> None:
        await self._object_store.put(team_id, UPLOADS, name, [Part(stage)], RETENTION)

    @contextlib.asynccontextmanager
    async def _local_copy(self, name: str) -> AsyncIterator[Path]:
        async with self._stage() as stage:
            if stored := await self._object_store.objects.find(UPLOADS, name):
                await self._object_store.get(stored, [Part(stage)])
            yield stage


def _name(team_id: str, digest: str) -> str:
    if not re.fullmatch(DIGEST, digest):
        raise InvalidRequest("a hash of files is 1 to 128 letters, digits, '_' and '-'")
    return f"{team_id}_{digest}"
