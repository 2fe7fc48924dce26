"""Who the caller is, and what only the operator may see."""

from typing import Annotated

from msgspec import Meta, Struct

from core.admin.nodes import Node
from core.api.services import Call
from core.web.routing import Routes

routes = Routes("The server")


class Identity(Struct):
    team: str
    operator: bool
    runtime: Annotated[str, Meta(description="firecracker or container.")]
    domain: Annotated[str, Meta(description="Of sandboxes' ports.")]


class Team(Struct):
    name: str


class Teams(Struct):
    items: list[Team]


class Nodes(Struct):
    items: list[Node]


@routes("GET /v1/me")
async def who_am_i(call: Call) -> Identity:
    """Say whose key this is, and what the server runs."""
    services, names = call.services, await call.services.access.teams.names()
    return Identity(names[call.team], call.caller.is_operator, services.runtime, services.domain)


@routes("GET /v1/teams", for_operator=True)
async def list_teams(call: Call) -> Teams:
    """List the teams. It takes the operator's key."""
    names = await call.services.access.teams.names()
    return Teams([Team(name) for name in sorted(names.values())])


@routes("GET /v1/nodes", for_operator=True)
async def list_nodes(call: Call) -> Nodes:
    """List the machines and their warm pools. It takes the operator's key."""
    return Nodes(await call.services.nodes())
