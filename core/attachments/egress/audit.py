"""The audit log, which keeps the gateway's decisions for the team whose sandbox caused them."""

import asyncio
import functools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import asdict
from sqlalchemy import Connection, Select, func, select

from core.attachments.egress import spill
from core.attachments.egress.control import Decision, Delivery
from core.host import telemetry
from core.model import clock
from core.model.settings import MAX_GATEWAY_WORKERS
from core.network import link
from core.storage.backlog import Backlog, Row, Rows
from core.storage.database import BATCH, Database, delete_all, has_text, scalar
from core.storage.schema import egress_audit, sandboxes, teams

MAX_PAGE = 1000
MAX_SEARCHED = 250_000  # By one request, so that none holds a thread of the database for long.
_WRITE_LOCK = 0xA0D17
_SETTLE_TIMEOUT = 10.0  # After this long a sandbox may end, and its records are written later.
_ABRUPT_END = "the gateway ended abruptly"
_PUSHED_OUT = "pushed out by the team's newer records"

_column = egress_audit.c
_IS_NEW = ~_column.rule.startswith(_PUSHED_OUT)
_IS_GAP = _column.verdict == "dropped"
_TEXTS = _column.name, _column.address, _column.rule, _column.sandbox_id


class Line(Struct):
    id: int
    decision: Decision

    def flat(self) -> dict[str, Any]:
        return {"id": self.id, **asdict(self.decision), "missing": self.decision.missing}


class Wanted(Struct):
    text: str
    verdicts: Collection[str]  # If it is empty, any will do.


class Refusals(Struct):
    time: int  # Of the first.
    host: str | None
    rule: str
    count: int


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten = Backlog(database, "audit", _write, _describe_gap)
        # The ids of each worker's latest deliveries, in case they are resent.
        self._received: dict[int, set[str]] = {}

    async def open(self, directory: Path, node_id: str | None) -> None:
        """Recovers the records that the previous server and its gateway had not written."""
        received, self._directory = await self._unwritten.open(directory, node_id), directory
        workers = await asyncio.to_thread(
            lambda: [n for n in range(MAX_GATEWAY_WORKERS) if self.spill_file(n).exists()]
        )
        if not workers:
            return
        query = select(sandboxes.c.id, sandboxes.c.team_id)
        query = query.where(sandboxes.c.node_id == node_id, sandboxes.c.state == "running")
        running = await self._database.read(lambda db: {r.id: r.team_id for r in db.execute(query)})
        for worker in workers:  # Nothing says which sandboxes each had.
            self._received[worker] = received
            if not await self.recover_spill(worker, running):
                running = {}  # They have their mark.

    def spill_file(self, worker: int) -> Path:
        return self._directory / (f"gateway-{worker}" if worker else "gateway")

    async def close(self) -> None:
        await self._unwritten.close()

    async def add(self, deliveries: list[Delivery], worker: int = 0) -> None:
        """Saves records to the local backlog, which survives a crash, until the next `flush`."""
        for delivery in deliveries:
            if delivery.id not in self._received.get(worker, ()):
                decisions = delivery.decisions
                telemetry.count_decisions((each.kind, each.verdict) for each in decisions)
                telemetry.count_missing("audit", sum(each.missing or 0 for each in decisions))
                rows = [_row(delivery.team_id, each) for each in decisions]
                self._unwritten.add(rows, delivery.sandbox_id, delivery.id)
        self._received[worker] = {delivery.id for delivery in deliveries}
        await self._unwritten.save()

    async def recover_spill(self, worker: int, served: Mapping[str, str]) -> bool:
        """Reads an ended worker's spill file, and returns whether that was whole.

        `served` maps the worker's sandboxes to their teams.
        """
        if (deliveries := await asyncio.to_thread(spill.read, self.spill_file(worker))) is None:
            for sandbox_id, team_id in served.items():
                gap = Decision.gap(clock.now(), sandbox_id, _ABRUPT_END, {})
                telemetry.count_decisions([(gap.kind, gap.verdict)])
                self._unwritten.add([_row(team_id, gap)], sandbox_id)
        await self.add(deliveries or [], worker)
        await asyncio.to_thread(self.spill_file(worker).unlink, missing_ok=True)
        return deliveries is not None

    async def flush(self) -> None:
        await self._unwritten.flush()

    async def settle(self, sandbox_id: str) -> None:
        """Writes this sandbox's records first. If the database is down, they stay queued."""
        await self._unwritten.settle(sandbox_id, _SETTLE_TIMEOUT)

    async def last_trouble(self, sandbox_id: str) -> str | None:
        """Names a host that a sandbox could not reach in its last moments, and says why."""
        latest = await self.read(None, sandbox_id, None, 20, newest_first=True)
        for decision in (line.decision for line in latest):
            if decision.verdict in ("refused", "failed"):
                text = f"{decision.name or decision.address} was not reached ({decision.rule})"
                if decision.rule.startswith("closed range"):
                    return f"{text}. If it is a mirror, name it in --egress-private-allow"
                return text
        if latest and (last := latest[0].decision).kind == "dns":
            return f"{last.name} was not reached (the name does not resolve)"
        return None

    async def read(
        self,
        team_id: str | None,
        sandbox_id: str | None,
        after: int | None,
        limit: int = MAX_PAGE,
        *,
        newest_first: bool = False,
    ) -> list[Line]:
        """Returns a page of records. A `team_id` of None means every team, for the operator."""
        query = _in_order(team_id, sandbox_id, after, newest_first).limit(limit)
        return await self._database.read(lambda db: _lines(db, query))

    async def search(
        self,
        team_id: str,
        sandbox_id: str | None,
        after: int | None,
        limit: int,
        wanted: Wanted,
        *,
        newest_first: bool,
    ) -> tuple[list[Line], int | None]:
        """Looks at `MAX_SEARCHED` records. If there are more, it also returns the last one's id.

        A record that stands for missing ones matches any text, because they might have.
        """
        everything = _in_order(team_id, sandbox_id, after, newest_first)

        def search(db: Connection) -> tuple[list[Line], int | None]:
            ids = everything.with_only_columns(_column.id)
            query, last = everything.limit(limit), db.scalar(ids.offset(MAX_SEARCHED - 1).limit(1))
            if last is not None:
                query = query.where(_column.id >= last if newest_first else _column.id <= last)
            if wanted.verdicts:
                query = query.where(_column.verdict.in_(wanted.verdicts))
            if wanted.text:
                query = query.where(has_text(db, wanted.text, *_TEXTS) | _IS_GAP)
            return _lines(db, query), last

        return await self._database.read(search)

    async def refusals(self, team_id: str, sandbox_id: str, limit: int) -> list[Refusals]:
        """The hosts that a sandbox was refused, in the order in which each first was."""
        host, first = func.coalesce(_column.name, _column.address), func.min(_column.time)
        query = select(first, host, func.min(_column.rule), func.count()).where(
            _column.sandbox_id == sandbox_id,
            _column.team_id == team_id,
            _column.verdict == "refused",
        )
        query = query.group_by(host).order_by(first).limit(limit)
        return await self._database.read(lambda db: [Refusals(*row) for row in db.execute(query)])

    async def prune(self, before: int, keep_per_team: int) -> None:
        await delete_all(self._database, _column.id, _column.time < before)
        for team_id in await self._database.read(lambda db: db.scalars(select(teams.c.id)).all()):
            ids = select(_column.id).where(_column.team_id == team_id)
            newest = ids.order_by(_column.id.desc())
            if not (surplus := await scalar(self._database, newest.offset(keep_per_team))):
                continue
            oldest = ids.where(_column.id <= surplus, _IS_NEW).order_by(_column.id)
            while first := await scalar(self._database, oldest):
                last = await scalar(self._database, oldest.offset(BATCH)) or surplus
                push_out = functools.partial(_push_out, team_id=team_id, first=first, last=last)
                telemetry.count_missing("audit", await self._database.run(push_out))


