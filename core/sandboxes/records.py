"""Sandboxes in the database. Each change is one transaction."""

import collections
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Collection, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, select, tuple_

from core.host.shares import Share
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import Conflict, HostError, KeyWithdrawn
from core.model.sandbox import Sandbox
from core.model.states import State, Trigger
from core.sandboxes import events, history, variables
from core.sandboxes.history import Details
from core.sandboxes.requests import Query
from core.storage.database import Database, as_dict, gather_attachments, has_text, scalar
from core.storage.schema import builds, sandbox_metadata, sandbox_variables, sandboxes, templates
from core.teams import quotas
from core.teams.keyring import Keyring, Sealed, put_sealed
from core.templates.model import Status

_column = sandboxes.c
_pair = sandbox_metadata.c
_SIZE = ("cpus", "memory_mb", "disk_mb")
_APART = ("metadata", "defaults", "env", "attachments")  # A change of state leaves these alone.
_BATCH_BYTES, _BATCH_SANDBOXES = 256 * 1024, 25
_UNREAD = HostError("the sandbox's variables were not read with its record")
_FROZEN_COUNT = " (a container that is paused in memory counts as running)"
_NEAR_THE_LIMIT = 2000  # More sandboxes than a team can add during one transaction.
_TAKING_CPU = (State.STARTING, State.RUNNING, State.MOVING)

# The statements of a create and a resume are built once, which takes longer than running them.
_ADD, _ADD_PAIRS = sandboxes.insert(), sandbox_metadata.insert()
_ADD_SEALED, _sealed = sandbox_variables.insert(), sandbox_variables.c
_GET_BARE = select(sandboxes).where(_column.id.in_(bindparam("ids", expanding=True)))
_GET = _GET_BARE.add_columns(_sealed.key_id, _sealed.sealed).outerjoin(sandbox_variables)
_GET_PAIRS = select(sandbox_metadata).where(_pair.sandbox_id.in_(bindparam("ids", expanding=True)))
_CHANGE = sandboxes.update().where(
    _column.id == bindparam("sandbox"),
    _column.version == bindparam("old_version"),
    _column.node_id.is_(None) | (_column.node_id == bindparam("this_node")),
)
_TOTALS = (
    select(func.count(), *(func.sum(_column[name]) for name in _SIZE))
    .where(_column.team_id == bindparam("team"), _column.id != bindparam("sandbox"))
    .where(_column.state.in_(bindparam("states", expanding=True)))
)
_COUNT = select(func.count()).where(
    _column.team_id == bindparam("team"), _column.state != State.DELETED
)
_COUNT_SPAWN = (
    templates.update()
    .where(templates.c.id == bindparam("template"))
    .values(
        spawn_count=templates.c.spawn_count + bindparam("count"), last_spawned_at=bindparam("time")
    )
)


class Found(NamedTuple):
    started_at: int
    id: str
    record_bytes: int

    @property
    def position(self) -> tuple[int, str]:
        return self.started_at, self.id


class Stored(NamedTuple):
    team_id: str
    sandbox_id: str | None  # None for a template or a snapshot.
    size: int


