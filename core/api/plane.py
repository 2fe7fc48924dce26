"""The native API's conventions: its keys, its strict parsing, and the headers of its responses."""

import asyncio
import collections
import contextlib
import functools
import typing
from collections.abc import AsyncIterator, Iterable
from urllib.parse import unquote

import msgspec
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from core.api import errors, openapi
from core.api.routes import ROUTES, operator
from core.api.streams import EventStream
from core.model.errors import Exhausted, InvalidRequest, NotFound, SpaceError
from core.teams.credentials import Caller, Credentials
from core.web import access, http
from core.web.dispatch import Api
from core.web.routing import ANY_METHOD, Match, Route, Routes, Strict, To, Who

MAX_STREAMS_PER_TEAM = 1024

_HEADERS = {
    "cache-control": "no-store",
    # A guest's file must not run as a page of this server.
    "content-security-policy": "sandbox",
    "x-content-type-options": "nosniff",
}

_pages = Routes()  # OpenAPI leaves these out.
_description = functools.cache(lambda: http.json_response(openapi.describe(ROUTES)))


@_pages(f"* {openapi.PATH}", To.ANY_NODE, who=Who.ANYONE)
async def description() -> Response:
    return await asyncio.to_thread(_description)


@_pages("* /metrics", To.ANY_NODE, who=Who.SCRAPER)
async def metrics(deployment: operator.Deployment) -> Response:
    return await deployment.metrics()


class NativeApi(Api):
    error_response = staticmethod(errors.error_response)
    headers = _HEADERS

    def __init__(self, credentials: Credentials, pages: Iterable[Route]) -> None:
        """`pages` are more routes to serve outside /v1, such as the console's."""
        super().__init__(credentials)
        self.routes = [*ROUTES, *_pages, *pages]
        self._streams: collections.Counter[str] = collections.Counter()

    def claims(self, request: Request) -> bool:
        return f"{http.path_of(request)}/".startswith("/v1/") or self.find(request) is not None

    async def authenticate(self, headers: Headers, who: Who) -> Caller:
        return await access.caller_of(self.credentials, headers, who)

    async def parse_url(self, match: Match, request: Request) -> dict[str, object]:
        route, parts = match
        if route.method == ANY_METHOD:  # A page takes no options, and ignores any.
            return {}
        named: dict[str, object] = {name: _text(unquote(part)) for name, part in parts.items()}
        named["query"] = _parse_query(request, route.types.get("query", Strict))
        if route.body_limit and "body" not in route.types:
            # An option that belongs in the query, such as a secret's scope, must not be dropped.
            await http.json_body(request, Strict, route.body_limit)
        return named

    async def no_route(self, request: Request) -> SpaceError:
        path = http.path_of(request)
        if allowed := [route.method for route in self.routes if route.pattern.match(path)]:
            return http.WrongMethod(allowed)
        return NotFound(f"there is no route {path[:200]!r}. {openapi.PATH} lists them")

    @contextlib.asynccontextmanager
    async def handling(self, route: Route, request: Request, caller: Caller) -> AsyncIterator[None]:
        """Cancels the handler if the client leaves, and limits each team's event streams."""
        is_stream = typing.get_origin(route.types["return"]) is EventStream
        if is_stream and self._streams[caller.team_id] >= MAX_STREAMS_PER_TEAM:
            raise Exhausted(f"the team has {MAX_STREAMS_PER_TEAM} streams open: close some")
        self._streams[caller.team_id] += is_stream
        try:
            async with http.while_connected(request):
                yield
        finally:
            self._streams[caller.team_id] -= is_stream


def _parse_query(request: Request, shape: type[Strict]) -> Strict:
    repeatable = {
        field.name for field in msgspec.structs.fields(shape) if field.default_factory is list
    }
    fields: dict[str, object] = {}
    for name in request.query_params:
        values = list(map(_text, request.query_params.getlist(name)))
        if len(values) > 1 and name not in repeatable:
            raise InvalidRequest(f"the query has {name[:100]!r} twice")
        fields[name] = values if name in repeatable else values[0]
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"invalid query: {error!s:.400}") from None


def _text(text: str) -> str:
    if "\0" in text:
        raise InvalidRequest("the URL contains a NUL character")
    return text
