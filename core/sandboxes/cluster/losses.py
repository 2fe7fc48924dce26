"""Settling what a lost node held, in the one transaction that ends its membership."""

import logging

import msgspec
from sqlalchemy import Connection, select

from core.attachments.egress import audit
from core.machines.checkpoints.checkpoint import Manifest
from core.model import clock
from core.model.sandbox import Pause, Sandbox
from core.model.states import State
from core.sandboxes import events
from core.sandboxes.cluster.members import Member
from core.sandboxes.records import as_sandbox
from core.sandboxes.transitions import SALVAGE_RETENTION
from core.storage.schema import builds, nodes, objects, sandbox_logs, sandboxes
from core.templates import registry
from core.templates.model import Failure, Status

_BUILDER_LOST = Failure("the node that ran the build was lost. Build again")


def settle(db: Connection, lost: Member) -> int | None:
    """Returns how many sandboxes it had, or None if it has been heard from after all."""
    is_silent = (nodes.c.id == lost.id) & (nodes.c.beat == lost.beat)
    if not db.scalar(select(nodes.c.id).where(is_silent).with_for_update()):
        return None
    held = db.execute(select(sandboxes).where(sandboxes.c.node_id == lost.id)).all()
    for row in held:
        if row.state == State.RUNNING:
            audit.note_lost_node(db, row.team_id, row.id)
        if message := _settle(db, as_sandbox(row)):
            line = {"time": clock.now(), "level": logging.ERROR, "message": message}
            db.execute(
                sandbox_logs.insert(), {"team_id": row.team_id, "sandbox_id": row.id, **line}
            )
    building = select(builds).where(builds.c.node_id == lost.id, builds.c.status == Status.BUILDING)
    for row in db.execute(building).all():
        registry.finish(db, registry.as_build(row).failed(_BUILDER_LOST))
    db.execute(nodes.delete().where(is_silent))
    return len(held)


def _settle(db: Connection, sandbox: Sandbox) -> str | None:
    """Returns what to tell its team."""
    this = sandboxes.c.id == sandbox.id
    release = sandboxes.update().where(this).values(node_id=None, version=sandbox.version + 1)
    if sandbox.state.is_at_rest:
        db.execute(release)
        return None
    if not (sandbox.state.has_machine and sandbox.stored):
        db.execute(sandboxes.delete().where(this))
        events.note(db, sandbox, State.DELETED)
        return "It was lost with its node." if sandbox.state.has_machine else None
    stored = db.execute(select(objects).where(objects.c.key == sandbox.stored)).one()
    vm = msgspec.convert(stored.manifest, Manifest).vm
    has_memory = vm is not None and vm.size == sandbox.size  # A reboot can resize it.
    is_whole = sandbox.pause is not None and sandbox.pause.is_stored
    pause = Pause(has_memory, left_on=None if is_whole else sandbox.node_id)
    # Paused, not running: going back in time can repeat what it did, so a client has to ask.
    release = release.values(state=State.SUSPENDED, pause=msgspec.to_builtins(pause))
    if sandbox.state is State.RUNNING:  # A paused one's clock is already running.
        now, kills = clock.now(), sandbox.lifecycle.on_timeout == "kill"
        retention = sandbox.lifecycle.retention or (SALVAGE_RETENTION if kills else None)
        expires_at = now + retention * 1000 if retention else None
        release = release.values(ends_at=now, expires_at=expires_at)
    db.execute(release)
    events.note(db, sandbox, State.SUSPENDED)
    if is_whole:
        return "Its node was lost. It is still paused with all its files, but not its processes."
    saved_at = clock.as_datetime(stored.created_at)
    return f"Its node was lost. It is paused as it was last stored, at {saved_at:%F %T} UTC."
