"""Connects to a service in a sandbox, in the client's version of HTTP if the service knows it."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator

from starlette.requests import Request

from core.machines.ports import Ports
from core.network import http1
from core.network.http2 import Http2Call
from core.network.messages import Peer
from core.network.streams import Stream, TlsStream
from core.sandboxes.index import Reachable
from core.web.relay import is_grpc, is_http2

_HANDSHAKE_SECONDS = 60
_REMEMBER_SECONDS, _MOST_REMEMBERED = 60, 10_000


class Services:
    def __init__(self) -> None:
        self._for_http1, self._for_http2 = _unverified("http/1.1"), _unverified("h2", "http/1.1")
        # When each may next be asked whether it knows HTTP/2, which leaves a line in its log.
        self._only_http1: dict[tuple[str, int], float] = {}

    @contextlib.asynccontextmanager
    async def connect(
        self, request: Request, ports: Ports, sandbox: Reachable, port: int
    ) -> AsyncIterator[Peer]:
        is_worth_asking = time.monotonic() >= self._only_http1.get((sandbox.id, port), 0)
        if is_grpc(request) or (is_http2(request) and is_worth_asking):
            async with _stream(ports, sandbox, port, self._for_http2) as stream:
                call = Http2Call(stream, b"https" if isinstance(stream, TlsStream) else b"http")
                if is_grpc(request) or await _knows_http2(call):
                    yield call
                    return
            if len(self._only_http1) >= _MOST_REMEMBERED:
                self._only_http1.clear()
            self._only_http1[sandbox.id, port] = time.monotonic() + _REMEMBER_SECONDS
        async with _stream(ports, sandbox, port, self._for_http1) as stream:
            yield http1.Client(stream)


async def _knows_http2(call: Http2Call) -> bool:
    if isinstance(call.stream, TlsStream):
        return call.stream.protocol == "h2"
    return await call.is_understood()


@contextlib.asynccontextmanager
async def _stream(
    ports: Ports, sandbox: Reachable, port: int, context: ssl.SSLContext
) -> AsyncIterator[Stream]:
    async with ports.connect(port, loopback=sandbox.ingress.loopback) as socket:
        stream: Stream = socket
        if port in sandbox.ingress.https_ports:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                stream = await TlsStream.over(stream, context, None)
        yield stream


def _unverified(*protocols: str) -> ssl.SSLContext:
    """The link leads to the one guest and nowhere else, so there is no one to impersonate it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(protocols)
    return context
