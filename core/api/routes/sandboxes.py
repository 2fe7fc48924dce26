"""Sandboxes and their four states."""

import contextlib
import datetime
from typing import Annotated, Literal, cast

from msgspec import Meta, Struct

from core.api.routes.network import Network, Ports
from core.api.services import Call
from core.model import clock, states
from core.model import sandbox as model
from core.model.errors import Conflict, InvalidRequest
from core.templates.base import BASE
from core.web import http
from core.web.paging import Page, Paged
from core.web.routing import Routes, Strict

routes = Routes("Sandboxes")

DEFAULT_TIMEOUT = 300

State = Literal["running", "paused", "suspended"]
Seconds = Annotated[int, Meta(ge=1, description="Seconds from now to its deadline.")]
OwnOrSeconds = Annotated[Seconds | None, Meta(description="By default the sandbox's own timeout.")]
Reference = Annotated[str, Meta(max_length=512, examples=[BASE])]


class Sandbox(Struct):
    id: str
    state: State
    template: str
    cpus: int
    memory_mb: int
    disk_mb: int
    metadata: dict[str, str]
    started_at: Annotated[datetime.datetime, Meta(description="Or was last woken.")]
    ends_at: Annotated[datetime.datetime | None, Meta(description="Its deadline, while it runs.")]
    timeout: Annotated[
        int, Meta(description="The seconds that it was created with. A wake or a fork gets them.")
    ]
    expires_at: Annotated[datetime.datetime | None, Meta(description="The end of its retention.")]
    has_memory: Annotated[bool, Meta(description="False if it will boot again from its disk.")]
    on_timeout: Literal["kill", "pause"]
    wake_on_traffic: bool
    network: Network
    ports: Ports
    host: Annotated[str, Meta(description="Where its ports are, with {port} to fill in.")]
    traffic_token: str


class NewSandbox(Strict):
    template: Reference = BASE
    timeout: Seconds | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    env: dict[str, str] = {}
    metadata: dict[str, str] = {}
    on_timeout: Literal["kill", "pause"] = "kill"
    wake_on_traffic: bool = False
    retention: Annotated[int | None, Meta(description="Seconds that it may stay paused.")] = None
    network: Network | None = None
    ports: Ports | None = None


class Search(Paged):
    state: list[State] = []
    template: str = ""
    metadata: Annotated[list[str], Meta(max_length=100, description="Each is key=value.")] = []


class Suspend(Strict):
    memory: Annotated[
        bool | None,
        Meta(description="By default it is kept on a microVM. A container's cannot be."),
    ] = None


class Wake(Strict):
    timeout: OwnOrSeconds = None
    memory: Annotated[bool, Meta(description="False boots it again from its disk.")] = True


class Deadline(Strict):
    timeout: Seconds


@routes("POST /v1/sandboxes", 201, headers={"Idempotency-Key": "A repeat returns the same one."})
async def create_sandbox(call: Call, body: NewSandbox) -> Sandbox:
    """Create a sandbox from a template or a snapshot."""
    lifecycle = model.Lifecycle(
        body.timeout or _allowed(call, DEFAULT_TIMEOUT),
        body.on_timeout,
        auto_resume=body.wake_on_traffic,
        retention=body.retention,
    )
    wanted = model.NewSandbox(
        *(body.template, lifecycle, body.cpus, body.memory_mb, body.env, body.metadata),
        egress=body.network.for_engine() if body.network else None,
        ingress=body.ports.for_engine() if body.ports else None,
    )
    key = http.idempotency_key(call.request)
    return render(call, await call.engine.create(call.team, wanted, key))


@routes("GET /v1/sandboxes")
async def list_sandboxes(call: Call, query: Search) -> Page[Sandbox]:
    """List the team's sandboxes, the last started first."""
    metadata = dict(pair.split("=", 1) for pair in query.metadata if "=" in pair)
    if len(metadata) < len(query.metadata):
        raise InvalidRequest("write each metadata filter as key=value, and each key once")
    visible = (state for state in states.State if state.is_visible)
    wanted = model.Query(
        states=frozenset(
            each for each in visible if each.as_seen in query.state or not query.state
        ),
        metadata=metadata,
        template=query.template.lower() or None,
        after=query.position,
        limit=query.limit + 1,
    )
    found = await call.engine.search(call.team, wanted)
    return query.page(found, lambda each: render(call, each), lambda s: f"{s.started_at}.{s.id}")


