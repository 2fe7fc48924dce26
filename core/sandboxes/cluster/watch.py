"""An API replica's view of the nodes, and its verdict on those that fall silent.

Silence is timed by this replica's own clock, and only while it hears from the database. So clocks
need not agree, and an outage of the database loses no node.
"""

import asyncio
import functools
import logging
from collections.abc import Callable, Sequence

from core.attachments.attachment import Attachment
from core.model.clock import Clock
from core.model.errors import Unavailable
from core.sandboxes.cluster import losses
from core.sandboxes.cluster.members import Member, Members, Phase
from core.storage.database import Database

log = logging.getLogger(__name__)

INTERVAL = 1
_QUIET = 5  # A node that has been silent for so long gets nothing new.
_MARGIN = 3  # For its sandboxes to freeze, once its lease has run out.
_LONGEST_GAP = 3  # Between two looks. A longer one may have hidden an outage.


class Watch:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        attachments: Sequence[type[Attachment]],
        on_gone: Callable[[str], None],
    ) -> None:
        self.members: dict[str, Member] = {}
        self._database, self._clock = database, clock
        self._attachments, self._on_gone = attachments, on_gone
        self._silence: dict[str, float] = {}
        self._looked_at: float | None = None
        self._looking = asyncio.Lock()

    @property
    def is_blind(self) -> bool:
        """Whether the last look failed to reach the database."""
        return self._looked_at is None

    def ready(self) -> list[Member]:
        """The nodes that can be given work."""
        heard = (self.members[each] for each, silence in self._silence.items() if silence < _QUIET)
        return [member for member in heard if member.phase is Phase.READY]

    async def find(self, node_id: str) -> Member | None:
        if node_id not in self.members:
            await self.look()
        return self.members.get(node_id)

    async def look(self) -> None:
        async with self._looking:
            began = self._clock.monotonic()
            try:
                found = {member.id: member for member in await Members(self._database).all()}
            except Unavailable:
                self._looked_at = None
                raise
            now, last = self._clock.monotonic(), self._looked_at
            known, self.members, self._looked_at = self.members, found, now
            before, self._silence = self._silence, dict.fromkeys(found, 0)
            if last is not None and now - last < _LONGEST_GAP:
                for each in known.keys() & found.keys():
                    if known[each].beat == found[each].beat:
                        self._silence[each] = before[each] + began - last
            for gone in known.keys() - found.keys():
                self._on_gone(gone)

    async def judge(self) -> None:
        """Call every `INTERVAL`."""
        await self.look()
        silent = [m for m in self.members.values() if self._silence[m.id] > m.lease + _MARGIN]
        for member in silent:
            settle = functools.partial(
                losses.settle, lost=member, now=self._clock.now(), attachments=self._attachments
            )
            if (count := await self._database.run(settle)) is not None:
                log.error("Node %s is lost, with %d sandboxes.", member.name, count)
