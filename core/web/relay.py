"""Passing a request on to another HTTP server, and its answer back. Nothing is buffered."""

import asyncio
import contextlib
import re
from collections.abc import Iterable

from starlette.requests import Request

from core.model.errors import InvalidRequest
from core.network import heads, http1, messages
from core.network.messages import (
    BadMessage,
    End,
    Headers,
    Part,
    Peer,
    Response,
    in_lower_case,
    values,
    without,
)
from core.network.streams import copy, together
from core.web import http
from core.web.exchange import Exchange

_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"te", b"upgrade", b"expect")
_MAX_INTERIM = 16


def is_http2(request: Request) -> bool:
    return bool(request.scope["http_version"] == "2")


def is_grpc(request: Request) -> bool:
    kind = re.split("[+;]", request.headers.get("content-type", ""))[0]
    return kind == "application/grpc" and is_http2(request)


def onward_headers(request: Request, headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Drops the hop-by-hop headers, but keeps a request to upgrade to a WebSocket."""
    upgrade = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]
    is_websocket = request.headers.get("upgrade", "").lower() == "websocket"
    return without(headers, *_HOP_BY_HOP) + (upgrade if is_websocket else [])


def onward_head(request: Request, headers: Headers) -> messages.Request:
    head = messages.Request(request.method.encode(), request.state.target, headers)
    try:
        heads.terms_of(head)
        heads.write_request(head)
    except BadMessage:
        raise InvalidRequest("the request is not well-formed HTTP") from None
    return head


class Relay(Exchange):
    async def carry(self, peer: Peer, idle: float | None = http.BODY_IDLE_SECONDS) -> None:
        """Sends the request's body while it passes the answer back. The head is already sent."""
        both = self._send_body(peer, idle), self.answer(peer)
        await together(*both, until=asyncio.FIRST_COMPLETED)

    async def answer(self, peer: Peer, first: Part | None = None) -> None:
        for _ in range(_MAX_INTERIM):
            head, first = first or await peer.receive(), None
            if not isinstance(head, Response):
                break
            if not head.is_interim:
                return await self._pass_response(peer, head)
            if head.status == 101:
                if not isinstance(peer, http1.Client) or is_http2(self.request):
                    break
                return await self._pass_websocket(peer, head)
        raise ConnectionError

    async def _send_body(self, peer: Peer, idle: float | None) -> None:
        with contextlib.suppress(ConnectionError):  # The peer's answer says why it stopped.
            async for chunk in http.body_chunks(self.request, idle):
                await peer.send(chunk)
            await peer.send(End(self.request.scope["state"].get("trailers", [])))
        await asyncio.Event().wait()

    async def _pass_response(self, peer: Peer, head: Response) -> None:
        if head.status > 599:
            raise ConnectionError
        headers = without(head.headers, *_HOP_BY_HOP, b"transfer-encoding", b"date", http.RETRY)
        if values(head.headers, b"transfer-encoding") or head.status in (204, 304):
            headers = without(headers, b"content-length")
        if any(re.search(rb"[\x00-\x08\x0a-\x1f\x7f]", value) for _, value in headers):
            raise ConnectionError
        await self._start(head.status, in_lower_case(headers))
        while isinstance(part := await peer.receive(), bytes):
            await self.write(part)
        await self.finish(trailers=in_lower_case(part.trailers) if isinstance(part, End) else ())

    async def _pass_websocket(self, peer: Peer, head: Response) -> None:
        self.status = head.status
        with contextlib.closing(self.request.state.connection.take_over()) as client:
            await client.send(
                heads.write_response(Response(101, head.headers, b"Switching Protocols"))
            )
            ways = copy(client, peer.stream), copy(peer.stream, client)
            await together(*ways, until=asyncio.FIRST_COMPLETED)
