"""The application on the server's one port, which tells four kinds of request apart.

A request is for the native API, for E2B's control plane, for envd in a sandbox, or for one of a
sandbox's own ports. Its host and headers count before its path, since /health exists on several.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from core.api.plane import NativeApi
from core.console import site, tunnel
from core.host import logs
from core.sandboxes.traffic import Entrance
from core.teams.credentials import Credentials
from core.web import access
from core.web.dispatch import Api, Services
from core.web.exchange import Exchange
from core.web.relay import Relay
from e2b_compat import cors
from e2b_compat.control.plane import ControlApi
from e2b_compat.envd.plane import EnvdPlane, Measure
from e2b_compat.ingress import services
from e2b_compat.ingress.plane import IngressPlane

ENVD_PORT = 49983
_SANDBOX_HOST = re.compile(r"([0-9]{1,5})-(i[a-z0-9]{20})(?:-[a-z0-9]+)?\.")
_API_PATH = re.compile(r"/+(v2/)?sandboxes/.*")
_ENVD_PATHS = ("/files", "/process.Process/", "/filesystem.Filesystem/")


class Apis:
    """The two tables of routes, which a server dispatches by and an API replica forwards by."""

    def __init__(self, credentials: Credentials) -> None:
        self.native, self.control = NativeApi(credentials, site.routes), ControlApi(credentials)

    def of(self, request: Request) -> Api | None:
        """None means that the request is traffic into a sandbox."""
        if addressee(request) != (ENVD_PORT, None) or _is_for_envd(request):
            return None
        return self.native if self.native.claims(request) else self.control


class DataPlane:
    """Serves the traffic into sandboxes, which is for envd or for one of their own ports."""

    def __init__(
        self,
        entrance: Entrance,
        credentials: Credentials,
        measure: Measure,
        ports: services.Services,
    ) -> None:
        self._envd = EnvdPlane(entrance, credentials, measure)
        self._ingress = IngressPlane(entrance, credentials, ports)

    async def serve(self, request: Request, send: Send, port: int, sandbox_id: str | None) -> None:
        with _tracing(request, sandbox_id):
            if port == ENVD_PORT:
                await self._envd.serve(Exchange(request, send, cors.RESPONSE), sandbox_id)
            else:
                relay = Relay(request, _with_vary(request, send))
                await self._ingress.serve(relay, sandbox_id, port)


@dataclasses.dataclass(frozen=True)
class App:
    apis: Apis
    services: Services
    data_plane: DataPlane

    def __post_init__(self) -> None:
        for api in (self.apis.native, self.apis.control):
            api.check(self.services)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access.begin_as_a_stranger(request := Request(scope, receive))
        if not (api := self.apis.of(request)):
            await self.data_plane.serve(request, send, *addressee(request))
        elif tunnel.is_asked_for(request):
            await tunnel.serve(request, self)
        else:
            with _tracing(request, None) as trace:
                await api.serve(Exchange(request, send, cors.RESPONSE), self.services, trace)


@contextlib.contextmanager
def _tracing(request: Request, sandbox_id: str | None) -> Iterator[logs.Trace]:
    """The block also ends quietly if the client leaves."""
    request_id = request.headers.get(logs.REQUEST_ID, "")
    with (
        logs.tracing(request_id, sandbox_id or request.scope["path"]) as trace,
        contextlib.suppress(ClientDisconnect),
    ):
        yield trace


def _with_vary(request: Request, send: Send) -> Send:
    """A browser must not cache a guest's answer under one of this server's own URLs."""

    async def varying(message: Message) -> None:
        if "headers" in message:
            message["headers"] = [*message["headers"], (b"vary", b"E2b-Sandbox-Id")]
        await send(message)

    return send if _SANDBOX_HOST.match(request.headers.get("host", "").lower()) else varying


def _is_for_envd(request: Request) -> bool:
    if (path := request.scope["path"]) in ("/health", "/envs", "/metrics"):
        return "x-access-token" in request.headers or request.method == "OPTIONS"
    return path.startswith(_ENVD_PATHS) or request.method == "OPTIONS"


def addressee(request: Request) -> tuple[int, str | None]:
    headers = request.headers
    if host := _SANDBOX_HOST.match(headers.get("host", "").lower()):
        return int(host[1]), host[2]
    # Older SDKs append "-" and a client id to a sandbox's id.
    sandbox_id = headers.get("e2b-sandbox-id", "").partition("-")[0]
    port = headers.get("e2b-sandbox-port", str(ENVD_PORT))
    if port == str(ENVD_PORT) and _API_PATH.fullmatch(request.scope["path"]):
        return ENVD_PORT, None  # Some SDKs, such as Python 2.21, give the API envd's headers.
    return int(port) if re.fullmatch("[0-9]{1,5}", port) else 0, sandbox_id or None
