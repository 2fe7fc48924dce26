"""The Connect protocol, in the three shapes that envd's methods have."""

import asyncio
import base64
import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from core.guest.client import Guest
from core.guest.tally import Held
from core.model.errors import DeadlineExceeded, Exhausted, InvalidRequest, SandboxGone, Unauthorized
from core.teams import budget
from core.web import http
from core.web.exchange import Exchange, Streamed
from e2b_compat.envd import envelopes, gzip, large_input
from e2b_compat.envd.codecs import Listing, Reply
from e2b_compat.envd.forms import Form
from e2b_compat.errors import classify

T = TypeVar("T")

_DEFAULT_KEEPALIVE = "90"
_CUT_SHORT = "the sandbox was killed or reached its end of life"  # Some SDKs look for these words.

PER_SANDBOX = 64 * 2**20  # Of messages that are arriving, or waiting for the guest to read them.
_PIECE = 128 * 1024  # A message up to this size is not counted, so that a kill always gets through.


@dataclasses.dataclass(frozen=True)
class Call:
    guest: Guest
    form: Form
    user: str | None
    timeout: float | None


_Hold = Callable[[int], None]
Method = Callable[[Exchange, Guest], Awaitable[None]]


def unary(
    shape: type[T], handler: Callable[[Call, T], Awaitable[Reply | Listing | None]]
) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        call = _parse_call(request, guest, _form(request, is_stream=False))
        async with _serving(request, call) as hold:
            reply = await handler(call, await _unary_message(request, call.form, shape, hold))
            await _respond(exchange, call.form, reply or {})

    return method


def send_input(
    shape: type[T], handler: Callable[[Call, T, AsyncIterator[bytes] | None], Awaitable[None]]
) -> Method:
    """Like `unary`, but the input of a message that is too large to hold comes as a stream."""
    holding_it_whole = unary(shape, lambda call, message: handler(call, message, None))

    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        form = _form(request, is_stream=False)
        if (
            form.takes_gzip
            or int(request.headers.get("content-length", 0)) <= envelopes.MAX_MESSAGE
        ):
            return await holding_it_whole(exchange, guest)
        async with _serving(request, call := _parse_call(request, guest, form)):
            start, chunks = b"", http.body_chunks(request)
            while len(start) <= large_input.MAX_HEAD and (chunk := await anext(chunks, None)):
                start += chunk
            emptied, data = large_input.split(form.codec, start, chunks)
            await handler(call, form.codec.decode(emptied, shape), data)
        return await _respond(exchange, form, {})

    return method


def server_stream(
    shape: type[T], handler: Callable[[Call, T], AsyncGenerator[Reply, None]], keepalive: Reply
) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        async with _streaming(exchange) as stream:
            call = _parse_call(request, guest, stream.form)
            interval = request.headers.get("keepalive-ping-interval", _DEFAULT_KEEPALIVE)
            silence = http.parse_integer(interval, "Keepalive-Ping-Interval", 1, 86400)
            async with _serving(request, call) as hold:
                replies = handler(call, await _only_message(request, call.form, shape, hold))
                async with contextlib.aclosing(replies):
                    await _relay(stream, replies, keepalive, silence)

    return method


def client_stream(
    shape: type[T], handler: Callable[[Call, AsyncIterator[T]], Awaitable[None]]
) -> Method:
    async def method(exchange: Exchange, guest: Guest) -> None:
        request = exchange.request
        async with _streaming(exchange) as stream:
            call = _parse_call(request, guest, stream.form)
            async with _serving(request, call) as hold:
                await handler(call, _messages(request, call.form, shape, hold, idle=None))
            await stream.write({})

    return method


def error_body(error: Exception) -> tuple[int, dict[str, str]]:
    failure = classify(error)
    message = f"{failure.message}: {_CUT_SHORT}" if isinstance(error, SandboxGone) else None
    return failure.rpc_status, {"code": failure.rpc_code, "message": message or failure.message}


def _form(request: Request, *, is_stream: bool) -> Form:
    return Form.of(request.scope["path"], request.headers, is_stream=is_stream)


def _parse_call(request: Request, guest: Guest, form: Form) -> Call:
    headers = request.headers
    timeout = http.parse_integer(
        headers.get("connect-timeout-ms", "0"), "Connect-Timeout-Ms", 0, 10**10 - 1
    )
    return Call(guest, form, _user(headers.get("authorization", "")), timeout / 1000 or None)


