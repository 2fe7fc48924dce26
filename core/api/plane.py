"""Serving a request to /v1, /metrics or /console."""

import collections
import contextlib
import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Send

from core.api import openapi, scrape
from core.api.errors import WrongMethod, error_response
from core.api.routes import ROUTES
from core.api.services import Call, Services
from core.console.site import Console
from core.host.logs import REQUEST_ID, Trace
from core.model.errors import Exhausted, NotFound
from core.web import http
from core.web.routing import Download, Route
from core.web.sse import EventStream

NATIVE_PATHS = re.compile(r"/(v1|console)(/.*)?|/metrics|/")
MAX_STREAMS_PER_TEAM = 1024

_HEADERS = {
    "cache-control": "no-store",
    # A guest's file must not run as a page of this server.
    "content-security-policy": "sandbox",
    "x-content-type-options": "nosniff",
}


class _Reply:
    def __init__(self, trace: Trace, send: Send, extra: Sequence[tuple[bytes, bytes]]) -> None:
        self.route = "(no route)"
        self.status: int | None = None  # Once the client has it.
        self._send = send
        self._extra = [*extra, (REQUEST_ID.encode(), trace.id.encode())]

    async def whole(self, response: Response) -> None:
        await self._start(response.status_code, response.headers)
        await self._send({"type": "http.response.body", "body": response.body})

    async def stream(self, headers: Mapping[str, str], body: AsyncGenerator[bytes, None]) -> None:
        async with contextlib.aclosing(body):
            await self._start(200, headers)
            async for chunk in body:
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self._send({"type": "http.response.body"})

    async def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        raw = [(name.encode(), value.encode()) for name, value in {**_HEADERS, **headers}.items()]
        start = {"type": "http.response.start", "status": status, "headers": raw + self._extra}
        await self._send(start)


class NativePlane:
    def __init__(
        self, services: Services, console: Console, headers: Sequence[tuple[bytes, bytes]]
    ) -> None:
        """`headers` go on every response."""
        self._services = services
        self._console = console
        self._headers = headers
        self._description = http.json_response(openapi.describe(ROUTES))
        self._streams: collections.Counter[str] = collections.Counter()

    async def serve(self, request: Request, trace: Trace, send: Send) -> None:
        reply = _Reply(trace, send, self._headers)
        try:
            await self._route(request, reply)
        except ClientDisconnect:
            raise
        except Exception as error:
            response = error_response(error)
            if reply.status:
                request.state.connection.abort()  # So that half a file never looks whole.
            else:
                await reply.whole(response)
        trace.answered(request.method, reply.route, reply.status or 0)

    async def _route(self, request: Request, reply: _Reply) -> None:
        path, access = http.path_of(request), self._services.access
        if path == "/metrics":
            reply.route = path
            await access.operator(request.headers)
            await reply.whole(await self._metrics())
        elif path == openapi.PATH:
            reply.route = path
            await reply.whole(self._description)
        elif not path.startswith("/v1"):
            reply.route = "/console"
            await reply.whole(self._console.respond(request.method, path))
        else:
            route, parts = _find(request.method, path)
            reply.route = route.path
            caller = await (access.operator if route.for_operator else access.caller)(
                request.headers
            )
            call = Call(self._services, request, caller)
            async with http.while_connected(request):
                with self._counted(call.team) if route.is_stream else contextlib.nullcontext():
                    result = await route.function(call, **await route.arguments(request, parts))
                    await _render(result, route, reply)

    async def _metrics(self) -> Response:
        if (engine := self._services.engine).settings.role != "all":
            raise NotFound("in a cluster, scrape each process on its --status-listen")
        return await scrape.of_node(engine)

    @contextlib.contextmanager
    def _counted(self, team_id: str) -> Iterator[None]:
        if self._streams[team_id] >= MAX_STREAMS_PER_TEAM:
            raise Exhausted(f"the team has {MAX_STREAMS_PER_TEAM} streams open: close some")
        self._streams[team_id] += 1
        try:
            yield
        finally:
            self._streams[team_id] -= 1


def _find(method: str, path: str) -> tuple[Route, dict[str, str]]:
    fitting = [(route, match) for route in ROUTES if (match := route.pattern.fullmatch(path))]
    for route, match in fitting:
        if route.method == method:
            return route, match.groupdict()
    if fitting:
        raise WrongMethod([route.method for route, _ in fitting])
    raise NotFound(f"there is no route {path[:200]!r}. {openapi.PATH} lists them")


async def _render(result: object, route: Route, reply: _Reply) -> None:
    if isinstance(result, EventStream):
        headers = {"content-type": "text/event-stream", "x-accel-buffering": "no"}
        await reply.stream(headers, result.frames())
    elif isinstance(result, Download):
        length = {} if result.size is None else {"content-length": str(result.size)}
        await reply.stream({"content-type": "application/octet-stream", **length}, result.chunks)
    elif result is None:
        await reply.whole(Response(status_code=204))
    else:
        await reply.whole(http.json_response(result, route.status))
