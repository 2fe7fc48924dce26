"""The Connect protocol, in JSON, in the three shapes that envd's methods have."""

import asyncio
import base64
import collections
import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from core.guest.client import Guest
from core.model.errors import (
    DeadlineExceeded,
    Exhausted,
    InvalidRequest,
    NotBuilt,
    TooLarge,
    Unauthorized,
)
from core.teams import budget
from core.web import http
from core.web.exchange import Exchange, Streamed
from e2b_compat.envd import envelopes, large_input
from e2b_compat.errors import classify

T = TypeVar("T")

_STREAM_TYPE = "application/connect+json"  # The Python SDK rejects it with a charset.
_DEFAULT_KEEPALIVE = "90"

PER_SANDBOX = 64 * 2**20  # Of messages that are arriving, or waiting for the guest to read them.
_PIECE = 128 * 1024  # A message up to this size is not counted, so that a kill always gets through.
_held: collections.Counter[Guest] = collections.Counter()


@dataclasses.dataclass(frozen=True)
class Call:
    guest: Guest
    user: str | None
    timeout: float | None


_Hold = Callable[[int], None]
Method = Callable[[Exchange, Guest], Awaitable[None]]


def unary(shape: type[T], handler: Callable[[Call, T], Awaitable[object]]) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        call = _parse_call(exchange.request, guest, "application/json")
        async with _serving(exchange.request, call) as hold:
            message = http.parse_json(
                await http.read_body(exchange.request, envelopes.MAX_MESSAGE, hold), shape
            )
            reply = await handler(call, message)
            if not isinstance(reply, Streamed):
                reply = http.json_response(reply or {})
            await exchange.respond(reply)

    return method


def send_input(
    shape: type[T], handler: Callable[[Call, T, AsyncIterator[bytes] | None], Awaitable[None]]
) -> Method:
    """Like `unary`, but the input of a message that is too large to hold comes as a stream."""

    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        call = _parse_call(request, guest, "application/json")
        is_large = int(request.headers.get("content-length", 0)) > envelopes.MAX_MESSAGE
        limit = large_input.MAX_HEAD if is_large else envelopes.MAX_MESSAGE
        async with _serving(request, call) as hold:
            start, chunks = bytearray(), http.body_chunks(request)
            while len(start) <= limit and (chunk := await anext(chunks, None)):
                start += chunk
                hold(len(start))
            if len(start) <= limit:
                message, start = http.parse_json(start, shape), bytearray()
                await handler(call, message, None)
            elif parts := large_input.split(start):
                data = large_input.decoded(_chain(parts[1], chunks))
                await handler(call, http.parse_json(parts[0], shape), data)
            else:
                raise TooLarge("in a message of over 32 MiB, the process must precede the input")
        await exchange.respond(http.json_response({}))

    return method


def server_stream(
    shape: type[T], handler: Callable[[Call, T], AsyncGenerator[object, None]], keepalive: object
) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        async with _streaming(exchange):
            call = _parse_call(request, guest, _STREAM_TYPE)
            interval = request.headers.get("keepalive-ping-interval", _DEFAULT_KEEPALIVE)
            silence = http.parse_integer(interval, "Keepalive-Ping-Interval", 1, 86400)
            async with _serving(request, call) as hold:
                replies = handler(call, await _only_message(request, shape, hold))
                async with contextlib.aclosing(replies):
                    await _relay(exchange, replies, envelopes.message(keepalive), silence)

    return method


def client_stream(
    shape: type[T], handler: Callable[[Call, AsyncIterator[T]], Awaitable[None]]
) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        async with _streaming(exchange):
            call = _parse_call(exchange.request, guest, _STREAM_TYPE)
            async with _serving(exchange.request, call) as hold:
                await handler(call, _messages(exchange.request, shape, hold, idle=None))
            await _write(exchange, envelopes.message({}))

    return method


def error_body(error: Exception) -> tuple[int, dict[str, str]]:
    failure = classify(error)
    return failure.rpc_status, {"code": failure.rpc_code, "message": failure.message}


