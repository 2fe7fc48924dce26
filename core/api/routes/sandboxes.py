"""Sandboxes and their four states."""

import contextlib
import datetime
from typing import Annotated, Literal, cast

from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.requests import Request

from core.api.routes.network import Network, Ports
from core.api.routes.volumes import Mount
from core.attachments.egress import policy
from core.attachments.identity import tokens as identity_tokens
from core.attachments.volumes.model import Wanted, as_attachment, mounts_in
from core.model import clock, states
from core.model import sandbox as model
from core.model.errors import Conflict, InvalidRequest
from core.model.settings import Settings
from core.sandboxes import requests
from core.sandboxes.create import Creator
from core.sandboxes.engine import Engine
from core.teams.credentials import Caller, Credentials
from core.templates.base import BASE
from core.web import http
from core.web.json_lists import HERE, JsonList
from core.web.paging import Page, Paged
from core.web.routing import Domain, Injected, Placement, Routes, Strict, TeamId, To

routes = Routes("Sandboxes")

DEFAULT_TIMEOUT = 300
MAX_WORDS = 10
_IDEMPOTENT = {"Idempotency-Key": "A repeated request returns the same sandbox."}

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
    started_at: Annotated[datetime.datetime, Meta(description="Its start, or its last wake.")]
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
    volumes: list[Mount]
    host: Annotated[str, Meta(description="Where its ports are, with {port} to fill in.")]
    traffic_token: Annotated[str | None, Meta(description="Null for a read-only key.")]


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
    volumes: list[Mount] = []
    identity_tokens: Annotated[dict[str, str], Meta(description="Audiences, by name.")] = {}


class Search(Paged):
    state: list[State] = []
    template: str = ""
    metadata: Annotated[list[str], Meta(max_length=100, description="Each is key=value.")] = []
    search: Annotated[
        str,
        Meta(max_length=512, description="Words, each in the id, state, template or metadata."),
    ] = ""
    count: Annotated[bool, Meta(description="Whether to add `counts` to the page.")] = False


class Sandboxes(Page[Sandbox]):
    counts: Annotated[
        dict[State, int] | UnsetType,
        Meta(description="How many match in each state, on all pages."),
    ] = UNSET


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


class SandboxView(Injected):
    """Shows the team's sandboxes as this API does."""

    engine: Engine
    settings: Settings
    domain: Domain
    credentials: Credentials
    caller: Caller

    def capped(self, timeout: int) -> int:
        """A timeout that the caller did not name is shortened to the limit, and not refused."""
        return min(timeout, self.settings.max_lifetime)

    async def get(self, sandbox_id: str) -> Sandbox:
        return self.render(await self.engine.get(self.caller.team_id, sandbox_id))

    def render(self, sandbox: model.Sandbox) -> Sandbox:
        is_running = sandbox.state in states.RUNNING_TO_CLIENTS
        tokens = self.credentials.tokens_for(sandbox.id, self.caller)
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
            timeout=self.capped(sandbox.lifecycle.timeout),
            expires_at=clock.as_datetime(sandbox.expires_at) if sandbox.expires_at else None,
            has_memory=sandbox.pause is None or sandbox.pause.memory,
            on_timeout=sandbox.lifecycle.on_timeout,
            wake_on_traffic=sandbox.lifecycle.auto_resume,
            network=Network.of(policy.of(sandbox).shown(read_only=self.caller.is_read_only)),
            ports=Ports.of(sandbox.ingress),
            volumes=[Mount(m.name, m.path, m.read_only) for m in mounts_in(sandbox.attachments)],
            host=f"{{port}}-{sandbox.id}.{self.domain}",
            traffic_token=tokens.traffic if tokens else None,
        )


@routes("POST /v1/sandboxes", Placement("template", "volumes"), 201, headers=_IDEMPOTENT)
async def create_sandbox(
    creator: Creator, view: SandboxView, team: TeamId, request: Request, body: NewSandbox
) -> Sandbox:
    """Create a sandbox from a template or a snapshot."""
    lifecycle = model.Lifecycle(
        body.timeout or view.capped(DEFAULT_TIMEOUT),
        body.on_timeout,
        auto_resume=body.wake_on_traffic,
        retention=body.retention,
    )
    egress = body.network.for_engine() if body.network else None
    mounts = [Wanted(each.name, each.path, each.read_only) for each in body.volumes]
    identity = identity_tokens.as_attachment(body.identity_tokens)
    wanted = requests.NewSandbox(
        *(body.template, lifecycle, body.cpus, body.memory_mb, body.env, body.metadata),
        attachments={policy.ATTACHMENT: egress, **as_attachment(mounts), **identity},
        ingress=body.ports.for_engine() if body.ports else None,
    )
    key = http.idempotency_key(request)
    return view.render(await creator.create(team, wanted, key))


