"""Forks, snapshots and rollbacks."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request

from core.api.errors import Error, describe
from core.api.routes.sandboxes import OwnOrSeconds, Sandbox, SandboxView
from core.model import clock, states
from core.model import sandbox as model
from core.model.errors import Conflict
from core.sandboxes.clones import MAX_FORKS, Clones
from core.sandboxes.engine import Engine
from core.templates import listing
from core.templates.catalog import Catalog
from core.web import http
from core.web.paging import Page, Searched
from core.web.routing import Routes, Strict, TeamId, To

routes = Routes("Snapshots and forks")

_IDEMPOTENT = {"Idempotency-Key": "A repeated request returns the same forks."}
_Name = Annotated[str, Meta(max_length=512)]


class NewForks(Strict):
    count: Annotated[int, Meta(ge=1, le=MAX_FORKS)] = 1
    timeout: OwnOrSeconds = None


class Forks(Struct):
    sandboxes: list[Sandbox]
    errors: Annotated[list[Error], Meta(description="One for each fork that did not start.")]


class NewSnapshot(Strict):
    name: _Name | None = None
    memory: Annotated[bool, Meta(description="A container's memory is never kept.")] = True


class Snapshot(Struct):
    name: Annotated[str, Meta(description="Create from it, and delete it, as a template.")]
    sandbox_id: Annotated[str, Meta(description="The sandbox that it was taken of.")]
    created_at: datetime.datetime
    has_memory: bool


class SnapshotSearch(Searched):
    sandbox: Annotated[str, Meta(description="Only those that were taken of this one.")] = ""


class Rollback(Strict):
    snapshot: _Name


@routes("POST /v1/sandboxes/{id}/fork", To.OWNER, 201, headers=_IDEMPOTENT)
async def fork_sandbox(
    clones: Clones, view: SandboxView, team: TeamId, request: Request, id: str, body: NewForks
) -> Forks:
    """Start copies of a running sandbox. It is an error only if none starts."""
    timeout = body.timeout or (await view.get(id)).timeout
    forks = await clones.fork(team, id, body.count, timeout, http.idempotency_key(request))
    failures = [fork for fork in forks if isinstance(fork, BaseException)]
    if len(failures) == len(forks):
        raise failures[0]
    started = [view.render(fork) for fork in forks if isinstance(fork, model.Sandbox)]
    return Forks(started, [describe(failure)[1] for failure in failures])


@routes("POST /v1/sandboxes/{id}/snapshots", To.OWNER, 201)
async def take_snapshot(
    engine: Engine, clones: Clones, team: TeamId, id: str, body: NewSnapshot
) -> Snapshot:
    """Save a running sandbox as it is now. A name that is in use passes to the new snapshot."""
    if (await engine.get(team, id)).state not in states.RUNNING_TO_CLIENTS:
        raise Conflict("only a running sandbox can have a snapshot taken: wake it")
    return _render(await clones.snapshot(team, id, body.name, memory=body.memory))


@routes("POST /v1/sandboxes/{id}/rollback", To.OWNER)
async def roll_back(
    clones: Clones, view: SandboxView, team: TeamId, id: str, body: Rollback
) -> Sandbox:
    """Put a sandbox back to one of its own snapshots. All that it has done since is lost.

    It keeps its id, tokens, deadline and network policy. One that was not running ends suspended.
    """
    return view.render(await clones.roll_back(team, id, body.snapshot))


@routes("GET /v1/snapshots", To.ANY_NODE)
async def list_snapshots(catalog: Catalog, team: TeamId, query: SnapshotSearch) -> Page[Snapshot]:
    """List the team's snapshots, newest first."""
    found = await catalog.listing.snapshots(
        team, None, query.sandbox or None, query.position, query.limit + 1, query.search
    )
    return query.page(found, _render, lambda last: "{}.{}".format(*last.position))


def _render(snapshot: listing.Snapshot) -> Snapshot:
    return Snapshot(
        f"{snapshot.name or snapshot.template_id}:{snapshot.tag}",
        *(snapshot.sandbox_id, clock.as_datetime(snapshot.created_at), snapshot.has_memory),
    )
