"""Forks, snapshots and rollbacks."""

from typing import Annotated

from msgspec import Meta, Struct

from core.api.errors import Error, describe
from core.api.routes.sandboxes import OwnOrSeconds, Sandbox, own_timeout, render
from core.api.services import Call
from core.model import sandbox as model
from core.model import states
from core.model.errors import Conflict
from core.sandboxes.clones import MAX_FORKS, Clones
from core.templates import listing
from core.web.paging import Page, Paged
from core.web.routing import Routes, Strict

routes = Routes("Snapshots and forks")

_Name = Annotated[str, Meta(max_length=512)]


class NewForks(Strict):
    count: Annotated[int, Meta(ge=1, le=MAX_FORKS)] = 1
    timeout: OwnOrSeconds = None


class Forks(Struct):
    sandboxes: list[Sandbox]
    errors: Annotated[list[Error], Meta(description="One for each fork that did not start.")]


class NewSnapshot(Strict):
    name: _Name | None = None
    memory: Annotated[bool, Meta(description="A container's is never kept.")] = True


class Snapshot(Struct):
    name: Annotated[str, Meta(description="Create from it, and delete it, as a template.")]


class SnapshotSearch(Paged):
    sandbox: Annotated[str, Meta(description="Only those that were taken of this one.")] = ""


class Rollback(Strict):
    snapshot: _Name


@routes("POST /v1/sandboxes/{id}/fork", 201)
async def fork_sandbox(call: Call, id: str, body: NewForks) -> Forks:
    """Start copies of a running sandbox. It is an error only if none starts."""
    timeout = body.timeout or await own_timeout(call, id)
    forks = await Clones(call.engine).fork(call.team, id, body.count, timeout)
    failures = [fork for fork in forks if isinstance(fork, BaseException)]
    if len(failures) == len(forks):
        raise failures[0]
    started = [render(call, fork) for fork in forks if isinstance(fork, model.Sandbox)]
    return Forks(started, [describe(failure)[1] for failure in failures])


@routes("POST /v1/sandboxes/{id}/snapshots", 201)
async def take_snapshot(call: Call, id: str, body: NewSnapshot) -> Snapshot:
    """Save a running sandbox as it is now. A name that is in use passes to the new snapshot."""
    if (await call.engine.get(call.team, id)).state not in states.RUNNING_TO_CLIENTS:
        raise Conflict("only a running sandbox can have a snapshot taken: wake it")
    return _render(await Clones(call.engine).snapshot(call.team, id, body.name, memory=body.memory))


@routes("POST /v1/sandboxes/{id}/rollback")
async def roll_back(call: Call, id: str, body: Rollback) -> Sandbox:
    """Put a sandbox back to one of its own snapshots. All that it has done since is lost.

    It keeps its id, tokens, deadline and network policy. One that was not running ends suspended.
    """
    return render(call, await Clones(call.engine).roll_back(call.team, id, body.snapshot))


@routes("GET /v1/snapshots")
async def list_snapshots(call: Call, query: SnapshotSearch) -> Page[Snapshot]:
    """List the team's snapshots, newest first."""
    found = await call.engine.catalog.listing.snapshots(
        call.team, None, query.sandbox or None, query.position, query.limit + 1
    )
    return query.page(found, _render, lambda last: "{}.{}".format(*last.position))


def _render(snapshot: listing.Snapshot) -> Snapshot:
    return Snapshot(f"{snapshot.name or snapshot.template_id}:{snapshot.tag}")
