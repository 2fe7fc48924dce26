"""The table of nodes, and the facts that a cluster's processes must agree on."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, func, select

from core.model.errors import HostError
from core.storage.database import Database, as_dict
from core.storage.schema import cluster_facts, nodes, sandboxes


class Phase(enum.StrEnum):
    STARTING = "starting"
    READY = "ready"
    DRAINING = "draining"


@dataclasses.dataclass(frozen=True)
class Member:
    id: str
    name: str
    host: str
    port: int
    cpu_model: str
    lease: int  # Seconds.
    beat: int = 0  # Changes with each heartbeat, which also brings the rest up to date.
    phase: Phase = Phase.STARTING
    vacancies: int = 0
    load: float = 0  # How full it is, from 0 to 1.
    promised: int = 0  # Sandboxes that have been sent to it since its last heartbeat.
    warm: Mapping[str, int] = dataclasses.field(default_factory=dict)  # By template or build.
    cached: Sequence[str] = ()  # Builds that it need not download.
    cluster_key: str | None = ""  # Its fingerprint, which a node of the first release lacks.


class Members:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Member]:
        return await self._database.read(all_in)

    async def sandbox_counts(self) -> dict[str | None, int]:
        query = select(sandboxes.c.node_id, func.count()).where(sandboxes.c.node_id.is_not(None))
        query = query.group_by(sandboxes.c.node_id)
        return await self._database.read(lambda db: dict(db.execute(query).all()))

    async def join(self, member: Member) -> None:
        await self._database.run(lambda db: db.execute(nodes.insert(), msgspec.to_builtins(member)))

    async def renew(self, member: Member) -> bool:
        """False if it is not a member."""
        row = msgspec.to_builtins(member) | {"beat": nodes.c.beat + 1}
        statement = nodes.update().where(nodes.c.id == row.pop("id")).values(row)
        return await self._database.run_unisolated(lambda db: db.execute(statement).rowcount == 1)

    async def leave(self, node_id: str) -> bool:
        """False if it still owns a sandbox."""
        owns = select(sandboxes).where(sandboxes.c.node_id == node_id).exists()
        statement = nodes.delete().where(nodes.c.id == node_id, ~owns)
        return await self._database.run(lambda db: db.execute(statement).rowcount == 1)


def all_in(db: Connection, *conditions: ColumnElement[bool]) -> list[Member]:
    rows = db.execute(select(nodes).where(*conditions).order_by(nodes.c.name))
    return [msgspec.convert(as_dict(row), Member) for row in rows]


def agree(db: Connection, facts: Mapping[str, str]) -> None:
    """Records the flags' values that are new, and refuses any that differs from its record."""
    known = {row.name: row.value for row in db.execute(select(cluster_facts))}
    for name, value in facts.items():
        if name not in known:
            db.execute(cluster_facts.insert(), {"name": name, "value": value})
        elif known[name] != value:
            theirs = "another" if name == "--cluster-key" else known[name]
            raise HostError(f"{name} must be the cluster's, and that is {theirs}.")
