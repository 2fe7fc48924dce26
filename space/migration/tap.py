"""Watching requests pass, without changing them."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.builds.public.interpreter import template as interpreter
from core.web.http import MAX_JSON_BODY
from space.app import ENVD_PORT, addressee

log = logging.getLogger(__name__)

_FRAME_HEADER = 5
_END_OF_STREAM = b"\x02"


@dataclasses.dataclass
class Call:
    # "POST /sandboxes/ID/pause", without a version. A sandbox's port is "port", or "interpreter".
    route: str
    headers: Headers
    status: int = 0
    sent: bytearray = dataclasses.field(default_factory=bytearray)
    received: bytearray = dataclasses.field(default_factory=bytearray)

    def is_to(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.route) is not None

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("application/connect+")

    @cached_property
    def request(self) -> dict[str, Any]:
        return _object(self.sent[_FRAME_HEADER:] if self.is_stream else self.sent)

    @cached_property
    def reply(self) -> dict[str, Any]:
        """Of a stream, its error."""
        if self.is_stream and self.received.startswith(_END_OF_STREAM):
            return _object(self.received[_FRAME_HEADER:]).get("error") or {}
        return _object(self.received)


class Tap:
    def __init__(self, app: ASGIApp, on_call: Callable[[Call], None]) -> None:
        self._app = app
        self._on_call = on_call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        call = Call(_route(request), request.headers)
        is_bulk = call.is_to(r"port|interpreter|\w+ /files|PUT /template-uploads/.*")

        async def receiving() -> Message:
            message = await receive()
            if not is_bulk:
                _extend(call.sent, message)
            return message

        async def sending(message: Message) -> None:
            call.status = message.get("status", call.status)
            if call.is_stream:
                call.received.clear()
            if not is_bulk or (call.status >= 400 and call.route != "port"):
                _extend(call.received, message)
            await send(message)

        try:
            await self._app(scope, receiving, sending)
        finally:
            try:
                self._on_call(call)
            except Exception:
                log.exception("A call is missing from the report.")


def _route(request: Request) -> str:
    port, _ = addressee(request)
    if port != ENVD_PORT:
        return "interpreter" if port == interpreter.PORT else "port"
    path = re.sub(r"^/*(v[23]/)?", "/", request.scope["raw_path"].decode("latin-1"))
    return f"{request.method} {re.sub(r'(?<=/)i[a-z0-9]{20}(-[a-z0-9]+)?(?=/|$)', 'ID', path)}"


def _extend(kept: bytearray, message: Message) -> None:
    kept += message.get("body", b"")[: MAX_JSON_BODY - len(kept)]


def _object(text: bytearray) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return {}
