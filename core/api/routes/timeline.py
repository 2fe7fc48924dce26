"""What happened to a sandbox, on one timeline."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from core.attachments.egress.audit import AuditLog, Refusals
from core.model import clock
from core.model.errors import NotFound
from core.sandboxes.engine import Engine
from core.sandboxes.journal import MAX_OF_A_KIND, Journal, Kind, Moment
from core.sandboxes.node import Node
from core.teams.credentials import Caller
from core.web.routing import Routes, To

routes = Routes("Logs and usage")

_TYPES = "notice, command_failed, out_of_memory, host_denied or ended."


class Happening(Struct, omit_defaults=True):
    time: datetime.datetime
    type: Annotated[str, Meta(description=_TYPES)]
    message: str
    command: Annotated[str | None, Meta(description="Its start. Not for a read-only key.")] = None
    status: Annotated[int | None, Meta(description="After a signal, 128 plus its number.")] = None
    host: str | None = None
    count: Annotated[int | None, Meta(description="Of refusals, or of processes killed.")] = None


class Timeline(Struct):
    sandbox_id: str
    state: Annotated[str, Meta(description="running, paused, suspended or deleted.")]
    end_reason: Annotated[str | None, Meta(description="Why it was deleted.")]
    peak_memory: Annotated[int | None, Meta(description="In bytes, with the cache of its files.")]
    oom_kills: int
    items: list[Happening]


@routes("GET /v1/sandboxes/{id}/timeline", To.OWNER)
async def read_timeline(
    engine: Engine, journal: Journal, audit: AuditLog, node: Node, caller: Caller, id: str
) -> Timeline:
    """Say what has happened to a sandbox and why it ended, even after it is gone."""
    moments = await journal.timeline(team := caller.team_id, id)
    if caller.is_read_only:  # People put keys on command lines.
        moments = [each._replace(command=None) for each in moments]
    peaks = [each.amount or 0 for each in moments if each.kind is Kind.PEAK_MEMORY]
    try:
        state = (await engine.get(team, id)).state.as_seen.value
    except NotFound:
        if not moments:
            raise
        state = "deleted"
    if node.is_alive(id):
        peaks.append(await node.slot(id).peak_memory())
    await audit.settle(id)
    items = [_happening(each) for each in moments if each.kind is not Kind.PEAK_MEMORY]
    items += map(_denial, await audit.refusals(team, id, MAX_OF_A_KIND))
    reason = next((each.message for each in moments if each.kind is Kind.ENDED), None)
    oom_kills = sum(each.amount or 0 for each in moments if each.kind is Kind.OUT_OF_MEMORY)
    items.sort(key=lambda item: item.time)
    return Timeline(id, state, reason, max(peaks, default=0) or None, oom_kills, items)


def _happening(moment: Moment) -> Happening:
    item = Happening(clock.as_datetime(moment.time), moment.kind.value, moment.message)
    item.command = moment.command
    if moment.kind is Kind.COMMAND_FAILED and moment.amount:
        item.status = moment.amount if moment.amount > 0 else 128 - moment.amount
    elif moment.kind is Kind.OUT_OF_MEMORY:
        item.count = moment.amount
    return item


def _denial(refusals: Refusals) -> Happening:
    message = f"The gateway refused {refusals.host}: {refusals.rule}."
    time = clock.as_datetime(refusals.time)
    return Happening(time, "host_denied", message, host=refusals.host, count=refusals.count)
