"""Counts what this host's sandboxes use, for their teams' usage.

Every few seconds, the time of all running sandboxes is written together with a mark of how far it
has been counted. A sandbox that outlives the server is counted on from that mark by the next one.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import Connection

from core.model.clock import Clock
from core.model.sandbox import Sandbox, Size
from core.model.states import State
from core.storage import facts
from core.storage.database import Database
from core.teams.usage import NO_LABELS, Tally, labels_of

_INTERVAL_MS = 5000


class _Run(NamedTuple):
    team_id: str
    labels: str
    size: Size
    since: int


class Meter:
    def __init__(self, database: Database, clock: Clock, node_id: str | None) -> None:
        self._database, self._clock, self._mark = database, clock, f"usage of {node_id}"
        self.is_alive: Callable[[str], bool] = lambda _: False
        self._runs: dict[str, _Run] = {}
        self._labels: dict[str, str] = {}  # Kept until the last of a sandbox's traffic is reported.
        self._tally = Tally()
        self._writing = asyncio.Lock()
        self._counted_until = 0
        self._inherited_mark: int | None = None

    async def open(self) -> None:
        self._inherited_mark = await self._database.read(lambda db: facts.mark(db, self._mark))

    def note(self, sandbox: Sandbox) -> None:
        """Call with each new version of a record."""
        now = self._clock.now()
        if sandbox.state is not State.RUNNING:
            if run := self._runs.pop(sandbox.id, None):
                self._count(run, now)
        elif sandbox.id not in self._runs and self.is_alive(sandbox.id):
            since = max(self._inherited_mark or now, sandbox.started_at)
            labels = self._labels[sandbox.id] = labels_of(sandbox.metadata)
            self._runs[sandbox.id] = _Run(sandbox.team_id, labels, sandbox.size, min(since, now))
            if sandbox.started_at < now - _INTERVAL_MS:  # It has moved here since the mark.
                self._counted_until = 0

    def note_traffic(self, team_id: str, sandbox_id: str, sent: int, received: int) -> None:
        amounts = {"sent_bytes": sent, "received_bytes": received}
        labels = self._labels.get(sandbox_id, NO_LABELS)
        self._tally.add(team_id, labels, self._clock.now(), amounts)

    def forget(self, sandbox_id: str) -> None:
        """Call once its machine has gone."""
        self._labels.pop(sandbox_id, None)

    async def tick(self) -> None:
        """Call each second, once the sandboxes of the last server have been adopted."""
        self._inherited_mark = None
        await self.write(only_ended=self._clock.now() < self._counted_until + _INTERVAL_MS)

    async def write(self, *, only_ended: bool = False) -> None:
        async with self._writing:
            if not only_ended:
                self._count_the_running()
            tally, self._tally, mark = self._tally, Tally(), self._counted_until

            def write(db: Connection) -> None:
                tally.write(db)
                if mark:
                    facts.put_mark(db, self._mark, mark)

            try:
                if tally.rows:
                    await self._database.run_unisolated(write, durably=False)
            except Exception:
                self._tally.take_back(tally)
                raise

    def _count_the_running(self) -> None:
        now = self._counted_until = self._clock.now()
        runs, self._runs = self._runs, {}
        for sandbox_id, run in runs.items():
            if self.is_alive(sandbox_id):
                self._count(run, now)
                self._runs[sandbox_id] = run._replace(since=now)

    def _count(self, run: _Run, until: int) -> None:
        self._tally.add_span(
            *(run.team_id, run.labels, run.since, until),
            sandbox_seconds=1,
            cpu_seconds=run.size.cpus,
            memory_gib_seconds=run.size.memory_mb / 1024,
        )
