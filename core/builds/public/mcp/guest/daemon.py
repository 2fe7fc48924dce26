"""Serves port 50005. It reads its orders from stdin, and writes "ready" or a problem to stdout."""

import asyncio
import functools
import hmac
import logging
import os
import socket
import sys

import msgspec
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from . import own_url
from .config import Problem, Server
from .merging import merged
from .upstream import Upstream

PORT = 50005
MAX_REQUEST = 16 * 2**20
_PATIENCE = 45  # A server that is not up by then carries on, and requests wait for it.

_REFUSAL = JSONResponse(
    {"error": "Send the token from get_mcp_token() as `Authorization: Bearer TOKEN`."},
    401,
    {"WWW-Authenticate": "Bearer"},
)


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, sent = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(sent.encode(), token.encode()):
                return await _REFUSAL(scope, receive, send)
        return await app(scope, receive, send)

    return guard


async def serve(token: str, servers: list[Server]) -> None:
    upstreams = list(map(Upstream, servers))
    try:
        listener = socket.create_server(("0.0.0.0", PORT))
        inner_listener = own_url.listen(PORT)
        starting = asyncio.gather(*(each.connect() for each in upstreams))
        await asyncio.wait([starting], timeout=_PATIENCE)
        if starting.done():
            starting.result()
    except (Problem, OSError) as problem:
        return _report(str(problem))
    # Without sessions, a client carries on after a pause or in a fork. The host name varies too,
    # and the token already keeps other sites' pages out.
    app = merged(upstreams).streamable_http_app(
        stateless_http=True, host="0.0.0.0", max_request_body_size=MAX_REQUEST
    )
    config = functools.partial(
        uvicorn.Config, guarded(app, token), log_config=None, access_log=False, ws="none"
    )
    serving = [uvicorn.Server(config()).serve([listener])]
    if inner_listener:
        with_tls = config(ssl_certfile=own_url.IDENTITY, lifespan="off")
        serving.append(uvicorn.Server(with_tls).serve([inner_listener]))
    _report("ready")
    await asyncio.gather(*serving)
    return None


def _report(text: str) -> None:
    print(text, end="", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # This ends what `command` is reading.


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    orders = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[str, list[Server]])
    asyncio.run(serve(*orders))
