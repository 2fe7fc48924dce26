"""Sandboxes in the database. Each method is one transaction."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, Select, bindparam, func, select, tuple_

from core.model.errors import Conflict
from core.model.sandbox import Sandbox
from core.model.states import State, Trigger
from core.sandboxes import events
from core.sandboxes.requests import Query
from core.storage.database import Database, as_dict, gather_attachments, spread_attachments
from core.storage.schema import sandbox_metadata, sandboxes, templates
from core.teams import quotas

_column = sandboxes.c
_pair = sandbox_metadata.c
_SIZE = ("cpus", "memory_mb", "disk_mb")
_TAKING_CPU = (State.STARTING, State.RUNNING, State.MOVING)

# The statements of a create and a resume are built once, which takes longer than running them.
_ADD, _ADD_PAIRS = sandboxes.insert(), sandbox_metadata.insert()
_GET = select(sandboxes).where(_column.id == bindparam("sandbox"))
_GET_PAIRS = select(_pair.key, _pair.value).where(_pair.sandbox_id == bindparam("sandbox"))
_CHANGE = sandboxes.update().where(
    _column.id == bindparam("sandbox"),
    _column.version == bindparam("old_version"),
    _column.node_id.is_(None) | (_column.node_id == bindparam("this_node")),
)
_TOTALS = (
    select(func.count(), func.sum(_column.cpus), func.sum(_column.memory_mb))
    .where(_column.team_id == bindparam("team"), _column.id != bindparam("sandbox"))
    .where(_column.state.in_(bindparam("states", expanding=True)))
)
_COUNT = select(func.count()).where(
    _column.team_id == bindparam("team"), _column.state != State.DELETED
)
_COUNT_SPAWN = (
    templates.update()
    .where(templates.c.id == bindparam("template"))
    .values(spawn_count=templates.c.spawn_count + 1, last_spawned_at=bindparam("time"))
)


class Records:
    """A change holds only if the record is as the caller read it, and is no other node's."""

    def __init__(
        self, database: Database, node_id: str | None = None, *, can_suspend: bool = True
    ) -> None:
        """Where a frozen sandbox cannot be suspended, it counts against a quota as if it ran."""
        self.node_id = node_id
        self._counted = (*_TAKING_CPU, *(() if can_suspend else (State.PAUSED,)))
        self._database = database

    async def add(self, sandbox: Sandbox) -> None:
        pairs = [
            {"sandbox_id": sandbox.id, "key": key, "value": value}
            for key, value in sandbox.metadata.items()
        ]

        def add(db: Connection) -> None:
            quota = self._check_quota(db, sandbox)
            quota.check(sandboxes=db.execute(_COUNT, {"team": sandbox.team_id}).scalar_one() + 1)
            db.execute(_ADD, _to_row(sandbox) | {"node_id": self.node_id})
            if pairs:
                db.execute(_ADD_PAIRS, pairs)

        # Recovery removes a sandbox that was starting, whether or not it finds this record.
        await self._write(add, durably=sandbox.state is not State.STARTING)

    async def change(self, old: Sandbox, trigger: Trigger | None = None, **changes: Any) -> Sandbox:
        """A sandbox that comes to rest loses its owner."""
        new = old.after(trigger, **changes)
        new = dataclasses.replace(new, node_id=None if new.state.is_at_rest else self.node_id)

        def change(db: Connection) -> None:
            if new.state in _TAKING_CPU and old.state not in _TAKING_CPU:
                self._check_quota(db, new)
            replace(db, old, new, self.node_id)
            if trigger is Trigger.START:
                db.execute(_COUNT_SPAWN, {"template": new.template_id, "time": new.started_at})

        await self._write(change)
        return new

    async def check_quota_to_resume(self, sandbox: Sandbox) -> None:
        await self._database.run(lambda db: self._check_quota(db, sandbox))

    async def forget(self, sandbox_id: str) -> None:
        statement = sandboxes.delete().where(_column.id == sandbox_id)
        await self._database.run(lambda db: db.execute(statement))

    async def get(self, sandbox_id: str) -> Sandbox | None:
        def get(db: Connection) -> Sandbox | None:
            if (row := db.execute(_GET, {"sandbox": sandbox_id}).first()) is None:
                return None
            pairs = db.execute(_GET_PAIRS, {"sandbox": sandbox_id})
            return as_sandbox(row, dict(pairs.all()))

        return await self._database.run(get)

    async def made_by(self, team_id: str, request_key: str) -> Sandbox | None:
        made = (_column.team_id == team_id) & (_column.request_key == request_key)
        found = await self._load(select(sandboxes).where(made))
        return found[0] if found else None

    async def own(self) -> list[Sandbox]:
        """The sandboxes of this node. On a single machine, that is all of them."""
        return await self._load(select(sandboxes).where(_column.node_id == self.node_id))

    async def census(self, *, everywhere: bool = False) -> dict[str, int]:
        """How many of this node's sandboxes are in each state that clients see."""
        query = select(_column.state, func.count()).group_by(_column.state)
        query = query if everywhere else query.where(_column.node_id == self.node_id)
        counts = {state.as_seen.value: 0 for state in State if state.is_visible}
        for name, count in await self._database.run(lambda db: db.execute(query).all()):
            if State(name).is_visible:
                counts[State(name).as_seen] += count
        return counts

    async def search(self, team_id: str, query: Query) -> list[Sandbox]:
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
        position = (_column.started_at, _column.id)
        if query.after:
            here = tuple_(*position)
            conditions.append(here > query.after if query.oldest_first else here < query.after)
        order = [part.asc() if query.oldest_first else part.desc() for part in position]
        return await self._load(
            select(sandboxes).where(*conditions).order_by(*order).limit(query.limit)
        )

    async def _load(self, selection: Select[Any]) -> list[Sandbox]:
        ids = selection.with_only_columns(_column.id)
        pairs = select(sandbox_metadata).where(_pair.sandbox_id.in_(ids))

        def load(db: Connection) -> list[Sandbox]:
            metadata: dict[str, dict[str, str]] = collections.defaultdict(dict)
            for sandbox_id, key, value in db.execute(pairs):
                metadata[sandbox_id][key] = value
            return [as_sandbox(row, metadata[row.id]) for row in db.execute(selection)]

        return await self._database.run(load)

    async def _write(self, change: Callable[[Connection], None], *, durably: bool = True) -> None:
        await self._database.run(change, durably=durably)

    def _check_quota(self, db: Connection, one_more: Sandbox) -> quotas.Quota:
        """Checks the limits on what runs at once. Returns the team's whole quota."""
        quota = quotas.of(db, one_more.team_id)
        if quota.running is quota.cpus is quota.memory_mb is None:
            return quota
        others = {"team": one_more.team_id, "sandbox": one_more.id, "states": list(self._counted)}
        running, cpus, memory_mb = db.execute(_TOTALS, others).one()
        quota.check(
            running=running + 1,
            cpus=(cpus or 0) + one_more.size.cpus,
            memory_mb=(memory_mb or 0) + one_more.size.memory_mb,
        )
        return quota


def replace(db: Connection, old: Sandbox, new: Sandbox, node_id: str | None) -> None:
    """Writes a record's next version, and the event that tells its team of a new state."""
    row = _to_row(new)
    del row["id"]  # Setting it would have the database check all that refers to it.
    update(db, old, row, node_id)
    events.note(db, old, new.state)


def update(db: Connection, old: Sandbox, row: dict[str, Any], node_id: str | None) -> None:
    fence = {"sandbox": old.id, "old_version": old.version, "this_node": node_id}
    if not db.execute(_CHANGE, row | fence).rowcount:
        raise Conflict("the sandbox has just been changed")


def _to_row(sandbox: Sandbox) -> dict[str, Any]:
    row = spread_attachments(msgspec.to_builtins(sandbox))
    del row["metadata"]
    size: dict[str, int] = row.pop("size")
    return row | size


def as_sandbox(row: Row[Any], metadata: dict[str, str] | None = None) -> Sandbox:
    fields = as_dict(row)
    size = {name: fields.pop(name) for name in _SIZE}
    fields |= {"size": size, "metadata": metadata or {}}
    return msgspec.convert(gather_attachments(fields, Sandbox), Sandbox)
