"""Who the caller is, and what only the operator may see."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from core.admin import nodes
from core.admin.nodes import Node
from core.api.routes.admin import Operator
from core.model.errors import Conflict, NotFound
from core.model.settings import Settings
from core.sandboxes.journal import Journal
from core.sandboxes.records import Records
from core.storage.database import Database
from core.teams import store
from core.teams.credentials import Caller
from core.web.routing import Domain, Routes, Strict, To, Who

routes = Routes("The server")


@dataclasses.dataclass(frozen=True)
class Deployment:
    """What the wiring tells this API about the server or the cluster that it runs in."""

    runtime: str
    nodes: Callable[[], Awaitable[list[Node]]]
    metrics: Callable[[], Awaitable[Response]]


class Identity(Struct):
    team: str
    operator: bool
    read_only: bool
    runtime: Annotated[str, Meta(description="firecracker or container.")]
    domain: Annotated[str, Meta(description="The domain of sandboxes' ports.")]
    max_timeout: Annotated[int, Meta(description="The most seconds that a timeout may have.")]


class Owner(Struct):
    team: str


class NodeChange(Strict):
    mode: nodes.Mode


class Nodes(Struct):
    items: list[Node]


@routes("GET /v1/me", To.ANY_NODE)
async def who_am_i(
    teams: store.Teams, deployment: Deployment, settings: Settings, domain: Domain, caller: Caller
) -> Identity:
    """Say whose key this is, and what the server runs."""
    name = (await teams.names())[caller.team_id]
    server = deployment.runtime, domain, settings.max_lifetime
    return Identity(name, caller.is_operator, caller.is_read_only, *server)


@routes("GET /v1/owners/{sandbox}", To.ANY_NODE, who=Who.OPERATOR)
async def find_owner(teams: store.Teams, records: Records, journal: Journal, sandbox: str) -> Owner:
    """Name the team of a sandbox, or of a deleted one whose log is still kept."""
    found = await records.get(sandbox)
    team_id = found.team_id if found else await journal.team_of(sandbox)
    for team in await teams.all():
        if team.id == team_id and not team.is_deleted:
            return Owner(team.name)
    raise NotFound(f"No team has a sandbox {sandbox[:100]!r}, or a log of one.")


@routes("GET /v1/nodes", To.ANY_NODE, who=Who.OPERATOR)
async def list_nodes(deployment: Deployment) -> Nodes:
    """List the machines and their warm pools. It takes the operator's key."""
    return Nodes(await deployment.nodes())


@routes("PUT /v1/nodes/{name}", To.ANY_NODE, who=Who.OPERATOR)
async def set_node_mode(
    deployment: Deployment,
    settings: Settings,
    database: Database,
    operator: Operator,
    name: str,
    body: NodeChange,
) -> None:
    """Cordon a machine, drain it, or open it again. It follows within a second or two."""
    if name not in [node.name for node in await deployment.nodes()]:
        raise NotFound(f"There is no node {name[:100]!r}. `space nodes` lists them.")
    if body.mode is nodes.Mode.DRAINED and not settings.database_url:
        raise Conflict("A single server has nowhere to send its sandboxes. Cordon it instead.")
    await nodes.set_mode(database, name, body.mode)
    await operator.note(f"Set the node {name} to {body.mode}.")
