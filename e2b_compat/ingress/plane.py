"""A reverse proxy to a service in a sandbox, for HTTP, WebSockets and gRPC. Nothing is buffered."""

import contextlib
import re

from starlette.requests import ClientDisconnect, Request

from core.builds.public.interpreter import template as interpreter
from core.model import tokens
from core.model.errors import GuestUnreachable, InvalidRequest, Unauthorized
from core.network import messages
from core.network.messages import Headers, values, without
from core.sandboxes.index import Reachable
from core.sandboxes.traffic import Entrance
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.web import access, http
from core.web.relay import Relay, is_grpc, is_http2, onward_head, onward_headers
from e2b_compat.ingress.services import Services
from e2b_compat.proxy_errors import (
    TRAFFIC_TOKEN,
    MissingTrafficToken,
    WrongTrafficToken,
    proxy_response,
)

_FOR_THIS_SERVER = (TRAFFIC_TOKEN.encode(), b"e2b-sandbox-id", b"e2b-sandbox-port")
_CREDENTIAL = re.compile(
    f"e2b_[0-9a-f]{{40}}|{tokens.PATTERN.pattern}|{tokens.SHARED_PATTERN.pattern}".encode()
)


class IngressPlane:
    def __init__(self, traffic: Entrance, credentials: Credentials, services: Services) -> None:
        self._traffic, self._credentials, self._services = traffic, credentials, services

    async def serve(self, relay: Relay, sandbox_id: str | None, port: int) -> None:
        try:
            if sandbox_id is None:
                raise InvalidRequest("the request names no sandbox: send E2b-Sandbox-Id")
            request, sandbox = relay.request, self._traffic.reachable(sandbox_id)
            caller = await self._authenticate(request, sandbox, port)
            async with (
                access.serving(self._credentials, request, caller, budget.streams),
                http.while_connected(request),
            ):
                await self._proxy(relay, sandbox, port)
        except ClientDisconnect:
            raise
        except Exception as error:
            if isinstance(error, OSError):
                spoken = "gRPC" if is_grpc(relay.request) else "HTTP"
                error = GuestUnreachable(f"the service on port {port} did not answer in {spoken}")
            await relay.fail(proxy_response(relay.request, error, sandbox_id, port))

    async def _authenticate(self, request: Request, sandbox: Reachable, port: int) -> Caller:
        async def holder(use: tokens.Use, header: str) -> Caller | None:
            with contextlib.suppress(Unauthorized):  # A revoked token is as good as none.
                if token := request.headers.get(header):
                    return await self._credentials.of_token(use, sandbox.id, sandbox.team_id, token)
            return None

        if sandbox.ingress.public and port != interpreter.PORT:
            return Caller(sandbox.team_id)
        if caller := await holder("traffic", TRAFFIC_TOKEN):
            return caller
        if not sandbox.ingress.public:
            raise WrongTrafficToken if request.headers.get(TRAFFIC_TOKEN) else MissingTrafficToken
        if caller := await holder("access", "x-access-token"):
            return caller
        if caller := await self._credentials.of_opener(sandbox.team_id, sandbox.opened_by):
            return caller
        raise Unauthorized("this port runs code, so it needs one of the sandbox's tokens")

    async def _proxy(self, relay: Relay, sandbox: Reachable, port: int) -> None:
        head = await self._head(relay.request, sandbox, port)
        ports = await self._traffic.ports(sandbox.id)
        async with self._services.connect(relay.request, ports, sandbox, port) as service:
            await service.send(head)
            # In HTTP/2 a request's body may be a stream of messages, which can rest for hours.
            await relay.carry(service, None if is_http2(relay.request) else http.BODY_IDLE_SECONDS)

    async def _head(self, request: Request, sandbox: Reachable, port: int) -> messages.Request:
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
        candidates = {each.decode() for _, value in headers for each in _CREDENTIAL.findall(value)}
        if sum(each.startswith("e2b_") for each in candidates) > 8:
            raise InvalidRequest("the request's headers hold more than 8 API keys")
        ours = [each.encode() for each in candidates if await self._is_ours(each, sandbox)]
        return [(name, value) for name, value in headers if not any(s in value for s in ours)]

    async def _is_ours(self, text: str, sandbox: Reachable) -> bool:
        if text.startswith("e2b_"):
            return await self._credentials.is_api_key(text)
        keys = self._credentials.token_keys
        is_shared = any(keys.is_signed(use, sandbox.id, text) for use in ("access", "traffic"))
        return is_shared or tokens.sandbox_in(text) is not None
