"""What a team can do with its volumes, apart from their files."""

import dataclasses
import uuid
from collections.abc import Awaitable, Callable

from core.attachments.volumes import model
from core.attachments.volumes.model import Volume
from core.attachments.volumes.store import VolumeStore
from core.model.clock import Clock
from core.model.errors import Busy
from core.model.sandbox import check_range
from core.model.settings import Settings
from core.teams.keyring import Keyring

CheckQuota = Callable[[str], Awaitable[None]]  # Raises if the team stores more than it may.


@dataclasses.dataclass(frozen=True)
class Volumes:
    _settings: Settings
    _clock: Clock
    _store: VolumeStore
    _keyring: Keyring
    _check_quota: CheckQuota

    async def create(self, team_id: str, name: str, size_mb: int | None = None) -> Volume:
        most = self._settings.max_volume_size
        size_mb = min(self._settings.volume_size, most) if size_mb is None else size_mb
        check_range(
            "size", size_mb, model.MIN_SIZE_MB, most, "MiB (the server's --max-volume-size)"
        )
        return await self._store.create(await self._new(team_id, name, size_mb))

    async def copy(self, team_id: str, source: str, name: str, *, as_snapshot: bool) -> Volume:
        original = await self.get(team_id, source)
        copy = await self._new(team_id, name, original.size_mb)
        return await self._store.copy(
            original.id, dataclasses.replace(copy, is_snapshot=as_snapshot)
        )

    async def get(self, team_id: str, reference: str) -> Volume:
        return await self._store.records.find(team_id, reference)

    async def page(
        self, team_id: str, after: str, limit: int, containing: str = ""
    ) -> list[Volume]:
        return await self._store.records.page(team_id, after, limit, containing)

    async def delete(self, team_id: str, reference: str) -> None:
        """Its name goes at once. Its contents stay until the last sandbox that has it ends."""
        await self._store.records.delete((await self.get(team_id, reference)).id)

    async def _new(self, team_id: str, name: str, size_mb: int) -> Volume:
        model.check_name(name)
        if self._keyring.has_old_node:  # It would start a sandbox without its mounts.
            raise Busy("volumes can be made once every node of the cluster has been upgraded")
        await self._check_quota(team_id)
        return Volume(str(uuid.uuid4()), team_id, name, size_mb, self._clock.now())
