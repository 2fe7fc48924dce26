"""The routes about the server itself: its health, the caller's team, and what it does not have."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from core.model.errors import NotBuilt
from core.teams.store import Teams
from core.web.routing import Routes, TeamId, To, Who

routes = Routes()


@routes("* /health", To.REPLICA, who=Who.ANYONE)
async def health() -> Response:
    return PlainTextResponse("Health check successful")


@routes("GET /teams", To.ANY_NODE)
async def own_team(teams: Teams, team: TeamId, request: Request) -> object:
    name, key = (await teams.names())[team], request.headers["x-api-key"]
    return [{"teamID": team, "name": name, "apiKey": key, "isDefault": True}]


def _not_built(feature: str, *paths: str, subject: str = "") -> None:
    async def refuse() -> None:
        raise NotBuilt(f"this server does not support {feature} yet")

    for path in paths:
        routes(f"* {path}", To.ANY_NODE, subject=subject)(refuse)


def _trees(*roots: str) -> list[str]:
    return [root + below for root in roots for below in ("", "/{rest:path}")]


_TEMPLATES = (f"{v}/{kind}templates" for v in ("", "/v2", "/v3") for kind in ("", "default-"))

_not_built("sandbox records", "/unstable/sandboxes/{id}/record")
_not_built(
    "that route for templates (use `Template.build`)", *_trees(*_TEMPLATES), subject="templates"
)
_not_built("teams through the API (use `space keys`)", "/teams/{rest:path}")
