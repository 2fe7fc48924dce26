"""What a node does with a forwarded request, before it is served like any other."""

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from core.model.errors import Elsewhere, SpaceError
from core.network.http1 import without
from core.sandboxes.traffic import Traffic
from e2b_compat.envd.plane import failure_response
from space.app import addressee

SCHEME = b"space-scheme"  # Whether the client used http or https.
GUESS = b"space-guess"  # The database is down, so the replica is asking each node in turn.


class ForwardedRequests:
    """Middleware that reads the replica's headers, and loads the addressed sandbox's record."""

    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self._app, self._traffic = app, traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        scope["scheme"] = headers.get(SCHEME, b"https").decode()
        scope["headers"] = without(scope["headers"], SCHEME, GUESS)
        _, sandbox_id = addressee(request := Request(scope))
        try:
            if GUESS in headers and not self._traffic.is_awake(sandbox_id or ""):
                raise Elsewhere("the sandbox is not running on this node")
            if sandbox_id:
                await self._traffic.look_up(sandbox_id)
        except SpaceError as error:
            await failure_response(request, sandbox_id, error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
