"""The bytes that teams keep: the quota on them, and their part in the usage."""

from collections.abc import Sequence

from sqlalchemy import Connection

from core.attachments.attachment import Attachment
from core.model.clock import Clock
from core.sandboxes.ownership import Ownership
from core.sandboxes.records import Stored
from core.storage import facts
from core.storage.database import Database
from core.teams.credentials import Credentials
from core.teams.usage import GIB, NO_LABELS, Tally, labels_of

INTERVAL = 60
_MARK = "usage of storage"


class StoredBytes:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        ownership: Ownership,
        credentials: Credentials,
        attachments: Sequence[Attachment],
    ) -> None:
        self._attachments = attachments
        self._database, self._clock = database, clock
        self._ownership, self._credentials = ownership, credentials
        self._labels: dict[str, str] = {}

    async def check_quota(self, team_id: str) -> None:
        """Call before anything that leads to a checkpoint, except a pause."""
        team = self._credentials.teams.get(team_id)
        if team and team.quota.stored_mb is not None:
            size = sum(each.size for each in await self._all(team_id))
            team.quota.check(stored_mb=size >> 20)

    async def count(self) -> None:
        """Counts what is stored now for all the time since any process last did."""
        now = self._clock.now()
        since = await self._database.read(lambda db: facts.mark(db, _MARK))
        if since and now - since < INTERVAL * 1000 // 2:
            return
        stored, tally = await self._all(None), Tally()
        await self._learn_labels({each.sandbox_id for each in stored if each.sandbox_id})
        for team_id, sandbox_id, size in stored:
            labels = self._labels.get(sandbox_id or "", NO_LABELS)
            tally.add_span(team_id, labels, since or now, now, stored_gib_seconds=size / GIB)

        def write(db: Connection) -> None:
            if facts.mark(db, _MARK) == since:  # Otherwise another node was quicker.
                tally.write(db)
                facts.put_mark(db, _MARK, now)

        await self._database.run(write, durably=False)

    async def _all(self, team_id: str | None) -> list[Stored]:
        found = await self._ownership.stored(team_id)
        for attachment in self._attachments:
            found += [Stored(team, None, size) for team, size in await attachment.stored(team_id)]
        return found

    async def _learn_labels(self, sandbox_ids: set[str]) -> None:
        self._labels = {k: labels for k, labels in self._labels.items() if k in sandbox_ids}
        for sandbox_id in sandbox_ids - self._labels.keys():
            if sandbox := await self._ownership.records.get(sandbox_id):
                self._labels[sandbox_id] = labels_of(sandbox.metadata)
