"""Relays HTTP/1.1. Each message is parsed and re-encoded, so only checked content is forwarded."""

import asyncio
import contextlib
import time

from core.attachments.egress.gateway.masking import Masker
from core.attachments.egress.gateway.requests import Checker, Malformed, explanation
from core.attachments.egress.gateway.tenant import Failed, Flow, Refused
from core.attachments.egress.gateway.watch import HALF_CLOSED_SECONDS, Watch
from core.network import heads, http1
from core.network.messages import (
    BadMessage,
    End,
    HeadTooLong,
    Part,
    Request,
    Response,
    values,
    without,
)
from core.network.streams import Stream, copy, together

_PROMPT_SECONDS = 2
_MOST_GATHERED = 8


async def relay(checker: Checker, guest_stream: Stream, origin: Stream | Refused) -> None:
    """Relays requests until the guest stops. If `origin` is a refusal, it answers the first one."""
    guest = http1.Server(guest_stream)
    try:
        async with asyncio.timeout(None) as deadline, Watch(guest_stream, deadline) as watch:
            await _relay_each(checker, guest, origin, watch)
    except TimeoutError:
        if not deadline.expired():
            raise
    except Refused as refusal:
        checker.note(refusal)
        if guest.has_answered:
            raise ConnectionAbortedError from None  # The response has begun, so reset instead.
        await refuse(guest, checker.flow, refusal)


async def refuse(guest: http1.Server, flow: Flow, refusal: Refused) -> None:
    headers, body = explanation(flow, refusal)
    await guest.send(Response(refusal.status, [*headers, (b"connection", b"close")]))
    with contextlib.suppress(BadMessage):  # The answer to HEAD has no body.
        await guest.send(body, End())


async def _relay_each(
    checker: Checker, guest: http1.Server, origin: Stream | Refused, watch: Watch
) -> None:
    route = checker.route
    context = route.tenant.services.client_contexts["http/1.1",] if checker.secure else None
    upstream, dialled = None, time.monotonic()
    while guest.is_reusable and (request := await _next_request(guest, watch)):
        if isinstance(origin, Refused):
            raise origin
        request, masker = await _rewritten(checker, request)
        # Before a prompt first request, unread data can only be TLS session tickets.
        was_idle = upstream is not None or time.monotonic() - dialled > _PROMPT_SECONDS
        if (was_idle and route.is_stale()) or (upstream and not upstream.is_reusable):
            upstream, origin = None, await route.open(context)
        upstream = upstream or http1.Client(origin)
        try:
            await _exchange(guest, upstream, request, masker, watch)
        except OSError:
            if was_idle and not guest.has_answered:
                return  # The origin closed an idle connection. Clients know to retry that.
            raise Failed("the connection broke, or the response was malformed") from None
        if guest.has_switched:
            await watch.give_the_guest_back()
            await together(copy(guest.stream, origin), copy(origin, guest.stream, masker))


async def _next_request(guest: http1.Server, watch: Watch) -> Request | None:
    await watch.await_a_request()
    try:
        request = await guest.receive()
    except HeadTooLong:
        raise Malformed("limit of 64 KiB of headers") from None
    except BadMessage:
        raise Malformed("closed: not well-formed HTTP, which a name rule needs") from None
    except ConnectionError:
        return None
    watch.note_a_request()
    assert isinstance(request, Request)
    return request


async def _rewritten(checker: Checker, request: Request) -> tuple[Request, Masker]:
    headers = request.headers
    # Allow only WebSocket: nothing is checked after an upgrade, and others could name another host.
    if [value.lower() for value in values(headers, b"upgrade")] != [b"websocket"]:
        headers = without(headers, b"upgrade", b"http2-settings")
    headers, masker = await checker.admit(request.method, request.target, headers)
    if request.version != b"1.1" and not values(headers, b"host"):
        raise Malformed("closed: the request has no Host header")
    return Request(request.method, request.target, headers), masker


async def _exchange(
    guest: http1.Server, origin: http1.Client, request: Request, masker: Masker, watch: Watch
) -> None:
    async def send_body() -> None:
        try:
            async for chunk in guest.body():
                await origin.send(chunk)
            await origin.send(End())
        except BadMessage:
            raise Malformed("closed: the request's body is malformed") from None
        except OSError:
            await asyncio.sleep(HALF_CLOSED_SECONDS)  # The origin's response may say why.
        else:
            watch.await_the_response()
            await asyncio.Event().wait()

    if heads.terms_of(request).length:
        await origin.send(request)
        await together(send_body(), _respond(guest, origin, masker), until=asyncio.FIRST_COMPLETED)
    else:
        await origin.send(request, await guest.receive())
        watch.await_the_response()
        await _respond(guest, origin, masker)


async def _respond(guest: http1.Server, origin: http1.Client, masker: Masker) -> None:
    while not guest.has_switched:
        head = await origin.receive()
        assert isinstance(head, Response)
        headers = without(masker.headers(head.headers), b"alt-svc")  # HTTP/3 cannot be checked.
        onward = Response(head.status, headers, masker.whole(head.reason))
        if not onward.is_interim:
            return await _relay_response(guest, origin, onward, masker)
        await guest.send(onward)
    return None


async def _relay_response(
    guest: http1.Server, origin: http1.Client, head: Response, masker: Masker
) -> None:
    """What arrived together is sent together, which for most responses is all of it."""
    unsent: list[Part] = [head]
    while True:
        if len(unsent) > _MOST_GATHERED or (part := origin.take_arrived()) is None:
            await guest.send(*unsent)
            unsent, part = [], await origin.receive()
        if isinstance(part, End):
            return await guest.send(*unsent, masker(b""), End(masker.headers(part.trailers)))
        assert isinstance(part, bytes)
        unsent.append(masker(part))
