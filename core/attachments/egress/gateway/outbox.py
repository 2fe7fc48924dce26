"""Queues audit records until the server confirms them. Sandboxes are served round-robin."""

import asyncio
import collections
import contextlib
import secrets
import time

from core.attachments.egress import control
from core.attachments.egress.control import Decision, Delivery
from core.host import rpc
from core.model import clock

MAX_UNSENT = 500_000  # With this many records waiting in all, new ones are counted and dropped.
GUARANTEED_UNSENT = 1000  # Even then, each sandbox may have this many waiting.

_OVERFLOW = f"over {MAX_UNSENT} records were waiting for the server"
_INTERVAL = 0.2
_BETWEEN_GAPS = 1.0  # Seconds between `dropped` records, or they would be a flood themselves.
_BATCH = 150  # This many records fit in one message, even with the longest names of secrets.


class SandboxQueue:
    """The unsent audit records of one sandbox, and counts of those that were dropped."""

    def __init__(self, sandbox_id: str, team_id: str) -> None:
        self.sandbox_id, self.team_id = sandbox_id, team_id
        self.decisions: collections.deque[Decision] = collections.deque()
        self.missing: dict[str, collections.Counter[str]] = {}  # By reason, and then by verdict.
        self.missing_since = 0.0


class Outbox:
    def __init__(self, server: rpc.Peer) -> None:
        self._server = server
        self._queues: dict[SandboxQueue, None] = {}  # The non-empty ones, in sending order.
        self._count = 0
        self._unconfirmed: list[Delivery] = []
        self._sending = asyncio.Lock()

    def put(self, queue: SandboxQueue, decision: Decision) -> None:
        if self._count >= MAX_UNSENT and len(queue.decisions) >= GUARANTEED_UNSENT:
            self.count_dropped(queue, decision.verdict, _OVERFLOW)
        else:
            self._append(queue, decision)

    def count_dropped(self, queue: SandboxQueue, verdict: str, reason: str) -> None:
        if not queue.missing:
            queue.missing_since = time.monotonic()
        queue.missing.setdefault(reason, collections.Counter())[verdict] += 1
        self._queues[queue] = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            with contextlib.suppress(OSError, rpc.Declined):  # The next round resends them.
                await self._send_some(None)
                while self._count >= _BATCH:
                    await self._send_some(None)

    async def send(self, queue: SandboxQueue) -> None:
        """Returns once the server has all of this queue's records, without waiting for others."""
        self._append_gaps(queue)
        while queue.decisions or any(d.sandbox_id == queue.sandbox_id for d in self._unconfirmed):
            await self._send_some(queue)

    def drain(self) -> list[Delivery]:
        """Empties every queue, and returns all records that the server has not confirmed."""
        for queue in list(self._queues):
            self._append_gaps(queue)
            while queue.decisions:
                self._unconfirmed.append(self._take(queue, _BATCH))
        return self._unconfirmed

    async def _send_some(self, only: SandboxQueue | None) -> None:
        async with self._sending:
            if not self._unconfirmed:
                self._unconfirmed = self._next_batch([only] if only else list(self._queues))
            if self._unconfirmed:
                await self._server.call(control.Audit(self._unconfirmed))
                self._unconfirmed = []

    def _next_batch(self, queues: list[SandboxQueue]) -> list[Delivery]:
        batch, room = [], _BATCH
        for queue in queues:
            if queue.missing and time.monotonic() >= queue.missing_since + _BETWEEN_GAPS:
                self._append_gaps(queue)
            if queue.decisions and room:
                batch.append(self._take(queue, room))
                room -= len(batch[-1].decisions)
        return batch

    def _take(self, queue: SandboxQueue, most: int) -> Delivery:
        taken = [queue.decisions.popleft() for _ in range(min(most, len(queue.decisions)))]
        self._count -= len(taken)
        del self._queues[queue]
        if queue.decisions or queue.missing:
            self._queues[queue] = None
        return Delivery(secrets.token_hex(8), queue.team_id, queue.sandbox_id, taken)

    def _append(self, queue: SandboxQueue, decision: Decision) -> None:
        queue.decisions.append(decision)
        self._count += 1
        self._queues[queue] = None

    def _append_gaps(self, queue: SandboxQueue) -> None:
        for reason, counts in queue.missing.items():
            self._append(queue, Decision.gap(clock.now(), queue.sandbox_id, reason, counts))
        queue.missing = {}
