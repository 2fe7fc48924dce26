"""Reading requests and writing JSON, within limits, for either API."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from core.model.errors import DeadlineExceeded, Elsewhere, HostFull, InvalidRequest, TooLarge

T = TypeVar("T")

BODY_IDLE_SECONDS = 120
MAX_JSON_BODY = 2**20
# Tells a cluster's API replica that nothing was done, and that another node might do it.
RETRY, FULL = b"space-retry", b"full"


class WrongMethod(InvalidRequest):
    def __init__(self, allowed: list[str]) -> None:
        super().__init__(f"that path takes {', '.join(allowed)}")
        self.allowed = allowed


@contextlib.asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Ends the block with `ClientDisconnect` if the client leaves."""
    lost: asyncio.Future[None] = request.state.connection.lost
    inside = True

    def interrupt(_: object) -> None:
        if inside:
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            lost.add_done_callback(interrupt)
            try:
                yield
            finally:
                inside = False
                lost.remove_done_callback(interrupt)
    except TimeoutError:
        if scope.expired():
            raise ClientDisconnect from None
        raise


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
    body = bytearray()
    async for chunk in body_chunks(request):
        body += chunk
        if len(body) > limit:
            raise too_large
        growing(len(body))
    return bytes(body)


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
    return response


def path_of(request: Request) -> str:
    """The path is left encoded, so that a %2F in a name is not taken for a separator."""
    raw: bytes = request.scope["raw_path"]
    return "/" + raw.decode("latin-1").lstrip("/")  # A base URL may end in a slash of its own.
