"""Keeps the audit log within its limits on age and size.

A team's oldest records are deleted to make room for its newest, so a sandbox could hide what it did
behind a flood. Each sandbox that loses records in that way gets one that says how many it lost.
"""

import collections

from msgspec import convert
from msgspec.structs import asdict
from sqlalchemy import Connection, func, select

from core.attachments.egress.control import Decision
from core.storage.schema import egress_audit, teams

_PUSHED_OUT = "pushed out by the team's newer records"

_column = egress_audit.c


def prune(db: Connection, before: int, keep_per_team: int) -> int:
    """Deletes old records. Returns how many were deleted early, because of the size limit."""
    db.execute(egress_audit.delete().where(_column.time < before))
    team_ids = db.scalars(select(teams.c.id)).all()
    return sum(_push_out(db, team_id, keep_per_team) for team_id in team_ids)


def _push_out(db: Connection, team_id: str, keep: int) -> int:
    own = _column.team_id == team_id
    newest = select(_column.id).where(own).order_by(_column.id.desc())
    if not (surplus := db.scalar(newest.offset(keep).limit(1))):
        return 0
    old = own & (_column.id <= surplus)
    is_new = ~_column.rule.startswith(_PUSHED_OUT)
    decisions = func.count().filter(_column.verdict != "dropped")
    losers = select(_column.sandbox_id, func.max(_column.id), func.max(_column.time), decisions)
    losses = db.execute(losers.where(old, is_new).group_by(_column.sandbox_id)).all()
    gaps = select(egress_audit).where(old, _column.verdict == "dropped")
    gaps = gaps.where(_column.sandbox_id.in_(select(_column.sandbox_id).where(old, is_new)))
    missing_before: collections.Counter[str] = collections.Counter()
    for row in db.execute(gaps):
        missing_before[row.sandbox_id] += convert(row, Decision, from_attributes=True).missing or 0
    for sandbox_id, last, time, count in losses:
        total = count + missing_before[sandbox_id]
        gap = Decision.gap(time, sandbox_id, _PUSHED_OUT, {"missing": total} if total else {})
        its_own = own & (_column.sandbox_id == sandbox_id)
        db.execute(egress_audit.delete().where(its_own, _column.id < last))
        db.execute(egress_audit.update().where(_column.id == last).values(asdict(gap)))
    return sum(count for *_, count in losses)
