"""Reading requests and writing JSON, within limits, for either API."""

import asyncio
import contextlib
import io
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from core.model.errors import (
    DeadlineExceeded,
    Elsewhere,
    HostFull,
    InvalidRequest,
    RateLimited,
    SpaceError,
    StillBuilding,
    TooLarge,
)

T = TypeVar("T")

BODY_IDLE_SECONDS = 120
MAX_JSON_BODY = 2**20
_UNCOUNTED = 16 * 1024  # Small requests get through even when a team has used up its share.
# Tells a cluster's API replica that nothing was done, and that another node might do it.
RETRY, FULL = b"space-retry", b"full"


class Connection(Protocol):
    """What a request arrived on, whichever way it came. It is `request.state.connection`."""

    lost: asyncio.Future[None]

    def abort(self) -> None: ...

    def used_by(self, team: str) -> contextlib.AbstractContextManager[None]:
        """Outside this block, the connection is idle, and may be closed to make way for others."""


class WrongMethod(InvalidRequest):
    def __init__(self, allowed: list[str]) -> None:
        super().__init__(f"that path takes {', '.join(allowed)}")
        self.allowed = allowed


@contextlib.asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Ends the block with an error if the client leaves, or if its key is revoked."""
    lost: asyncio.Future[None] = request.state.connection.lost
    revoked: asyncio.Future[SpaceError] | None = request.scope["state"].get("revoked")
    endings: list[asyncio.Future[Any]] = [lost, revoked] if revoked else [lost]
    inside = True

    def interrupt(_: object) -> None:
        if inside and not scope.expired():
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            for ending in endings:
                ending.add_done_callback(interrupt)
            try:
                yield
            finally:
                inside = False
                for ending in endings:
                    ending.remove_done_callback(interrupt)
    except TimeoutError:
        if not scope.expired():
            raise
        raise (revoked.result() if revoked and not lost.done() else ClientDisconnect()) from None


async def body_chunks(
    request: Request, idle: float | None = BODY_IDLE_SECONDS
) -> AsyncIterator[bytes]:
    stream = request.stream()
    while True:
        try:
            async with asyncio.timeout(idle):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise DeadlineExceeded(f"the request's body stalled for {idle} s") from None
        if chunk is None:
            return
        if chunk:
            yield chunk


async def read_body(request: Request, limit: int, growing: Callable[[int], object] = int) -> bytes:
    """`growing` is called with the size so far after each chunk, and may raise to refuse it."""
    too_large = TooLarge(f"the request's body is over the limit of {limit // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = io.BytesIO()  # Unlike a bytearray, it gives its bytes up without a copy.
    async for chunk in body_chunks(request):
        body.write(chunk)
        if (size := body.tell()) > limit:
            raise too_large
        hold_input(request, size)
        growing(size)
    return body.getvalue()


def hold_input(request: Request, size: int) -> None:
    """Counts the bytes that the request now holds against its team's share, or refuses them."""
    if holding := request.scope["state"].get("input"):
        holding.grow_to(max(0, size - _UNCOUNTED))


def parse_json(text: bytes | bytearray, shape: type[T]) -> T:
    """An empty body counts as an empty object."""
    try:
        return msgspec.json.decode(text or b"{}", type=shape)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"invalid request body: {error}") from None


async def json_body(request: Request, shape: type[T], limit: int = MAX_JSON_BODY) -> T:
    return parse_json(await read_body(request, limit), shape)


def parse_integer(text: str, name: str, least: int, most: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text) or not least <= int(text) <= most:
        raise InvalidRequest(f"{name} must be a whole number from {least} to {most}")
    return int(text)


def idempotency_key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not re.fullmatch(r"[ -~]{1,255}", key):
        raise InvalidRequest("Idempotency-Key must be 1 to 255 printable ASCII characters")
    return key


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def with_retry_hint(response: Response, error: Exception) -> Response:
    if isinstance(error, Elsewhere | HostFull):
        response.raw_headers.append((RETRY, FULL if isinstance(error, HostFull) else b"elsewhere"))
    elif isinstance(error, RateLimited):
        response.raw_headers.append((b"retry-after", b"1"))
    elif isinstance(error, StillBuilding):
        # With the wait before this answer, that makes the minute which E2B's SDKs give a request.
        # They then show the message, where a shorter pause would end in a bare timeout.
        response.raw_headers.append((b"retry-after", b"10"))
    return response


def path_of(request: Request) -> str:
    """The path is left encoded, so that a %2F in a name is not taken for a separator."""
    raw: bytes = request.scope["raw_path"]
    return "/" + raw.decode("latin-1").lstrip("/")  # A base URL may end in a slash of its own.
