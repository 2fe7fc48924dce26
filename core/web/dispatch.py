"""Serving a request from a table of routes. Each API adds its own conventions in a subclass."""

import abc
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.datastructures import Headers, QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from core.host.logs import REQUEST_ID, Trace
from core.model.errors import Forbidden, SpaceError
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.web import access, http
from core.web.exchange import Exchange, Streamed
from core.web.routing import Injected, Match, Route, TeamId, Who, annotations_of, find

Services = Mapping[object, object]  # For each annotation, the object that a handler is given.


class Api(abc.ABC):
    routes: Sequence[Route]
    error_response: Callable[[Exception], Response]
    headers: Mapping[str, str] = {}  # These go on every response.

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials

    @abc.abstractmethod
    async def authenticate(self, headers: Headers, who: Who) -> Caller: ...

    @abc.abstractmethod
    async def parse_url(self, match: Match, request: Request) -> dict[str, object]:
        """Returns the handler's arguments that come from the path and the query string."""

    @abc.abstractmethod
    async def no_route(self, request: Request) -> SpaceError: ...

    def handling(
        self, route: Route, request: Request, caller: Caller
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Surrounds the handler and the sending of its result."""
        return contextlib.nullcontext()

    def find(self, request: Request) -> Match | None:
        return find(self.routes, request.method, http.path_of(request))

    async def admit(self, route: Route, request: Request) -> Caller:
        if route.who is Who.ANYONE:
            return Caller("")
        caller = await self.authenticate(request.headers, route.who)
        if caller.is_read_only and (request.method != "GET" or route.shows_content):
            raise Forbidden(access.READ_ONLY)
        return caller

    def check(self, services: Services) -> None:
        """Raises at start, and not in a request, if a handler needs what cannot be supplied."""
        for route in self.routes:
            named = [*route.pattern.groupindex, "query", "body" if route.body_limit else "content"]
            typed = {**services, Request: None, QueryParams: None}
            if route.who is not Who.ANYONE:
                typed |= {Caller: Caller(""), TeamId: ""}
            _fill(route.handler, dict.fromkeys(named), typed)

    async def serve(self, exchange: Exchange, services: Services, trace: Trace) -> None:
        request = exchange.request
        exchange.headers |= {**self.headers, REQUEST_ID: trace.id}
        match = self.find(request)
        try:
            if match is None:
                raise await self.no_route(request)
            caller = await self.admit(match.route, request)
            self.credentials.count_request(caller)
            async with self._serving(request, caller), self.handling(match.route, request, caller):
                await exchange.respond(await self._call(match, request, caller, services))
        except ClientDisconnect:
            raise
        except Exception as error:
            await exchange.fail(self.error_response(error))
        label = match.route.path if match else "(no route)"
        trace.answered(request.method, label, exchange.status or 0)

    def _serving(
        self, request: Request, caller: Caller
    ) -> contextlib.AbstractAsyncContextManager[None]:
        # A team that has withdrawn its data key can still clean up. And an operator who replaces
        # their own key must get the answer.
        if request.method == "DELETE" or not caller.team_id:
            return access.charged(request, caller, budget.calls)
        return access.serving(self.credentials, request, caller, budget.calls)

    async def _call(
        self, match: Match, request: Request, caller: Caller, services: Services
    ) -> Response | Streamed:
        route, named = match.route, await self.parse_url(match, request)
        if route.body_limit is None:
            named["content"] = http.body_chunks(request)
        elif shape := route.types.get("body"):
            named["body"] = await http.json_body(request, shape, route.body_limit)
        typed = {**services, Request: request, QueryParams: request.query_params}
        typed |= {Caller: caller, TeamId: caller.team_id}
        result = await route.handler(**_fill(route.handler, named, typed))
        if isinstance(result, Response | Streamed):
            return result
        if result is None:
            return Response(status_code=204)
        return http.json_response(result, route.status)


def _fill(
    target: Callable[..., Any], named: Mapping[str, object], typed: Services
) -> dict[str, Any]:
    def supply(name: str, kind: Any) -> object:
        if name in named:
            return named[name]
        if kind in typed:
            return typed[kind]
        if isinstance(kind, type) and issubclass(kind, Injected):
            return kind(**_fill(kind, named, typed))
        raise TypeError(f"nothing supplies `{name}: {kind}` to {target.__qualname__}")

    needs = annotations_of(target).items()
    return {name: supply(name, kind) for name, kind in needs if name != "return"}
