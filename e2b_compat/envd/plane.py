"""Routing and authentication for envd."""

import logging
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from core.guest.client import Guest
from core.model.errors import Forbidden, NotBuilt, NotFound, SandboxGone, Unauthorized
from core.sandboxes.metrics import Sample
from core.sandboxes.traffic import Entrance
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.web import access
from core.web.exchange import Exchange
from core.web.http import json_response, with_retry_hint
from e2b_compat import cors
from e2b_compat.envd import files, filesystem, process, rpc, signatures
from e2b_compat.errors import UnservedForm, classify, error_response
from e2b_compat.proxy_errors import InternalRoute, proxy_response

log = logging.getLogger(__name__)

_SERVICES = {"/process.Process/": process.METHODS, "/filesystem.Filesystem/": filesystem.METHODS}
# Hosted E2B's own services call these, and its proxy lets no client through to them.
_INTERNAL = ("/init", "/freeze", "/unfreeze", "/collapse", "/fsfreeze", "/fsthaw", "/upgrade")

Measure = Callable[[str], Awaitable[Sample]]  # Takes a sandbox's id.


class _NoToken(Unauthorized):
    """envd refuses such a request before it looks at it, so an RPC gets no Connect error."""


async def _environment(exchange: Exchange, guest: Guest) -> None:
    await exchange.respond(json_response(await guest.environment()))


def _usage(sample: Sample) -> Response:
    usage = {
        "ts": sample.time // 1000,
        "cpu_count": sample.cpus,
        "cpu_used_pct": round(sample.cpu_percent, 2),
        "mem_total": sample.memory_total,
        "mem_used": sample.memory_used,
        "mem_cache": sample.memory_cache,
        "mem_total_mib": sample.memory_total // 2**20,
        "mem_used_mib": sample.memory_used // 2**20,
        "disk_used": sample.disk_used,
        "disk_total": sample.disk_total,
    }
    return json_response(usage)


ROUTES: dict[tuple[str, str], rpc.Method] = {
    ("GET", "/files"): files.download,
    ("HEAD", "/files"): files.download,
    ("POST", "/files"): files.upload,
    ("GET", "/envs"): _environment,
    **{
        ("POST", prefix + name): method
        for prefix, methods in _SERVICES.items()
        for name, method in methods.items()
    },
}


class EnvdPlane:
    def __init__(self, traffic: Entrance, credentials: Credentials, measure: Measure) -> None:
        self._traffic, self._credentials, self._measure = traffic, credentials, measure

    async def serve(self, exchange: Exchange, sandbox_id: str | None) -> None:
        request = exchange.request
        try:
            # After `Sandbox.connect(id)`, the Python SDK 2.21 sends only the sandbox's token.
            if sandbox_id is None and request.headers.get("x-access-token"):
                everyone = self._traffic.all_reachable
                sandbox_id = await signatures.holder_of(request, self._credentials, everyone) or ""
                if not sandbox_id:  # Its refusal will say that the sandbox is gone, not 401.
                    await budget.slow_a_flood_of_junk()
            await self._route(exchange, sandbox_id)
        except ClientDisconnect:
            raise
        except Exception as error:
            if exchange.status:
                log.warning("A download broke off: %r", classify(error).message)
                request.state.connection.abort()  # Or half a file might be taken for the whole.
            else:
                await exchange.respond(failure_response(request, sandbox_id or None, error))

    async def _route(self, exchange: Exchange, sandbox_id: str | None) -> None:
        request = exchange.request
        method, path = request.method, request.scope["path"]
        if method == "OPTIONS":
            await exchange.respond(Response(status_code=204, headers=cors.PREFLIGHT))
        elif path in _INTERNAL:
            raise InternalRoute
        elif path == "/health":
            await self._check_health(request, sandbox_id or "")
            await exchange.respond(Response(status_code=204))
        else:
            sandbox_id, caller = await self._authenticate(request, sandbox_id)
            self._credentials.count_request(caller)
            async with access.serving(self._credentials, request, caller, budget.streams):
                guest = await self._traffic.guest(sandbox_id)
                if route := ROUTES.get((method, path)):
                    await route(exchange, guest)
                elif (method, path) == ("GET", "/metrics"):
                    await exchange.respond(_usage(await self._measure(sandbox_id)))
                elif path.startswith((*_SERVICES, "/files/compose")):
                    raise NotBuilt(f"this server does not support {method} {path[:200]!r}")
                else:
                    raise NotFound(f"there is no route {method} {path[:200]!r}")

    async def _check_health(self, request: Request, sandbox_id: str) -> None:
        """This needs no token, but only a request that could run a command wakes a sandbox."""
        if not self._traffic.reachable(sandbox_id).is_running:
            try:
                _, caller = await self._authenticate(request, sandbox_id)
            except Unauthorized:
                raise Forbidden("the sandbox is paused, and only its token wakes it") from None
            async with access.serving(self._credentials, request, caller, budget.streams):
                await self._traffic.guest(sandbox_id)

    async def _authenticate(self, request: Request, sandbox_id: str | None) -> tuple[str, Caller]:
        """As on E2B, an open sandbox also takes a call whose token or signature is wrong."""
        try:
            return await self._check_token(request, sandbox_id)
        except Unauthorized:
            if sandbox_id:
                sandbox = self._traffic.reachable(sandbox_id)
                if caller := await self._credentials.of_opener(sandbox.team_id, sandbox.opened_by):
                    return sandbox_id, caller
            raise

    async def _check_token(self, request: Request, sandbox_id: str | None) -> tuple[str, Caller]:
        token = request.headers.get("x-access-token", "")
        if not token and signatures.is_signed(request):
            named = sandbox_id and (sandbox_id, self._traffic.reachable(sandbox_id).team_id)
            among = named or self._traffic.all_reachable
            sandbox_id, token = await signatures.signer_of(request, self._credentials, among)
        if sandbox_id is None:
            raise _NoToken("the request has neither a sandbox's token nor a signature")
        team_id = self._traffic.reachable(sandbox_id).team_id
        if caller := await self._credentials.of_token("access", sandbox_id, team_id, token):
            return sandbox_id, caller
        raise _NoToken("unauthorized access: the sandbox's token is missing or wrong")


def failure_response(request: Request, sandbox_id: str | None, error: Exception) -> Response:
    if isinstance(error, SandboxGone | InternalRoute):
        return proxy_response(request, error, sandbox_id)
    if request.scope["path"].startswith(tuple(_SERVICES)) and not isinstance(error, _NoToken):
        status, body = rpc.error_body(error)
        response = with_retry_hint(json_response(body, status), error)
        if isinstance(error, UnservedForm):
            response.headers["accept-post"] = ", ".join(error.served)
        return response
    return error_response(error)