class Records:
    """A change holds only if the record is as the caller read it, and is no other node's."""

    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        node_id: str | None = None,
        *,
        can_suspend: bool = True,
    ) -> None:
        """Where a frozen sandbox cannot be suspended, it counts against a quota as if it ran."""
        self.node_id = node_id
        self._counted = (*_TAKING_CPU, *(() if can_suspend else (State.PAUSED,)))
        self._database, self._keyring = database, keyring
        # One batch for each team, and two in all. More threads would only fight for the GIL.
        self._listing = Share(2)

    async def add(self, sandbox: Sandbox) -> None:
        pairs = [
            {"sandbox_id": sandbox.id, "key": key, "value": value}
            for key, value in sandbox.metadata.items()
        ]
        stored = await variables.seal(self._keyring, sandbox)

        def add(db: Connection) -> None:
            _check_count(db, self._check_quota(db, sandbox), sandbox.team_id)
            row = _to_row(sandbox) | stored.columns | {"node_id": self.node_id, "token_key": 1}
            db.execute(_ADD, row)
            if stored.sealed:
                db.execute(_ADD_SEALED, {"id": sandbox.id, **stored.sealed._asdict()})
            if pairs:
                db.execute(_ADD_PAIRS, pairs)

        # Recovery removes a sandbox that was starting, whether or not it finds this record.
        with self._fenced():
            await self._database.run_unisolated(add, durably=sandbox.state is not State.STARTING)

    async def change(
        self,
        old: Sandbox,
        trigger: Trigger | None = None,
        details: Details | None = None,
        **changes: Any,
    ) -> Sandbox:
        """A sandbox that comes to rest loses its owner. `details` are for the change's event."""
        new = old.after(trigger, **changes)
        new = dataclasses.replace(new, node_id=None if new.state.is_at_rest else self.node_id)
        stored = await variables.seal(self._keyring, new) if "attachments" in changes else None

        def change(db: Connection) -> None:
            if new.state in _TAKING_CPU and old.state not in _TAKING_CPU:
                self._check_quota(db, new)
            replace(db, old, new, self.node_id, details)
            if stored:
                _put_variables(db, new.id, stored)
            if trigger is Trigger.START:
                self._count_spawn(db, new)

        with self._fenced():
            await self._database.run(change)
        return new

    async def note_checkpoint(self, sandbox: Sandbox) -> None:
        await self._database.run(lambda db: history.note_checkpoint(db, sandbox))

    async def seal_the_plain(self) -> int:
        """Encrypts the variables that the first release stored. Returns in how many records."""
        is_plain = ~select(sandbox_variables).where(_sealed.id == _column.id).exists()

        async def seal(sandbox: Sandbox) -> None:
            stored = await variables.seal(self._keyring, sandbox)
            same = (_column.id == sandbox.id) & (_column.version == sandbox.version) & is_plain

            def write(db: Connection) -> None:
                if db.scalar(select(_column.id).where(same)):
                    _put_variables(db, sandbox.id, stored)

            await self._database.run(write)

        query = select(_column.id).where(is_plain)
        for sandbox_id in (ids := await self._database.read(lambda db: db.scalars(query).all())):
            if sandbox := await self.get(sandbox_id):
                with contextlib.suppress(KeyWithdrawn):
                    await seal(sandbox)
        return len(ids)

    async def check_quota_to_resume(self, sandbox: Sandbox) -> None:
        await self._database.read(lambda db: self._check_quota(db, sandbox, lock=False))

    async def forget(self, sandbox_id: str) -> None:
        statement = sandboxes.delete().where(_column.id == sandbox_id)
        await self._database.run(lambda db: db.execute(statement))

    async def get(self, sandbox_id: str) -> Sandbox | None:
        found = await self._read([sandbox_id], with_variables=True)
        return found[0] if found else None

    async def made_by(self, team_id: str, request_key: str) -> Sandbox | None:
        made = (_column.team_id == team_id) & (_column.request_key == request_key)
        sandbox_id = await scalar(self._database, select(_column.id).where(made))
        return await self.get(sandbox_id) if sandbox_id else None

    async def own(self) -> list[Sandbox]:
        """This node's sandboxes, without their metadata or variables. A single server has all."""
        return await self._outlines(_column.node_id == self.node_id)

    async def checkpoints(
        self, team_id: str | None
    ) -> list[tuple[CheckpointId, tuple[str, str | None]]]:
        """Each lasting checkpoint, with the team and any sandbox that it belongs to."""
        at_rest = select(_column.id, _column.generation, _column.team_id)
        at_rest = at_rest.where(_column.state == State.SUSPENDED)
        built = select(builds.c.id, templates.c.team_id).join(templates)
        built = built.where(builds.c.status == Status.READY)
        if team_id:
            at_rest = at_rest.where(_column.team_id == team_id)
            built = built.where(templates.c.team_id == team_id)
        ours, theirs = await self._database.read(
            lambda db: (db.execute(at_rest).all(), db.execute(built).all())
        )
        return [
            *((CheckpointId.of_suspended(name, n), (team, name)) for name, n, team in ours),
            *((CheckpointId(CheckpointKind.BUILDS, name), (team, None)) for name, team in theirs),
        ]

    async def census(self, *, everywhere: bool = False) -> dict[str, int]:
        """How many of this node's sandboxes are in each state that clients see."""
        query = select(_column.state, func.count()).group_by(_column.state)
        query = query if everywhere else query.where(_column.node_id == self.node_id)
        counts = {state.as_seen.value: 0 for state in State if state.is_visible}
        for name, count in await self._database.read(lambda db: db.execute(query).all()):
            if State(name).is_visible:
                counts[State(name).as_seen] += count
        return counts

    async def search(self, team_id: str, query: Query) -> list[Found]:
        conditions, position = [], (_column.started_at, _column.id)
        if query.after:
            here = tuple_(*position)
            conditions.append(here > query.after if query.oldest_first else here < query.after)
        order = [part.asc() if query.oldest_first else part.desc() for part in position]
        found = select(*position, _column.record_bytes).where(*conditions)
        found = found.order_by(*order).limit(query.limit)
        return await self._database.read(
            lambda db: [Found(*r) for r in db.execute(found.where(*_matching(db, team_id, query)))]
        )

    async def count(self, team_id: str, query: Query) -> collections.Counter[State]:
        """How many of those that match are in each state, as clients see it."""

        def count(db: Connection) -> collections.Counter[State]:
            found = select(_column.state, func.count()).where(*_matching(db, team_id, query))
            counts = collections.Counter[State]()
            for name, number in db.execute(found.group_by(_column.state)):
                counts[State(name).as_seen] += number
            return counts

        return await self._database.read(count)

    async def load(
        self, found: Sequence[Found], states: Collection[State], *, with_variables: bool = False
    ) -> AsyncGenerator[list[Sandbox], None]:
        batch, size = list[str](), 0
        for number, each in enumerate(found, start=1):
            batch.append(each.id)
            size += each.record_bytes
            if size >= _BATCH_BYTES or len(batch) == _BATCH_SANDBOXES or number == len(found):
                with await self._listing.wait():
                    loaded = await self._read(batch, with_variables=with_variables)
                yield [sandbox for sandbox in loaded if sandbox.state in states]
                del loaded  # Or it would be held while the next is read.
                batch, size = [], 0

    async def _read(self, ids: list[str], *, with_variables: bool) -> list[Sandbox]:
        def read(db: Connection) -> dict[str, tuple[Sandbox, Sealed | None]]:
            metadata = metadata_of(db, ids)
            if not with_variables:
                rows = db.execute(_GET_BARE, {"ids": ids})
                return {row.id: (as_outline(row, metadata[row.id]), None) for row in rows}
            return {
                r.id: (_as_sandbox(r, metadata[r.id]), r.key_id and Sealed(r.key_id, r.sealed))
                for r in db.execute(_GET, {"ids": ids})
            }

        found = await self._database.read(read)
        return [
            await variables.opened(self._keyring, sandbox, sealed) if sealed else sandbox
            for sandbox, sealed in (found[each] for each in ids if each in found)
        ]

    async def _outlines(self, *conditions: ColumnElement[bool]) -> list[Sandbox]:
        query = select(sandboxes).where(*conditions)
        return await self._database.read(lambda db: list(map(as_outline, db.execute(query))))

    def _fenced(self) -> contextlib.AbstractContextManager[None]:
        """Wraps each write that another node could have forestalled."""
        return contextlib.nullcontext()

    def _count_spawn(self, db: Connection, started: Sandbox) -> None:
        count_spawns(db, started.template_id, 1, started.started_at)

    def _check_quota(self, db: Connection, one_more: Sandbox, *, lock: bool = True) -> quotas.Quota:
        """Checks the limits on what runs at once. Returns the team's whole quota."""
        quota = quotas.of(db, one_more.team_id)
        if all(getattr(quota, name) is None for name in quotas.AT_ONCE):
            return quota
        if lock:
            quotas.lock(db, one_more.team_id)
        others = {"team": one_more.team_id, "sandbox": one_more.id, "states": list(self._counted)}
        running, *sizes = db.execute(_TOTALS, others).one()
        totals = {
            name: (total or 0) + getattr(one_more.size, name)
            for name, total in zip(_SIZE, sizes, strict=True)
        }
        remark = _FROZEN_COUNT if State.PAUSED in self._counted else ""
        quota.check(remark, running=running + 1, **totals)
        return quota