def _in_order(
    team_id: str | None, sandbox_id: str | None, after: int | None, newest_first: bool
) -> Select[Any]:
    query = select(egress_audit).order_by(_column.id.desc() if newest_first else _column.id)
    if after is not None:
        query = query.where(_column.id < after if newest_first else _column.id > after)
    if team_id is not None:
        query = query.where(_column.team_id == team_id)
    if sandbox_id is not None:
        query = query.where(_column.sandbox_id == sandbox_id)
    return query


def _lines(db: Connection, query: Select[Any]) -> list[Line]:
    return [Line(row.id, convert(row, Decision, from_attributes=True)) for row in db.execute(query)]


def note_lost_node(db: Connection, team_id: str, sandbox_id: str) -> None:
    """Marks a gap in the log, because the lost node may have held records it had not written."""
    gap = Decision.gap(clock.now(), sandbox_id, "the sandbox's node was lost", {})
    _write(db, [_row(team_id, gap)])


def _row(team_id: str, decision: Decision) -> Row:
    """Replaces NUL characters, which a guest could put in a name and PostgreSQL would refuse."""
    fields = {"team_id": team_id, **asdict(decision)}.items()
    return {name: v.replace("\0", "?") if isinstance(v, str) else v for name, v in fields}


def _describe_gap(first: Row, count: int, reason: str) -> Row:
    gap = Decision.gap(first["time"], first["sandbox_id"], reason, {"missing": count})
    return _row(first["team_id"], gap)


def _write(db: Connection, rows: Rows) -> None:
    if db.dialect.name == "postgresql":  # Ids must appear in order, or a follower would miss some.
        db.execute(func.pg_advisory_xact_lock(_WRITE_LOCK).select())
    db.execute(egress_audit.insert(), rows)


def _push_out(db: Connection, team_id: str, first: int, last: int) -> int:
    """Deletes a team's oldest records, between two ids, to make room. Returns how many.

    A sandbox could hide what it did behind a flood, so each one that loses records in this way gets
    one that says how many it lost.
    """
    own = _column.team_id == team_id
    doomed = own & _column.id.between(first, last) & _IS_NEW
    decisions = func.count().filter(_column.verdict != "dropped")
    losers = select(_column.sandbox_id, func.max(_column.id), func.max(_column.time), decisions)
    losses = db.execute(losers.where(doomed).group_by(_column.sandbox_id)).all()
    for sandbox_id, latest, time, count in losses:
        its_own = own & (_column.sandbox_id == sandbox_id) & (_column.id <= latest)
        gaps = db.execute(select(egress_audit).where(its_own, _IS_GAP))
        before = (convert(row, Decision, from_attributes=True).missing or 0 for row in gaps)
        total = count + sum(before)
        gap = Decision.gap(time, sandbox_id, _PUSHED_OUT, {"missing": total} if total else {})
        db.execute(egress_audit.delete().where(its_own, _column.id < latest))
        db.execute(egress_audit.update().where(_column.id == latest).values(asdict(gap)))
    return sum(count for *_, count in losses)


def needed(decisions: Iterable[Decision]) -> tuple[set[str], set[str]]:
    """Returns the names and addresses that were reached, and those that were only refused."""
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
