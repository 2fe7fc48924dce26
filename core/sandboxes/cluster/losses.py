"""Settling what a lost node held, in the one transaction that ends its membership."""

import logging
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from core.attachments.attachment import Attachment
from core.machines.checkpoints.checkpoint import Manifest
from core.model import clock
from core.model.sandbox import Pause, Sandbox
from core.model.states import State, Trigger
from core.sandboxes import records
from core.sandboxes.cluster.members import Member
from core.sandboxes.journal import Kind
from core.storage.schema import builds, nodes, objects, sandbox_logs, sandboxes
from core.templates import registry
from core.templates.model import Failure, Status

_LOST = "It was lost with its node."
_BUILDER_LOST = Failure("the node that ran the build was lost. Build again")


def settle(
    db: Connection, lost: Member, now: int, attachments: Sequence[type[Attachment]]
) -> int | None:
    """Returns how many sandboxes the node had, or None if it has been heard from after all."""
    is_silent = (nodes.c.id == lost.id) & (nodes.c.beat == lost.beat)
    if not db.scalar(select(nodes.c.id).where(is_silent).with_for_update()):
        return None
    held = db.execute(select(sandboxes).where(sandboxes.c.node_id == lost.id)).all()
    metadata = records.metadata_of(db, [row.id for row in held])  # For their events.
    for sandbox in (records.as_outline(row, metadata[row.id]) for row in held):
        for attachment in attachments:
            attachment.note_lost_node(db, sandbox)
        if message := _settle(db, sandbox, now):
            line = {"team_id": sandbox.team_id, "sandbox_id": sandbox.id, "message": message}
            line["kind"] = Kind.ENDED if message == _LOST else Kind.NOTICE
            db.execute(sandbox_logs.insert(), {**line, "time": now, "level": logging.ERROR})
    building = select(builds).where(builds.c.node_id == lost.id, builds.c.status == Status.BUILDING)
    for row in db.execute(building).all():
        registry.finish(db, registry.as_build(row).failed(_BUILDER_LOST))
    db.execute(nodes.delete().where(is_silent))
    return len(held)


def _settle(db: Connection, sandbox: Sandbox, now: int) -> str | None:
    """Returns what to tell the sandbox's team."""

    def record(trigger: Trigger, **changes: Any) -> None:
        new = sandbox.after(trigger, node_id=None, **changes)
        records.replace(db, sandbox, new, sandbox.node_id)

    if sandbox.state.is_at_rest:
        record(Trigger.LOSE_NODE)
        return None
    if not (sandbox.state.has_machine and sandbox.stored):
        if sandbox.state is not State.DELETED:
            record(Trigger.DELETE)
        db.execute(sandboxes.delete().where(sandboxes.c.id == sandbox.id))
        return _LOST if sandbox.state.has_machine else None
    stored = db.execute(select(objects).where(objects.c.key == sandbox.stored)).one()
    vm = msgspec.convert(stored.manifest, Manifest).vm
    has_memory = vm is not None and vm.size == sandbox.size  # A reboot can resize it.
    is_whole = sandbox.pause is not None and sandbox.pause.is_stored
    pause = Pause(has_memory, left_on=None if is_whole else sandbox.node_id)
    # It is not resumed, since going back in time can repeat what it did. A client has to ask.
    record(Trigger.LOSE_NODE, pause=pause, **sandbox.pause_times(now, unasked=True))
    if is_whole:
        return "Its node was lost. It is still paused with all its files, but not its processes."
    saved_at = clock.as_datetime(stored.created_at)
    return f"Its node was lost. It is paused as it was last stored, at {saved_at:%F %T} UTC."