def replace(
    db: Connection, old: Sandbox, new: Sandbox, node_id: str | None, details: Details | None = None
) -> None:
    """Writes a record's next version, and the events that tell its team of the change."""
    row = _to_row(new)
    del row["id"]  # Setting it would have the database check all that refers to it.
    update(db, old, row, node_id)
    events.note(db, old, new.state)
    history.note_change(db, old, new, details or Details())


def update(db: Connection, old: Sandbox, row: dict[str, Any], node_id: str | None) -> None:
    fence = {"sandbox": old.id, "old_version": old.version, "this_node": node_id}
    if not db.execute(_CHANGE, row | fence).rowcount:
        raise Conflict("the sandbox has just been changed")


def count_spawns(db: Connection, template_id: str, count: int, latest: int) -> None:
    db.execute(_COUNT_SPAWN, {"template": template_id, "count": count, "time": latest})


def _check_count(db: Connection, quota: quotas.Quota, team_id: str) -> None:
    """A team's creates take turns only when it is near enough to its limit for them to pass it."""

    def with_one_more() -> int:
        return db.execute(_COUNT, {"team": team_id}).scalar_one() + 1

    if quota.sandboxes is not None and with_one_more() + _NEAR_THE_LIMIT > quota.sandboxes:
        quotas.lock(db, team_id)
        quota.check(sandboxes=with_one_more())


