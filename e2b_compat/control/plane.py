"""The control plane's table of routes, and the conventions that they share."""

import contextlib
import re
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request

from core.model.errors import InvalidRequest, NotFound, SpaceError, Unauthorized
from core.teams.credentials import Caller
from core.web.dispatch import Api
from core.web.http import path_of, while_connected
from core.web.routing import Match, Route, Who
from e2b_compat.control import (
    builds,
    clones,
    events,
    identity,
    reports,
    sandboxes,
    secrets,
    server,
    team_metrics,
    templates,
    volumes,
    webhooks,
)
from e2b_compat.errors import error_response

# The earlier of two routes wins. So /sandboxes/metrics precedes /sandboxes/{id}, and the routes
# that are not built come last.
_SUBJECTS = (
    *(reports, sandboxes, clones, builds, templates, secrets, volumes),
    *(identity, events, webhooks, team_metrics, server),
)
ROUTES = [route for subject in _SUBJECTS for route in subject.routes]
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class ControlApi(Api):
    routes = ROUTES
    error_response = staticmethod(error_response)

    async def authenticate(self, headers: Headers, who: Who = Who.TEAM) -> Caller:
        if not (key := headers.get("x-api-key")):
            raise Unauthorized("No API key was sent. Set E2B_API_KEY; `space env` prints it")
        if (caller := await self.credentials.of_key(key)).is_operator:
            raise Unauthorized("Invalid API key. E2B's routes take a team's, not the operator's")
        return caller

    async def admit(self, route: Route, request: Request) -> Caller:
        if route.who is not Who.VOLUME:
            return await super().admit(route, request)
        return await volumes.bearer(self.credentials, request)

    def handling(
        self, route: Route, request: Request, caller: Caller
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """A transfer may be long, so it ends when its key is revoked."""
        return while_connected(request) if route.who is Who.VOLUME else contextlib.nullcontext()

    async def parse_url(self, match: Match, request: Request) -> dict[str, object]:
        """Only a name is percent-decoded. Older SDKs append "-" and a client id to an id."""
        parts = match.parts
        name, sandbox_id = unquote(parts.get("name", "")), parts.get("id", "").partition("-")[0]
        if "build" in parts and not _UUID.fullmatch(parts["build"]):
            raise InvalidRequest("the build's id must be a UUID")
        return {**parts, "name": name, "id": sandbox_id}

    async def no_route(self, request: Request) -> SpaceError:
        await self.authenticate(request.headers)  # As on E2B, a bad key is reported first.
        return NotFound(f"there is no route {request.method} {path_of(request)[:200]}")
