"""This host's volumes. Each is mounted while it is in use, and for a little longer."""

import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import functools
import logging
import secrets
import time
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

from core.attachments.volumes import image
from core.attachments.volumes.image import MountedImage
from core.attachments.volumes.model import Volume
from core.attachments.volumes.records import VolumeRecords
from core.host import files
from core.host.periodic import Job, repeat, to_its_end
from core.host.shares import Share
from core.machines.checkpoints.checkpoint import DISK
from core.model.errors import Elsewhere, HostError, KeyWithdrawn, NotFound, SpaceError
from core.network.streams import cancel_all
from core.storage.store import VOLUMES, Store, clone

log = logging.getLogger(__name__)

FLUSH_SECONDS = 15
_ROOM_TO_MAKE, _MADE_AT_ONCE = 64 * 2**20, 4


@dataclasses.dataclass
class _Open:
    image: MountedImage
    is_snapshot: bool
    flushed: int | None  # What `image.sync` gave at the last flush. None if one is owed.
    tending: asyncio.Task[None]
    flushed_at: float = dataclasses.field(default_factory=time.monotonic)
    used_at: float = dataclasses.field(default_factory=time.monotonic)


class VolumeStore:
    """The store of a single server. A cluster's `shared` store overrides the last few methods."""

    def __init__(self, store: Store, records: VolumeRecords) -> None:
        self.records, self.room = records, store.room
        self._directory = store.directory(VOLUMES)
        self._open: dict[str, _Open] = {}
        self._users: collections.Counter[str] = collections.Counter()
        self._making = Share(_MADE_AT_ONCE)
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    def jobs(self) -> list[Job]:
        return [(self.collect, 5), (self._sweep, 600)]

    async def acquire(self, volume_id: str) -> MountedImage:
        """Keeps the volume mounted on this host until `release`."""
        self._users[volume_id] += 1
        try:
            if volume_id not in self._open:
                await to_its_end(self._mount(volume_id))
            elif not self._open[volume_id].is_snapshot:
                await self._check_held(volume_id)
        except BaseException:
            self._users -= collections.Counter([volume_id])
            raise
        return self._open[volume_id].image

    def release(self, volume_id: str, *, was_used: bool = True) -> None:
        self._users -= collections.Counter([volume_id])
        if was_used:
            self._open[volume_id].used_at = time.monotonic()

    @contextlib.asynccontextmanager
    async def using(self, volume_id: str) -> AsyncIterator[MountedImage]:
        mounted, was_used = await self.acquire(volume_id), True
        try:
            yield mounted
        except Elsewhere:  # The request may be waiting for this node to let the volume go.
            was_used = False
            raise
        finally:
            self.release(volume_id, was_used=was_used)

    async def flush(self, volume_id: str) -> None:
        """Makes all that was written so far outlast this host's power, or in a cluster its loss."""
        async with self._lock(volume_id):
            await to_its_end(self._flush(volume_id))

    async def create(self, volume: Volume) -> Volume:
        added = await self.records.add(volume)
        try:
            async with self.using(volume.id):
                await self.flush(volume.id)
        except BaseException:
            await self.records.delete(volume.id)
            raise
        return added

    async def copy(self, source_id: str, copy: Volume) -> Volume:
        """The copy shares the source's blocks, so this takes no longer for a large volume."""
        async with self.using(source_id), self._lock(source_id), self._lock(copy.id):
            await to_its_end(self._flush(source_id))
            original = await self._latest_image(source_id)
            try:
                target = self._home(copy.id) / original.name
                await to_its_end(asyncio.to_thread(copy_image, original, target))
                return await self.records.add(copy, source_id)
            except (SpaceError, OSError):
                await asyncio.to_thread(files.remove_tree, self._home(copy.id))
                raise

    async def collect(self) -> None:
        """Removes the deleted volumes that no sandbox has any more."""
        for volume in await self.records.abandoned():
            async with self._lock(volume.id):
                if volume.id not in self._users:
                    await self._unmount(volume.id)
                    if await self.records.forget(volume.id):
                        await asyncio.to_thread(files.remove_tree, self._home(volume.id))

    async def close(self) -> None:
        """The server is stopping. Volumes that sandboxes use stay mounted for them."""

        async def close(volume_id: str) -> None:
            try:
                await self._close_if_idle(volume_id, 0)
                await self.flush(volume_id)
            except (SpaceError, OSError) as error:
                log.warning("Volume %s was not flushed: %s", volume_id, error)

        await asyncio.gather(*map(close, list(self._open)))
        await cancel_all([each.tending for each in self._open.values()])

    def _home(self, volume_id: str) -> Path:
        return self._directory / volume_id

    def _lock(self, volume_id: str) -> asyncio.Lock:
        return self._locks.setdefault(volume_id, asyncio.Lock())

    async def _mount(self, volume_id: str) -> None:
        async with self._lock(volume_id):
            if volume_id in self._open:
                return
            volume = await self.records.get(volume_id)
            is_flushed = await self._prepare(volume)
            mounted = await asyncio.to_thread(MountedImage, self._home(volume_id) / DISK)
            flushed = await asyncio.to_thread(mounted.sync) if is_flushed else None
            tend = repeat(functools.partial(self._tend, volume_id), 0.5)
            tending = asyncio.create_task(tend, context=contextvars.Context())  # It has no team.
            self._open[volume_id] = _Open(mounted, volume.is_snapshot, flushed, tending)

    async def _unmount(self, volume_id: str) -> None:
        if opened := self._open.pop(volume_id, None):
            opened.tending.cancel()
            await asyncio.to_thread(opened.image.close)

    async def _tend(self, volume_id: str) -> None:
        with contextlib.suppress(KeyWithdrawn, NotFound):
            if time.monotonic() > self._open[volume_id].flushed_at + FLUSH_SECONDS:
                await self.flush(volume_id)
            if volume_id not in self._users:  # Closing it cancels this task, and must go on.
                await to_its_end(self._close_if_idle(volume_id, self._idle_seconds()))

    async def _flush(self, volume_id: str) -> None:
        if (opened := self._open.get(volume_id)) and not opened.is_snapshot:
            opened.flushed_at = time.monotonic()
            if (written := await asyncio.to_thread(opened.image.sync)) != opened.flushed:
                volume, revision = await self.records.get(volume_id), secrets.token_hex(8)
                await self._save(volume, revision, opened.image.used_bytes())
                opened.flushed = written

    async def _close_if_idle(self, volume_id: str, seconds: float) -> None:
        async with self._lock(volume_id):
            opened = self._open.get(volume_id)
            if not opened or volume_id in self._users:
                return
            if (used_at := opened.used_at) > time.monotonic() - seconds:
                return
            try:
                await self._flush(volume_id)
            except (Elsewhere, NotFound):  # This node counted as lost, and keeps what it has.
                if volume_id not in self._users:
                    await self._unmount(volume_id)
                return
            if volume_id not in self._users and opened.used_at == used_at:
                await self._let_go(volume_id)

    async def _sweep(self) -> None:
        """Removes what a crash left without a record, and copies that are no longer of use."""
        for home, age in (await asyncio.to_thread(files.ages, self._directory)).items():
            async with self._lock(home.name):
                found = await self.records.with_ids([home.name])
                if home.name not in self._open and not (found and self._keeps(found[0], age)):
                    await asyncio.to_thread(files.remove_tree, home)

    async def _make(self, volume: Volume) -> None:
        """Makes a new volume's image, unless it is there already."""
        if await asyncio.to_thread((disk := self._home(volume.id) / DISK).exists):
            return
        if volume.revision:
            raise HostError(f"{disk} is missing. Restore it from a backup, or delete the volume.")
        with await self._making.wait():
            await asyncio.to_thread(self._make_image, disk, volume.size_mb)

    def _make_image(self, disk: Path, size_mb: int) -> None:
        with self.room.reserved(_ROOM_TO_MAKE, "a new volume"), files.full_disk_named():
            disk.parent.mkdir(mode=0o700, exist_ok=True)
            files.sync(self._directory)
            image.make(disk, size_mb)

    # What differs in a cluster

    async def _prepare(self, volume: Volume) -> bool:
        """Puts the volume's image in its place. Returns whether no flush of it is owed."""
        await self._make(volume)
        return False

    async def _check_held(self, volume_id: str) -> None:
        """Raises if a volume that is mounted here has passed to another node."""

    async def _save(self, volume: Volume, revision: str, used_bytes: int) -> None:
        await self.records.save(volume, revision, used_bytes, None)

    async def _latest_image(self, volume_id: str) -> Path:
        return self._home(volume_id) / DISK

    async def _let_go(self, volume_id: str) -> None:
        await self._unmount(volume_id)

    def _idle_seconds(self) -> float:
        return 120

    def _keeps(self, volume: Volume, age: float) -> bool:
        return True


def copy_image(source: Path, target: Path) -> None:
    """A reflink is made at one instant, so a copy of an image in use is as after a power cut."""
    with files.full_disk_named():
        target.parent.mkdir(mode=0o700, exist_ok=True)
        (draft := target.with_name("draft")).unlink(missing_ok=True)
        clone(source, draft)
        files.publish(draft, target)
        files.sync(target.parent.parent)
