"""Routing and authentication for the control plane."""

import re
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Send

from core.builds.service import Builds
from core.host.logs import REQUEST_ID, Trace
from core.model.errors import NotBuilt, NotFound, Unauthorized
from core.sandboxes.engine import Engine
from core.secrets.store import Secrets
from core.teams.store import Teams
from core.web.http import json_response, path_of
from e2b_compat import cors
from e2b_compat.bodies import error_response
from e2b_compat.control.builds import UPLOAD_PATH, BuildRoutes
from e2b_compat.control.clones import CloneRoutes
from e2b_compat.control.reports import ReportRoutes
from e2b_compat.control.sandboxes import SandboxRoutes
from e2b_compat.control.secrets import SecretRoutes
from e2b_compat.control.templates import TemplateRoutes

Handler = Callable[[Request, str], Awaitable[Response]]  # Also takes the id of the caller's team.

# E2B's other routes, by the feature that they belong to.
_NOT_BUILT = {
    "sandbox records": r"/unstable/sandboxes/[^/]+/record",
    "that route for templates (use `Template.build`)": r"(/v[23])?/(default-)?templates(/.*)?",
    "volumes": r"/volume(s|content)(/.*)?",
    "teams through the API (use `space keys`)": r"/teams/.*",
}


class ControlPlane:
    def __init__(
        self, engine: Engine, builds: Builds, teams: Teams, store: Secrets, domain: str
    ) -> None:
        self._teams = teams
        sandboxes, secrets = SandboxRoutes(engine, domain), SecretRoutes(store)
        clones, reports = CloneRoutes(engine, domain), ReportRoutes(engine)
        templates = TemplateRoutes(engine, builds)
        self._building = building = BuildRoutes(engine, builds)
        table: list[tuple[str, str, Handler]] = [
            ("POST", "/v2/sandboxes", sandboxes.create),
            ("POST", "/sandboxes", sandboxes.create_v1),
            ("GET", "/v2/sandboxes", sandboxes.search),
            ("GET", "/sandboxes", sandboxes.search_v1),
            ("GET", "/sandboxes/metrics", reports.latest_metrics),
            ("GET", "/sandboxes/{id}", sandboxes.get),
            ("DELETE", "/sandboxes/{id}", sandboxes.kill),
            ("POST", "/v2/sandboxes/{id}/connect", sandboxes.connect),
            ("POST", "/sandboxes/{id}/connect", sandboxes.connect_v1),
            ("POST", "/sandboxes/{id}/resume", sandboxes.resume),
            ("POST", "/sandboxes/{id}/pause", sandboxes.pause),
            ("PUT", "/sandboxes/{id}/paused-retention", sandboxes.set_retention),
            ("POST", "/sandboxes/{id}/timeout", sandboxes.set_timeout),
            ("POST", "/sandboxes/{id}/refreshes", sandboxes.refresh),
            ("PUT", "/sandboxes/{id}/network", sandboxes.set_network),
            ("POST", "/sandboxes/{id}/fork", clones.fork),
            ("POST", "/sandboxes/{id}/snapshots", clones.snapshot),
            ("GET", "/snapshots", clones.search),
            ("POST", "/v3/templates", building.register),
            ("POST", "/v2/templates", building.register),
            ("GET", "/templates/{name}/files/{hash}", building.link),
            ("POST", "/v2/templates/{name}/builds/{build}", building.start),
            ("GET", "/templates/{name}/builds/{build}/status", building.status),
            ("GET", "/templates/{name}/builds/{build}/logs", building.logs),
            ("GET", "/v2/templates", templates.search),
            ("GET", "/templates", templates.search_v1),
            ("POST", "/templates/tags", templates.assign_tags),
            ("DELETE", "/templates/tags", templates.remove_tags),
            ("GET", "/templates/aliases/{name:path}", templates.exists),
            ("GET", "/templates/{name}/tags", templates.tags),
            ("GET", "/templates/{name}/builds", templates.builds),
            ("GET", "/v2/templates/{name}", templates.get),
            ("GET", "/templates/{name}", templates.get_v1),
            ("PATCH", "/v2/templates/{name}", templates.update),
            ("PATCH", "/templates/{name}", templates.update),
            ("DELETE", "/templates/{name:path}", templates.delete),
            ("GET", "/teams", self._own_team),
            ("GET", "/sandboxes/{id}/metrics", reports.metrics),
            ("GET", "/sandboxes/{id}/logs", reports.logs_v1),
            ("GET", "/v2/sandboxes/{id}/logs", reports.logs),
            ("POST", "/secrets", secrets.create),
            ("GET", "/secrets", secrets.search),
            ("GET", "/secrets/{id}", secrets.get),
            ("POST", "/secrets/{id}", secrets.update),
            ("DELETE", "/secrets/{id}", secrets.delete),
        ]
        self._routes = [(method, path, compile_path(path)[0], run) for method, path, run in table]
        self._not_built = {feature: re.compile(path) for feature, path in _NOT_BUILT.items()}

    async def serve(self, request: Request, trace: Trace, send: Send) -> None:
        try:
            response = await self._respond(request)
        except ClientDisconnect:
            raise
        except Exception as error:
            response = error_response(error)
        response.headers.update({**cors.RESPONSE, REQUEST_ID: trace.id})
        trace.answered(request.method, request.scope.get("route", "(other)"), response.status_code)
        await response(request.scope, request.receive, send)

    async def _respond(self, request: Request) -> Response:
        if (path := path_of(request)) == "/health":
            return json_response({"status": "ok"})
        if is_upload(request):
            return await self._building.upload(request, path)
        team_id = await authenticate(self._teams, request)
        for method, route, pattern, handler in self._routes:
            if method == request.method and (match := pattern.match(path)):
                request.scope.update(path_params=match.groupdict(), route=route)
                return await handler(request, team_id)
        for feature, pattern in self._not_built.items():
            if pattern.fullmatch(path):
                raise NotBuilt(f"this server does not support {feature} yet")
        raise NotFound(f"there is no route {request.method} {path[:200]}")

    async def _own_team(self, request: Request, team_id: str) -> Response:
        name, key = (await self._teams.names())[team_id], request.headers["x-api-key"]
        return json_response([{"teamID": team_id, "name": name, "apiKey": key, "isDefault": True}])


def is_upload(request: Request) -> bool:
    return request.method == "PUT" and path_of(request).startswith(UPLOAD_PATH)


async def authenticate(teams: Teams, request: Request) -> str:
    if not (key := request.headers.get("x-api-key")):
        raise Unauthorized("No API key was sent. Set E2B_API_KEY; `space env` prints it")
    return await teams.authenticate(key)