def _user(authorization: str) -> str | None:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        return base64.b64decode(credentials, validate=True).decode().partition(":")[0] or None
    except ValueError:
        raise Unauthorized("the Authorization header does not name a user") from None


async def _unary_message(request: Request, form: Form, shape: type[T], hold: _Hold) -> T:
    payload = await http.read_body(request, envelopes.MAX_MESSAGE, hold)
    return form.codec.decode(await _unpacked(payload, hold) if form.takes_gzip else payload, shape)


async def _messages(
    request: Request, form: Form, shape: type[T], hold: _Hold, idle: float | None
) -> AsyncIterator[T]:
    reader = envelopes.Reader()
    async for chunk in http.body_chunks(request, idle):
        hold(len(reader) + len(chunk))
        for count, (payload, is_compressed) in enumerate(reader.feed(chunk), start=1):
            if is_compressed and not form.takes_gzip:
                raise InvalidRequest("a frame is compressed: send Connect-Content-Encoding: gzip")
            message = await _unpacked(payload, hold) if is_compressed else payload
            yield form.codec.decode(message, shape)
            if count % 256 == 0:
                await asyncio.sleep(0)
    reader.finish()


async def _only_message(request: Request, form: Form, shape: type[T], hold: _Hold) -> T:
    messages = _messages(request, form, shape, hold, http.BODY_IDLE_SECONDS)
    first = await anext(messages, None)
    if first is None or await anext(messages, None) is not None:
        raise InvalidRequest("this method takes exactly one message")
    return first


async def _unpacked(packed: bytes, hold: _Hold) -> bytearray:
    """Unpacks no more than a message may have, and counts what that holds."""

    async def pieces() -> AsyncIterator[bytes]:
        for offset in range(0, len(packed), _PIECE):
            yield packed[offset : offset + _PIECE]

    message = bytearray()
    if packed:  # Connect leaves an empty message as it is.
        async for chunk in gzip.decompress(pieces()):
            envelopes.check_size(len(message) + len(chunk))
            hold(len(packed) + len(message) + len(chunk))
            message += chunk
    return message


async def _respond(exchange: Exchange, form: Form, reply: Reply | Listing) -> None:
    if isinstance(reply, Listing):
        await exchange.respond(await Streamed.read_ahead(*form.listed(reply)))
    else:
        headers, body = await form.whole(reply)
        await exchange.respond(Response(body, headers=headers))


@dataclasses.dataclass(frozen=True)
class _Stream:
    """The replies of a streaming call."""

    exchange: Exchange
    form: Form

    async def write(self, reply: Reply) -> None:
        envelope = await self.form.enveloped(reply)
        await self.begin()
        await self.exchange.write(envelope)

    async def begin(self) -> None:
        if not self.exchange.status:
            await self.exchange.start(200, self.form.stream_headers)


@contextlib.asynccontextmanager
async def _streaming(exchange: Exchange) -> AsyncIterator[_Stream]:
    """Once its form is known, a stream's status is 200. Its last frame carries any error."""
    stream = _Stream(exchange, _form(exchange.request, is_stream=True))
    try:
        yield stream
    except ClientDisconnect:
        raise
    except Exception as error:
        last = envelopes.end(error_body(error)[1])
    else:
        last = envelopes.end()
    await stream.begin()
    await exchange.finish(last)


async def _relay(
    stream: _Stream, replies: AsyncIterator[Reply], keepalive: Reply, silence: float
) -> None:
    last_write = time.monotonic()

    async def ping() -> None:
        while True:
            quiet = time.monotonic() - last_write
            await asyncio.sleep(silence - quiet if quiet < silence else silence)
            # The SDKs take a keepalive before the first message for an error.
            if stream.exchange.status and time.monotonic() - last_write >= silence * 0.99:
                await stream.write(keepalive)

    pinger = asyncio.create_task(ping())
    try:
        async for reply in replies:
            await stream.write(reply)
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
        more = max(0, size - _PIECE) - own
        if more and not sandbox.tally.add(Held.INPUT_BYTES, more, PER_SANDBOX):
            raise Exhausted(budget.input_bytes.refusal)
        own += more

    try:
        yield hold
    finally:
        hold(0)
