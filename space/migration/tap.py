"""Watching requests pass without changing them, and what each says of the program."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.builds.public.interpreter import template as interpreter
from core.model.errors import InvalidRequest
from core.web.http import MAX_JSON_BODY, path_of
from core.web.routing import Handler, Route, find
from e2b_compat.control import builds, sandboxes
from e2b_compat.control.plane import ROUTES
from e2b_compat.envd import codecs
from space.app import ENVD_PORT, addressee

log = logging.getLogger(__name__)

CREATE = sandboxes.create, sandboxes.create_v1
START = r"POST /process\.Process/Start"

# The features of the calls into a sandbox. The first pattern that matches wins.
_BY_LINE = {
    "port": "ports",
    "interpreter": "code interpreter",
    r"\w+ /process\.Process/Update": "terminals",
    r"\w+ /process\.Process/.*": "commands",
    r"\w+ /filesystem\.Filesystem/.*Watch.*": "watching files",
    r"\w+ /(files|filesystem\.).*": "files",
}
_BY_OPTION = {
    "autoPause": sandboxes.PAUSING,
    "network": sandboxes.NETWORK,
    "volumeMounts": "volumes",
    "mcp": "MCP",
    "iam": "workload identity",
}
_FRAME_HEADER = 5
_END_OF_STREAM = b"\x02"


@dataclasses.dataclass
class Call:
    line: str  # Such as "POST /sandboxes/ID/pause". A sandbox's port is "port" or "interpreter".
    headers: Headers
    status: int = 0
    sent: bytearray = dataclasses.field(default_factory=bytearray)
    received: bytearray = dataclasses.field(default_factory=bytearray)

    @cached_property
    def route(self) -> Route | None:
        """The declaration of its route, if it is a call to E2B's control plane."""
        method, _, path = self.line.partition(" ")
        return match.route if (match := find(ROUTES, method, path)) else None

    def is_for(self, *handlers: Handler) -> bool:
        return self.route is not None and self.route.handler in handlers

    def matches(self, pattern: str) -> bool:
        """Tells apart the calls into a sandbox, which have no declared route."""
        return re.fullmatch(pattern, self.line) is not None

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("application/connect+")

    @cached_property
    def request(self) -> dict[str, Any]:
        """It is empty for a message that is compressed, or too long to have been kept."""
        message = self.sent[_FRAME_HEADER:] if self.is_stream else self.sent
        if self.matches(START) and self.headers.get("content-type", "").endswith("+proto"):
            with contextlib.suppress(InvalidRequest):
                return codecs.Binary(self.line.split()[1]).decode(message, dict[str, Any])
        return _object(message)

    @cached_property
    def reply(self) -> dict[str, Any]:
        """For a stream, this is the error in its last frame."""
        if self.is_stream and self.received.startswith(_END_OF_STREAM):
            return _object(self.received[_FRAME_HEADER:]).get("error") or {}
        return _object(self.received)

    def features(self) -> Iterator[str]:
        if self.matches(START) and self.request.get("pty"):
            yield "terminals"
        elif self.route and self.route.subject:
            yield self.route.subject
        elif feature := next((name for line, name in _BY_LINE.items() if self.matches(line)), None):
            yield feature
        if self.is_for(*CREATE):
            yield from (name for option, name in _BY_OPTION.items() if self.request.get(option))

    def client(self) -> str | None:
        """The SDKs, and the libraries on top of them, each add `name/version` to the user agent."""
        agent = self.headers.get("user-agent", "")
        if self.line == "port" or "e2b" not in agent.lower():
            return None
        return " ".join(re.findall(r"[\w@/.-]+/[\w.+-]+", agent[:300])) or None


class Tap:
    def __init__(self, app: ASGIApp, on_call: Callable[[Call], None]) -> None:
        self._app = app
        self._on_call = on_call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        call = Call(_line(request), request.headers)
        is_bulk = call.matches(r"port|interpreter|\w+ /files") or call.is_for(builds.upload)

        async def receiving() -> Message:
            message = await receive()
            if not is_bulk:
                _extend(call.sent, message)
            return message

        async def sending(message: Message) -> None:
            call.status = message.get("status", call.status)
            if call.is_stream:
                call.received.clear()
            if not is_bulk or (call.status >= 400 and call.line != "port"):
                _extend(call.received, message)
            await send(message)

        try:
            await self._app(scope, receiving, sending)
        finally:
            try:
                self._on_call(call)
            except Exception:
                log.exception("A call is missing from the report.")


def _line(request: Request) -> str:
    port, _ = addressee(request)
    if port != ENVD_PORT:
        return "interpreter" if port == interpreter.PORT else "port"
    path = re.sub(r"(?<=/)i[a-z0-9]{20}(-[a-z0-9]+)?(?=/|$)", "ID", path_of(request))
    return f"{request.method} {path}"


def _extend(kept: bytearray, message: Message) -> None:
    kept += message.get("body", b"")[: MAX_JSON_BODY - len(kept)]


def _object(text: bytearray) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return {}