@routes("GET /v1/sandboxes", To.ANY_NODE)
async def list_sandboxes(
    engine: Engine, view: SandboxView, team: TeamId, query: Search
) -> JsonList[Sandboxes]:
    """List the team's sandboxes, the last started first."""
    metadata = dict(pair.split("=", 1) for pair in query.metadata if "=" in pair)
    if len(metadata) < len(query.metadata):
        raise InvalidRequest("write each metadata filter as key=value, and each key once")
    if len(words := query.search.split()) > MAX_WORDS:
        raise InvalidRequest(f"a search may have {MAX_WORDS} words at most")
    visible = (state for state in states.State if state.is_visible)
    wanted = requests.Query(
        states=frozenset(
            each for each in visible if each.as_seen in query.state or not query.state
        ),
        metadata=metadata,
        template=query.template.lower() or None,
        words=words,
        after=query.position,
        limit=query.limit + 1,
    )
    found = await engine.search(team, wanted)
    page = query.page(found, lambda each: each, lambda last: "{}.{}".format(*last.position))
    document: dict[str, object] = {"items": HERE, "next": page.next}
    if query.count:
        document["counts"] = await engine.count(team, wanted)
    sandboxes = engine.load(page.items, wanted, with_variables=True)
    return await JsonList.of(sandboxes, view.render, document)


@routes("GET /v1/sandboxes/{id}", To.ANY_NODE)
async def get_sandbox(view: SandboxView, id: str) -> Sandbox:
    """Describe a sandbox."""
    return await view.get(id)


@routes("DELETE /v1/sandboxes/{id}", To.OWNER)
async def kill_sandbox(engine: Engine, team: TeamId, id: str) -> None:
    """Delete a sandbox and its files, in whatever state."""
    await engine.kill(team, id)


@routes("POST /v1/sandboxes/{id}/pause", To.OWNER)
async def pause_sandbox(engine: Engine, view: SandboxView, team: TeamId, id: str) -> Sandbox:
    """Freeze a sandbox in memory. One that is not running stays as it is."""
    with contextlib.suppress(Conflict):
        await engine.pause(team, id, memory=True, strict=False)
    return await view.get(id)


@routes("POST /v1/sandboxes/{id}/suspend", To.OWNER)
async def suspend_sandbox(
    engine: Engine, view: SandboxView, team: TeamId, id: str, body: Suspend
) -> Sandbox:
    """Save a sandbox to disk, and free its CPU and memory."""
    return view.render(await engine.suspend(team, id, memory=body.memory))


@routes("POST /v1/sandboxes/{id}/wake", To.OWNER_OR_PLACEMENT)
async def wake_sandbox(
    engine: Engine, view: SandboxView, team: TeamId, id: str, body: Wake
) -> Sandbox:
    """Let a sandbox run again. One that is running lasts for at least the timeout."""
    how = requests.Resume(body.timeout or (await view.get(id)).timeout, body.memory)
    sandbox, _ = await engine.connect(team, id, how)
    return view.render(sandbox)


@routes("PUT /v1/sandboxes/{id}/timeout", To.OWNER)
async def set_timeout(
    engine: Engine, view: SandboxView, team: TeamId, id: str, body: Deadline
) -> Sandbox:
    """Move a running sandbox's deadline, sooner or later."""
    if (await engine.get(team, id)).state not in states.RUNNING_TO_CLIENTS:
        raise Conflict("only a running sandbox has a deadline. Waking it sets one")
    return view.render(await engine.set_timeout(team, id, body.timeout))


@routes("PUT /v1/sandboxes/{id}/network", To.OWNER)
async def set_network(
    engine: Engine, view: SandboxView, team: TeamId, id: str, body: Network
) -> Sandbox:
    """Replace a running sandbox's policy. Connections that it no longer allows are closed."""
    await engine.set_attachment(team, id, policy.ATTACHMENT, body.for_engine())
    return await view.get(id)
