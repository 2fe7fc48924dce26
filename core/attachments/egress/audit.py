"""The gateway's decisions, kept for a while for the team whose sandbox caused them."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import asdict
from sqlalchemy import Connection, func, select

from core.attachments.egress import handover, retention
from core.attachments.egress.control import Decision, Delivery
from core.host import telemetry
from core.model import clock
from core.network import link
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import Database
from core.storage.schema import egress_audit, sandboxes

MAX_PAGE = 1000
_WRITING = 0xA0D17
_TO_WRITE_OWN = 10.0  # After that a sandbox's end goes ahead, and its records follow.
_ABRUPT_END = "the gateway ended abruptly"

_column = egress_audit.c


class Line(Struct):
    id: int
    decision: Decision

    def flat(self) -> dict[str, Any]:
        return {"id": self.id, **asdict(self.decision), "missing": self.decision.missing}


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten = Backlog(database, "audit", _write, _describe_gap)
        self._received: set[str] = set()  # The latest deliveries, which a gateway may repeat.

    async def open(self, directory: Path, node_id: str | None) -> None:
        """Takes over what the last server, and its gateway, had not written."""
        self._received = await self._unwritten.open(directory, node_id)
        self.handover_file = directory / "gateway"
        if await asyncio.to_thread(self.handover_file.exists):
            query = select(sandboxes.c.id, sandboxes.c.team_id)
            query = query.where(sandboxes.c.node_id == node_id, sandboxes.c.state == "running")
            running = await self._database.run(lambda db: db.execute(query).all())
            await self.take_handover({row.id: row.team_id for row in running})

    async def close(self) -> None:
        await self._unwritten.close()

    async def add(self, deliveries: list[Delivery]) -> None:
        """Once this returns they outlast the server, though the database may not have them yet."""
        for delivery in deliveries:
            if delivery.id not in self._received:
                decisions = delivery.decisions
                telemetry.count_decisions((each.kind, each.verdict) for each in decisions)
                telemetry.count_missing("audit", sum(each.missing or 0 for each in decisions))
                rows = [_row(delivery.team_id, each) for each in decisions]
                self._unwritten.add(rows, delivery.sandbox_id, delivery.id)
        self._received = {delivery.id for delivery in deliveries}
        await self._unwritten.save()

    async def take_handover(self, served: Mapping[str, str]) -> None:
        """For a gateway that has ended. `served` has the team of each sandbox that it had."""
        if (deliveries := await asyncio.to_thread(handover.read, self.handover_file)) is None:
            for sandbox_id, team_id in served.items():
                gap = Decision.gap(clock.now(), sandbox_id, _ABRUPT_END, {})
                telemetry.count_decisions([(gap.kind, gap.verdict)])
                self._unwritten.add([_row(team_id, gap)], sandbox_id)
        await self.add(deliveries or [])
        await asyncio.to_thread(self.handover_file.unlink, missing_ok=True)

    async def flush(self) -> None:
        await self._unwritten.flush()

    async def settle(self, sandbox_id: str) -> None:
        """Writes this sandbox's records ahead of the others', if the database takes them."""
        await self._unwritten.settle(sandbox_id, _TO_WRITE_OWN)

    async def read(
        self,
        team_id: str | None,
        sandbox_id: str | None,
        after: int | None,
        limit: int = MAX_PAGE,
        *,
        newest_first: bool = False,
    ) -> list[Line]:
        """No team means every team, which is for the operator alone."""
        order = _column.id.desc() if newest_first else _column.id
        query = select(egress_audit).order_by(order).limit(limit)
        if after is not None:
            query = query.where(_column.id < after if newest_first else _column.id > after)
        if team_id is not None:
            query = query.where(_column.team_id == team_id)
        if sandbox_id is not None:
            query = query.where(_column.sandbox_id == sandbox_id)
        return await self._database.run(
            lambda db: [
                Line(r.id, convert(r, Decision, from_attributes=True)) for r in db.execute(query)
            ]
        )

    async def prune(self, before: int, keep_per_team: int) -> None:
        early = await self._database.run(lambda db: retention.prune(db, before, keep_per_team))
        telemetry.count_missing("audit", early)


def note_lost_node(db: Connection, team_id: str, sandbox_id: str) -> None:
    """What the node had not yet written is on its own disk, if anywhere."""
    gap = Decision.gap(clock.now(), sandbox_id, "the sandbox's node was lost", {})
    _write(db, [_row(team_id, gap)])


def _row(team_id: str, decision: Decision) -> Row:
    """A guest chooses some of the text, and PostgreSQL would refuse it for one NUL."""
    fields = {"team_id": team_id, **asdict(decision)}.items()
    return {name: v.replace("\0", "?") if isinstance(v, str) else v for name, v in fields}


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    gap = Decision.gap(first["time"], first["sandbox_id"], reason, {"missing": count})
    return _row(first["team_id"], gap)


def _write(db: Connection, rows: Rows) -> None:
    if db.dialect.name == "postgresql":  # Ids must appear in order, or a follower would miss some.
        db.execute(func.pg_advisory_xact_lock(_WRITING).select())
    db.execute(egress_audit.insert(), rows)


def needed(decisions: Iterable[Decision]) -> tuple[set[str], set[str]]:
    """The names and addresses that were reached, and those that were tried and refused."""
    reached: set[str] = set()
    refused: set[str] = set()
    for decision in decisions:
        target = decision.name or decision.address
        if not target or target == link.HOST_ADDRESS or decision.rule.startswith("closed"):
            continue  # No allow list could open it.
        if decision.verdict == "refused":
            refused.add(target)
        elif decision.verdict == "allowed" and decision.kind != "dns":
            reached.add(target)
    return reached, refused - reached
