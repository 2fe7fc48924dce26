"""A node's volumes. The bucket has them all, and one node at a time holds each.

A snapshot never changes, so no node need hold it, and any number can use it at once.

A flush makes a reflink of the image, and sends the blocks in which that differs from the reflink
that was sent last. A volume in the bucket is therefore a chain of objects, of which the first is
a whole image. When a chain has grown long, a new whole image takes its place.

    disk.ext4        the image in use. It exists only while it may have changes that are unsent
    sent.REVISION    the image as the bucket has it. It stays as a cache when the node lets go
"""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from core.attachments.volumes.model import Volume
from core.attachments.volumes.records import VolumeRecords
from core.attachments.volumes.store import VolumeStore, copy_image
from core.host import files
from core.host.periodic import Job
from core.machines.checkpoints.checkpoint import DISK
from core.machines.checkpoints.objects import ObjectStore
from core.model.errors import Elsewhere, KeyWithdrawn, NotFound, SpaceError
from core.storage.pack import Part
from core.storage.store import VOLUMES, Store

_UNTIL_RECORDED = 600
_IDLE_SECONDS, _CACHED_SECONDS = 3, 3600
_LINK_COST = 4 * 2**20  # Asking for one more object takes as long as downloading this much.
_SHORT_CHAIN = 128 * 2**20


class SharedVolumeStore(VolumeStore):
    def __init__(
        self,
        store: Store,
        records: VolumeRecords,
        object_store: ObjectStore,
        is_leaving: Callable[[], bool],
    ) -> None:
        super().__init__(store, records)
        self._object_store, self._is_leaving = object_store, is_leaving
        self._grown: set[str] = set()  # The volumes whose chains may have become too long.

    def jobs(self) -> list[Job]:
        return [*super().jobs(), (self._shorten_chains, 5), (self._take_over, 5)]

    async def _take_over(self) -> None:
        """Mounts what is held but not mounted, as after a restart, to flush it and let it go."""
        for volume in await self.records.held():
            if volume.id not in self._open and not self._lock(volume.id).locked():
                with contextlib.suppress(NotFound, Elsewhere, KeyWithdrawn):
                    async with self.using(volume.id):
                        pass

    async def _prepare(self, volume: Volume) -> bool:
        if not volume.is_snapshot:
            volume = await self.records.claim(volume.id)
        disk = self._home(volume.id) / DISK
        try:
            if volume.stored is None:
                await self._make(volume)
                return False
            if not await asyncio.to_thread(self._sent(volume).exists):
                await self._download(volume, volume.stored)
            if await asyncio.to_thread(disk.exists):
                return False
            await asyncio.to_thread(copy_image, self._sent(volume), disk)
        except (SpaceError, OSError):
            await self.records.release(volume.id)
            raise
        return True

    async def _download(self, volume: Volume, key: str) -> None:
        await asyncio.to_thread(files.remove_tree, home := self._home(volume.id))
        await asyncio.to_thread(home.mkdir, 0o700)
        draft, basis = home / "download", None
        for link in await self._object_store.objects.chain(key):
            await self._object_store.get(link, [Part(draft, basis)])
            basis = draft
        await asyncio.to_thread(files.publish, draft, self._sent(volume))

    async def _check_held(self, volume_id: str) -> None:
        if (await self.records.get(volume_id)).node_id != self.records.node_id:
            raise Elsewhere("another node has taken the volume over")

    async def _save(self, volume: Volume, revision: str, used_bytes: int) -> None:
        await self._check_held(volume.id)
        home = self._home(volume.id)
        part = Part(home / f"sent.{revision}", self._sent(volume) if volume.stored else None)
        await asyncio.to_thread(_remove_sent, home, but=part.basis)  # Earlier failures leave some.
        await asyncio.to_thread(copy_image, home / DISK, part.path)
        await self.records.save(volume, revision, used_bytes, await self._put(volume, part))
        await asyncio.to_thread(_remove_sent, home, but=part.path)
        self._grown.add(volume.id)

    async def _shorten_chains(self) -> None:
        """Keeps a download within about twice the time that the whole image alone would take."""
        while self._grown:
            with contextlib.suppress(NotFound, FileNotFoundError, KeyWithdrawn):
                volume = await self.records.get(self._grown.pop())
                whole, *changes = await self._object_store.objects.chain(volume.stored or "")
                if sum(each.size + _LINK_COST for each in changes) > max(whole.size, _SHORT_CHAIN):
                    await self._send_whole(volume.id)

    async def _send_whole(self, volume_id: str) -> None:
        copy = self._home(volume_id) / "whole"
        async with self._lock(volume_id):
            volume = await self.records.get(volume_id)
            await asyncio.to_thread(copy_image, self._sent(volume), copy)
        try:
            key = await self._put(volume, Part(copy))
        finally:
            await asyncio.to_thread(copy.unlink)
        await self.records.replace_object(volume.stored or "", key)

    async def _put(self, volume: Volume, part: Part) -> str:
        put = self._object_store.put
        return await put(volume.team_id, VOLUMES, volume.id, [part], _UNTIL_RECORDED)

    async def _latest_image(self, volume_id: str) -> Path:
        return self._sent(await self.records.get(volume_id))

    async def _let_go(self, volume_id: str) -> None:
        await self._unmount(volume_id)
        await asyncio.to_thread((self._home(volume_id) / DISK).unlink)
        await self.records.release(volume_id)

    def _idle_seconds(self) -> float:
        return 0 if self._is_leaving() else _IDLE_SECONDS

    def _keeps(self, volume: Volume, age: float) -> bool:
        return volume.node_id == self.records.node_id or age < _CACHED_SECONDS

    def _sent(self, volume: Volume) -> Path:
        return self._home(volume.id) / f"sent.{volume.revision}"


def _remove_sent(home: Path, but: Path | None) -> None:
    for file in set(home.glob("sent.*")) - {but}:
        file.unlink()