def _parse_call(request: Request, guest: Guest, content_type: str) -> Call:
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0].strip().lower() != content_type:
        raise InvalidRequest(f"this method takes Content-Type: {content_type}")
    for header in ("content-encoding", "connect-content-encoding"):
        if headers.get(header, "identity") != "identity":
            raise NotBuilt("compressed RPC messages are not supported: send them as they are")
    timeout = http.parse_integer(
        headers.get("connect-timeout-ms", "0"), "Connect-Timeout-Ms", 0, 10**10 - 1
    )
    return Call(guest, _user(headers.get("authorization", "")), timeout / 1000 or None)


def _user(authorization: str) -> str | None:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        return base64.b64decode(credentials, validate=True).decode().partition(":")[0] or None
    except ValueError:
        raise Unauthorized("the Authorization header does not name a user") from None


async def _messages(
    request: Request, shape: type[T], hold: _Hold, idle: float | None
) -> AsyncIterator[T]:
    reader = envelopes.Reader()
    async for chunk in http.body_chunks(request, idle):
        hold(len(reader) + len(chunk))
        for count, payload in enumerate(reader.feed(chunk), start=1):
            yield http.parse_json(payload, shape)
            if count % 256 == 0:
                await asyncio.sleep(0)
    reader.finish()


async def _chain(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    for offset in range(0, len(start), _PIECE):
        yield start[offset : offset + _PIECE]
    async for chunk in rest:
        yield chunk


async def _only_message(request: Request, shape: type[T], hold: _Hold) -> T:
    messages = _messages(request, shape, hold, http.BODY_IDLE_SECONDS)
    first = await anext(messages, None)
    if first is None or await anext(messages, None) is not None:
        raise InvalidRequest("this method takes exactly one message")
    return first


@contextlib.asynccontextmanager
async def _streaming(exchange: Exchange) -> AsyncIterator[None]:
    """A stream's status is always 200. Its last frame carries any error."""
    try:
        yield
    except ClientDisconnect:
        raise
    except Exception as error:
        last = envelopes.end(error_body(error)[1])
    else:
        last = envelopes.end()
    await _start(exchange)
    await exchange.finish(last)


async def _start(exchange: Exchange) -> None:
    if not exchange.status:
        await exchange.start(200, {"content-type": _STREAM_TYPE, "x-accel-buffering": "no"})


async def _write(exchange: Exchange, frame: bytes) -> None:
    await _start(exchange)
    await exchange.write(frame)


async def _relay(
    exchange: Exchange, replies: AsyncIterator[object], keepalive: bytes, silence: float
) -> None:
    last_write = time.monotonic()

    async def ping() -> None:
        while True:
            quiet = time.monotonic() - last_write
            await asyncio.sleep(silence - quiet if quiet < silence else silence)
            # The SDKs take a keepalive before the first message for an error.
            if exchange.status and time.monotonic() - last_write >= silence * 0.99:
                await exchange.write(keepalive)

    pinger = asyncio.create_task(ping())
    try:
        async for reply in replies:
            await _write(exchange, envelopes.message(reply))
            last_write = time.monotonic()
    finally:
        pinger.cancel()


@contextlib.asynccontextmanager
async def _serving(request: Request, call: Call) -> AsyncIterator[_Hold]:
    """Ends the block if the client leaves, the deadline passes, or its messages are too large."""
    try:
        async with asyncio.timeout(call.timeout), http.while_connected(request):
            with _holding(request, call.guest) as hold:
                yield hold
    except TimeoutError:
        raise DeadlineExceeded("the call ran past its deadline") from None


@contextlib.contextmanager
def _holding(request: Request, sandbox: Guest) -> Iterator[_Hold]:
    """Yields a function to call with the number of bytes that the request now holds."""
    own = 0

    def hold(size: int) -> None:
        nonlocal own
        http.hold_input(request, size)
        if not (more := max(0, size - _PIECE) - own):
            return
        if more > 0 and _held[sandbox] + more > PER_SANDBOX:
            raise Exhausted(budget.input_bytes.refusal)
        own += more
        _held[sandbox] += more
        if not _held[sandbox]:
            del _held[sandbox]

    try:
        yield hold
    finally:
        hold(0)