@routes("GET /v1/sandboxes/{id}")
async def get_sandbox(call: Call, id: str) -> Sandbox:
    """Describe a sandbox."""
    return render(call, await call.engine.get(call.team, id))


@routes("DELETE /v1/sandboxes/{id}")
async def kill_sandbox(call: Call, id: str) -> None:
    """Delete a sandbox and its files, in whatever state."""
    await call.engine.kill(call.team, id)


@routes("POST /v1/sandboxes/{id}/pause")
async def pause_sandbox(call: Call, id: str) -> Sandbox:
    """Freeze a sandbox in memory. One that is not running stays as it is."""
    with contextlib.suppress(Conflict):
        await call.engine.pause(call.team, id, memory=True, strict=False)
    return await get_sandbox(call, id)


@routes("POST /v1/sandboxes/{id}/suspend")
async def suspend_sandbox(call: Call, id: str, body: Suspend) -> Sandbox:
    """Save a sandbox to disk, and free its CPU and memory."""
    return render(call, await call.engine.suspend(call.team, id, memory=body.memory))


@routes("POST /v1/sandboxes/{id}/wake")
async def wake_sandbox(call: Call, id: str, body: Wake) -> Sandbox:
    """Let a sandbox run again. One that is running lasts for at least the timeout."""
    how = model.Resume(body.timeout or await own_timeout(call, id), body.memory)
    sandbox, _ = await call.engine.connect(call.team, id, how)
    return render(call, sandbox)


@routes("PUT /v1/sandboxes/{id}/timeout")
async def set_timeout(call: Call, id: str, body: Deadline) -> Sandbox:
    """Move a running sandbox's deadline, sooner or later."""
    if (await call.engine.get(call.team, id)).state not in states.RUNNING_TO_CLIENTS:
        raise Conflict("only a running sandbox has a deadline. Waking it sets one")
    return render(call, await call.engine.set_timeout(call.team, id, body.timeout))


@routes("PUT /v1/sandboxes/{id}/network")
async def set_network(call: Call, id: str, body: Network) -> Sandbox:
    """Replace a running sandbox's policy. Connections that it no longer allows are closed."""
    await call.engine.set_egress(call.team, id, body.for_engine())
    return await get_sandbox(call, id)


async def own_timeout(call: Call, sandbox_id: str) -> int:
    return _allowed(call, (await call.engine.get(call.team, sandbox_id)).lifecycle.timeout)


def _allowed(call: Call, timeout: int) -> int:
    """A timeout that the caller did not name is shortened to the server's limit, not refused."""
    return min(timeout, call.engine.settings.max_lifetime)


def render(call: Call, sandbox: model.Sandbox) -> Sandbox:
    is_running = sandbox.state in states.RUNNING_TO_CLIENTS
    return Sandbox(
        id=sandbox.id,
        state=cast(State, sandbox.state.as_seen.value),
        template=sandbox.alias,
        cpus=sandbox.size.cpus,
        memory_mb=sandbox.size.memory_mb,
        disk_mb=sandbox.size.disk_mb,
        metadata=dict(sandbox.metadata),
        started_at=clock.as_datetime(sandbox.started_at),
        ends_at=clock.as_datetime(sandbox.ends_at) if is_running else None,
        timeout=_allowed(call, sandbox.lifecycle.timeout),
        expires_at=clock.as_datetime(sandbox.expires_at) if sandbox.expires_at else None,
        has_memory=sandbox.pause is None or sandbox.pause.memory,
        on_timeout=sandbox.lifecycle.on_timeout,
        wake_on_traffic=sandbox.lifecycle.auto_resume,
        network=Network.of(sandbox.egress),
        ports=Ports.of(sandbox.ingress),
        host=f"{{port}}-{sandbox.id}.{call.services.domain}",
        traffic_token=call.engine.tokens(sandbox).traffic,
    )
