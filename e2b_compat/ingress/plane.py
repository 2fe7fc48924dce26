"""A reverse proxy to a service in a sandbox, for HTTP, WebSockets and gRPC. Nothing is buffered."""

import asyncio
import contextlib
import re
import ssl

import h11
from starlette.requests import ClientDisconnect, Request

from core.builds.public.interpreter import template as interpreter
from core.model import tokens
from core.model.errors import Forbidden, GuestUnreachable, InvalidRequest, Unauthorized
from core.network.http1 import Headers, Http1, values, without
from core.network.http2 import Http2Call
from core.network.streams import Stream, TlsStream
from core.sandboxes.index import Reachable
from core.sandboxes.traffic import Traffic
from core.teams.store import Teams
from core.web import http
from core.web.relay import Relay, is_grpc, onward_head, onward_headers
from e2b_compat.errors import error_response

_TRAFFIC_TOKEN = "e2b-traffic-access-token"
_FOR_THIS_SERVER = (_TRAFFIC_TOKEN.encode(), b"e2b-sandbox-id", b"e2b-sandbox-port")
_API_KEY = re.compile(rb"e2b_[0-9a-f]{40}")


class IngressPlane:
    def __init__(self, traffic: Traffic, teams: Teams) -> None:
        self._traffic = traffic
        self._teams = teams
        self._tls, self._tls_for_grpc = _unverified("http/1.1"), _unverified("h2")

    async def serve(self, relay: Relay, sandbox_id: str | None, port: int) -> None:
        try:
            if sandbox_id is None:
                raise InvalidRequest("the request names no sandbox: send E2b-Sandbox-Id")
            async with http.while_connected(relay.request):
                await self._proxy(relay, self._traffic.reachable(sandbox_id), port)
        except ClientDisconnect:
            raise
        except Exception as error:
            if isinstance(error, OSError | h11.ProtocolError):
                spoken = "gRPC" if is_grpc(relay.request) else "HTTP"
                error = GuestUnreachable(f"the service on port {port} did not answer in {spoken}")
            await relay.fail(error_response(error, sandboxId=sandbox_id, port=port))

    async def _proxy(self, relay: Relay, sandbox: Reachable, port: int) -> None:
        request, options = relay.request, sandbox.ingress
        _check_tokens(request, sandbox, port)
        head = await self._head(request, sandbox, port)
        ports = await self._traffic.ports(sandbox.id)
        async with ports.connect(port, loopback=options.loopback) as socket:
            stream: Stream = socket
            if has_tls := port in options.https_ports:
                context = self._tls_for_grpc if is_grpc(request) else self._tls
                async with asyncio.timeout(60):
                    stream = await TlsStream.over(stream, context, None)
            if is_grpc(request):
                await (call := Http2Call(stream, b"https" if has_tls else b"http")).send(head)
                await relay.carry(call, idle=None)  # A stream of messages may rest for hours.
            else:
                await (service := Http1(stream, h11.CLIENT)).send(head)
                await relay.carry(service)

    async def _head(self, request: Request, sandbox: Reachable, port: int) -> h11.Request:
        scope, host = request.scope, request.headers.get("host", "").encode("latin-1")
        headers = onward_headers(request, await self._without_credentials(request, sandbox))
        if mask := sandbox.ingress.host_mask:
            headers = [*without(headers, b"x-forwarded-host"), (b"x-forwarded-host", host)]
            host = mask.replace("${PORT}", str(port)).encode()
        if not values(headers, b"x-forwarded-proto"):
            headers.append((b"x-forwarded-proto", scope["scheme"].encode()))
        # Names arrive in lower case, but a simple server may look for "Host" with its capital.
        return onward_head(request, [(k.title(), v) for k, v in [(b"host", host), *headers]])

    async def _without_credentials(self, request: Request, sandbox: Reachable) -> Headers:
        """Drops headers by their value, since a guest's service may have an X-API-Key too."""
        headers = without(request.headers.raw, *_FOR_THIS_SERVER, b"host")
        ours = [token.encode() for token in sandbox.tokens]
        candidates = {key for _, value in headers for key in _API_KEY.findall(value)}
        if len(candidates) > 8:
            raise InvalidRequest("the request's headers hold more than 8 API keys")
        for key in candidates:
            with contextlib.suppress(Unauthorized):
                await self._teams.authenticate(key.decode())
                ours.append(key)
        return [(name, value) for name, value in headers if not any(s in value for s in ours)]


def _unverified(protocol: str) -> ssl.SSLContext:
    """The link leads to the one guest and nowhere else, so there is no one to impersonate it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols([protocol])
    return context


def _check_tokens(request: Request, sandbox: Reachable, port: int) -> None:
    if tokens.matches(request.headers.get(_TRAFFIC_TOKEN, ""), sandbox.tokens.traffic):
        return
    if not sandbox.ingress.public:
        raise Forbidden("the sandbox's traffic access token is missing or invalid")
    has_access = tokens.matches(request.headers.get("x-access-token", ""), sandbox.tokens.access)
    if port == interpreter.PORT and not has_access:
        raise Unauthorized("this port runs code, so it needs one of the sandbox's tokens")
