"""One port, four planes: telling their requests apart."""

import contextlib
import dataclasses
import re

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from core.api.plane import NativeApi
from core.host import logs
from core.web.dispatch import Services
from core.web.exchange import Exchange
from core.web.http import path_of
from core.web.relay import Relay
from e2b_compat import cors
from e2b_compat.control.plane import ControlPlane
from e2b_compat.envd.plane import EnvdPlane
from e2b_compat.ingress.plane import IngressPlane

ENVD_PORT = 49983
NATIVE_PATHS = re.compile(r"/(v1|console)(/.*)?|/metrics|/")
_SANDBOX_HOST = re.compile(r"([0-9]{1,5})-(i[a-z0-9]{20})(?:-[a-z0-9]+)?\.")
_API_PATH = re.compile(r"/+(v2/)?sandboxes/.*")
_ENVD_PATHS = ("/files", "/process.Process/", "/filesystem.Filesystem/")


@dataclasses.dataclass(frozen=True)
class App:
    control: ControlPlane
    envd: EnvdPlane
    ingress: IngressPlane
    native: NativeApi
    services: Services

    def __post_init__(self) -> None:
        self.native.check(self.services)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        # The host and headers come before the path: /health exists on each plane.
        port, sandbox_id = addressee(request)
        with (
            logs.tracing(
                request.headers.get(logs.REQUEST_ID, ""), sandbox_id or scope["path"]
            ) as trace,
            contextlib.suppress(ClientDisconnect),
        ):
            if port != ENVD_PORT:
                await self.ingress.serve(Relay(request, _apart(request, send)), sandbox_id, port)
            elif sandbox_id or is_for_envd(request):
                await self.envd.serve(Exchange(request, send, cors.RESPONSE), sandbox_id)
            elif self.native.claims(request):
                await self.native.serve(
                    Exchange(request, send, cors.RESPONSE), self.services, trace
                )
            else:
                await self.control.serve(request, trace, send)


def _apart(request: Request, send: Send) -> Send:
    """A browser must not cache a guest's answer under one of this server's own URLs."""

    async def varying(message: Message) -> None:
        if "headers" in message:
            message["headers"] = [*message["headers"], (b"vary", b"E2b-Sandbox-Id")]
        await send(message)

    return send if _SANDBOX_HOST.match(request.headers.get("host", "").lower()) else varying


def is_native(request: Request) -> bool:
    return is_for_the_api(request) and NATIVE_PATHS.fullmatch(path_of(request)) is not None


def is_for_the_api(request: Request) -> bool:
    return addressee(request) == (ENVD_PORT, None) and not is_for_envd(request)


def is_for_envd(request: Request) -> bool:
    if (path := request.scope["path"]) in ("/health", "/envs"):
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
