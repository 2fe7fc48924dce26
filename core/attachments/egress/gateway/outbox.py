"""Queues audit records until the server confirms them. Sandboxes are served round-robin."""

import asyncio
import collections
import contextlib
import secrets
import time

from core.attachments.egress import control
from core.attachments.egress.control import Decision, Delivery
from core.model import clock

MOST_UNSENT = 500_000  # Beyond that, a sandbox's new decisions are only counted...
SURE_UNSENT = 1000  # ...if it has this many waiting.

_OVERFLOW = f"over {MOST_UNSENT} records were waiting for the server"
_INTERVAL = 0.2
_BETWEEN_GAPS = 1.0  # Seconds between `dropped` records, or they would be a flood themselves.
_BATCH = 150  # This many records fit in one message, even with the longest names of secrets.


class Tray:
    """The unsent audit records of one sandbox, and counts of those that were dropped."""

    def __init__(self, sandbox_id: str, team_id: str) -> None:
        self.sandbox_id, self.team_id = sandbox_id, team_id
        self.decisions: collections.deque[Decision] = collections.deque()
        self.missing: dict[str, collections.Counter[str]] = {}  # By reason, and then by verdict.
        self.missing_since = 0.0


class Outbox:
    def __init__(self, server: control.Peer) -> None:
        self._server = server
        self._trays: dict[Tray, None] = {}  # The non-empty trays, in the order of sending.
        self._count = 0
        self._unconfirmed: list[Delivery] = []
        self._sending = asyncio.Lock()

    def put(self, tray: Tray, decision: Decision) -> None:
        if self._count >= MOST_UNSENT and len(tray.decisions) >= SURE_UNSENT:
            self.miss(tray, decision.verdict, _OVERFLOW)
        else:
            self._append(tray, decision)

    def miss(self, tray: Tray, verdict: str, reason: str) -> None:
        if not tray.missing:
            tray.missing_since = time.monotonic()
        tray.missing.setdefault(reason, collections.Counter())[verdict] += 1
        self._trays[tray] = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            with contextlib.suppress(OSError, control.Declined):  # The next round resends them.
                await self._send_some(None)
                while self._count >= _BATCH:
                    await self._send_some(None)

    async def send(self, tray: Tray) -> None:
        """Returns once the server has all of this tray's records, without waiting for others."""
        self._admit_gaps(tray)
        while tray.decisions or any(d.sandbox_id == tray.sandbox_id for d in self._unconfirmed):
            await self._send_some(tray)

    def empty(self) -> list[Delivery]:
        """Empties every tray, and returns all records that the server has not confirmed."""
        for tray in list(self._trays):
            self._admit_gaps(tray)
            while tray.decisions:
                self._unconfirmed.append(self._take(tray, _BATCH))
        return self._unconfirmed

    async def _send_some(self, only: Tray | None) -> None:
        async with self._sending:
            if not self._unconfirmed:
                self._unconfirmed = self._next_batch([only] if only else list(self._trays))
            if self._unconfirmed:
                await self._server.call(control.Audit(self._unconfirmed))
                self._unconfirmed = []

    def _next_batch(self, trays: list[Tray]) -> list[Delivery]:
        batch, room = [], _BATCH
        for tray in trays:
            if tray.missing and time.monotonic() >= tray.missing_since + _BETWEEN_GAPS:
                self._admit_gaps(tray)
            if tray.decisions and room:
                batch.append(self._take(tray, room))
                room -= len(batch[-1].decisions)
        return batch

    def _take(self, tray: Tray, most: int) -> Delivery:
        taken = [tray.decisions.popleft() for _ in range(min(most, len(tray.decisions)))]
        self._count -= len(taken)
        del self._trays[tray]
        if tray.decisions or tray.missing:
            self._trays[tray] = None
        return Delivery(secrets.token_hex(8), tray.team_id, tray.sandbox_id, taken)

    def _append(self, tray: Tray, decision: Decision) -> None:
        tray.decisions.append(decision)
        self._count += 1
        self._trays[tray] = None

    def _admit_gaps(self, tray: Tray) -> None:
        for reason, counts in tray.missing.items():
            self._append(tray, Decision.gap(clock.now(), tray.sandbox_id, reason, counts))
        tray.missing = {}
