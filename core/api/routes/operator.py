"""Who the caller is, and what only the operator may see."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from core.admin.nodes import Node
from core.teams import store
from core.web.access import Caller
from core.web.routing import Domain, Routes, To, Who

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
    runtime: Annotated[str, Meta(description="firecracker or container.")]
    domain: Annotated[str, Meta(description="The domain of sandboxes' ports.")]


class Team(Struct):
    name: str


class Teams(Struct):
    items: list[Team]


class Nodes(Struct):
    items: list[Node]


@routes("GET /v1/me", To.ANY_NODE)
async def who_am_i(
    teams: store.Teams, deployment: Deployment, domain: Domain, caller: Caller
) -> Identity:
    """Say whose key this is, and what the server runs."""
    name = (await teams.names())[caller.team_id]
    return Identity(name, caller.is_operator, deployment.runtime, domain)


@routes("GET /v1/teams", To.ANY_NODE, who=Who.OPERATOR)
async def list_teams(teams: store.Teams) -> Teams:
    """List the teams. It takes the operator's key."""
    names = await teams.names()
    return Teams([Team(name) for name in sorted(names.values())])


@routes("GET /v1/nodes", To.ANY_NODE, who=Who.OPERATOR)
async def list_nodes(deployment: Deployment) -> Nodes:
    """List the machines and their warm pools. It takes the operator's key."""
    return Nodes(await deployment.nodes())