def metadata_of(db: Connection, ids: list[str]) -> dict[str, dict[str, str]]:
    metadata: dict[str, dict[str, str]] = {each: {} for each in ids}
    for sandbox_id, key, value in db.execute(_GET_PAIRS, {"ids": ids}).all():
        metadata[sandbox_id][key] = value
    return metadata


def as_outline(row: Row[Any], metadata: dict[str, str] | None = None) -> Sandbox:
    """A sandbox without its variables, which is enough to list it or to change its state."""
    return variables.withheld(_as_sandbox(row, metadata or {}), _UNREAD)


def _matching(db: Connection, team_id: str, query: Query) -> list[ColumnElement[bool]]:
    conditions = [_column.team_id == team_id, _column.state.in_(query.states)]
    if query.ids is not None:
        conditions.append(_column.id.in_(query.ids))
    if (template := query.template) is not None:
        conditions.append((_column.template_id == template) | (_column.alias == template))
    if query.started_since is not None:
        conditions.append(_column.started_at >= query.started_since)
    for key, value in query.metadata.items():
        match = (_pair.sandbox_id == _column.id) & (_pair.key == key) & (_pair.value == value)
        conditions.append(select(_pair.key).where(match).exists())
    for word in query.words:
        states = [state for state in query.states if word.lower() in state.as_seen.value]
        pairs = select(_pair.key).where(_pair.sandbox_id == _column.id)
        pairs = pairs.where(has_text(db, word, _pair.key + "=" + _pair.value))
        named = has_text(db, word, _column.id, _column.alias)
        conditions.append(_column.state.in_(states) | named | pairs.exists())
    return conditions


def _as_sandbox(row: Row[Any], metadata: dict[str, str]) -> Sandbox:
    fields = as_dict(row)
    size = {name: fields.pop(name) for name in _SIZE}
    for name in ("token_key", "record_bytes", *Sealed._fields):
        fields.pop(name, None)
    fields |= {"size": size, "metadata": metadata}
    return msgspec.convert(gather_attachments(fields, Sandbox), Sandbox)


def _to_row(sandbox: Sandbox) -> dict[str, Any]:
    fields = {name: value for name, value in vars(sandbox).items() if name not in _APART}
    row: dict[str, Any] = msgspec.to_builtins(fields)
    size: dict[str, int] = row.pop("size")
    return row | size


def _put_variables(db: Connection, sandbox_id: str, stored: variables.Stored) -> None:
    db.execute(sandboxes.update().where(_column.id == sandbox_id), stored.columns)
    put_sealed(db, sandbox_variables, sandbox_id, stored.sealed)
