"""Ownership on a node of a cluster.

A sandbox with a machine has its node's id in its record, and the database refuses any other node's
change to it. A sandbox at rest has no owner: it is in the bucket, and any node may claim it.
"""

import collections
import contextlib
from collections.abc import Iterator

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from core.machines.checkpoints.shared import SharedCheckpointStore
from core.model.checkpoint_id import CheckpointKind
from core.model.errors import Conflict, Elsewhere
from core.model.sandbox import Sandbox
from core.model.states import State
from core.sandboxes.index import Index
from core.sandboxes.journal import Journal
from core.sandboxes.ownership import Ownership
from core.sandboxes.records import Records, Stored, count_spawns, update
from core.storage.database import Database
from core.storage.schema import builds, object_needs, objects, sandboxes
from core.teams.keyring import Keyring

_column = sandboxes.c


class LeasedRecords(Records):
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        node_id: str | None = None,
        *,
        can_suspend: bool = True,
    ) -> None:
        super().__init__(database, keyring, node_id, can_suspend=can_suspend)
        self._spawns: dict[str, Sandbox] = {}  # By id, since a transaction may run twice.

    async def claim(self, at_rest: Sandbox) -> None:
        ours = {"node_id": self.node_id}
        with self._fenced():
            await self._database.run(lambda db: update(db, at_rest, ours, self.node_id))

    async def write_spawns(self) -> None:
        """Call each second. If each create wrote to its template's row, they would all conflict."""
        spawns, times = self._spawns.copy(), collections.defaultdict(list)
        for sandbox in spawns.values():
            times[sandbox.template_id].append(sandbox.started_at)

        def write(db: Connection) -> None:
            for template_id, each in sorted(times.items()):
                count_spawns(db, template_id, len(each), max(each))

        if spawns:
            await self._database.run_unisolated(write)
        for sandbox_id in spawns:
            del self._spawns[sandbox_id]

    async def release(self, sandbox_id: str) -> None:
        at_rest = _column.state.in_([state for state in State if state.is_at_rest])
        claimed = (_column.id == sandbox_id) & (_column.node_id == self.node_id) & at_rest
        statement = sandboxes.update().where(claimed).values(node_id=None)
        await self._database.run(lambda db: db.execute(statement))

    async def left_here(self) -> list[Sandbox]:
        """Those that this node had when it counted as lost, and that no one has resumed since."""
        is_here = _column.pause["left_on"].as_string() == self.node_id
        return await self._outlines(is_here, _column.node_id.is_(None))

    async def in_the_bucket(self, team_id: str | None) -> list[Stored]:
        """The teams' objects that their records need. The rest are on their way out."""
        one, column = objects.alias(), objects.c
        is_a_build = (one.c.kind == CheckpointKind.BUILDS) & one.c.name.in_(select(builds.c.id))
        needed = select(one.c.key).where(is_a_build | one.c.key.in_(select(_column.stored)))
        below = select(object_needs.c.needs).where(object_needs.c.key.in_(needed))
        query = select(column.team_id, column.kind, column.name, column.size).where(
            column.team_id == team_id if team_id else column.team_id.is_not(None),
            column.key.in_(needed) | column.key.in_(below),
        )
        return [
            Stored(team, name.partition(".")[0] if kind == CheckpointKind.SUSPENDED else None, size)
            for team, kind, name, size in await self._database.read(
                lambda db: db.execute(query).all()
            )
        ]

    def _count_spawn(self, db: Connection, started: Sandbox) -> None:
        self._spawns[started.id] = started

    @contextlib.contextmanager
    def _fenced(self) -> Iterator[None]:
        try:
            yield
        except Conflict as error:
            raise Elsewhere(str(error)) from None
        except IntegrityError:
            # Another node has used the idempotency key, or this one has lost its membership.
            raise Elsewhere("another node has taken the request over") from None


class LeasedOwnership(Ownership):
    records: LeasedRecords

    waits_for_room = False  # The API replica does the waiting, and tries each node.
    sends_paused_files = True
    keeps_those_at_rest = False
    recovery_timeout = 10  # A dead machine's disk goes to the bucket, which may be down.

    def __init__(
        self, records: LeasedRecords, store: SharedCheckpointStore, index: Index, journal: Journal
    ) -> None:
        super().__init__(records, store)
        self._index, self._journal = index, journal

    def check(self, sandbox: Sandbox) -> None:
        if sandbox.node_id not in (None, self.records.node_id):
            raise Elsewhere("the sandbox is on another node")

    async def claim(self, at_rest: Sandbox) -> None:
        await self.records.claim(at_rest)

    async def release(self, sandbox_id: str) -> None:
        await self.publish_log()
        await self.checkpoints.remove_generations(sandbox_id)
        await self.records.release(sandbox_id)
        self._index.forget(sandbox_id)

    async def publish_log(self) -> None:
        await self._journal.backlog.flush()

    async def stored(self, team_id: str | None) -> list[Stored]:
        return await self.records.in_the_bucket(team_id)

    async def left_behind(self) -> list[Sandbox]:
        return await self.records.left_here()

    def was_left_behind(self, sandbox: Sandbox) -> bool:
        return sandbox.pause is not None and sandbox.pause.left_on == self.records.node_id
