"""Relays HTTP/1.1. Each message is parsed and re-encoded, so only checked content is forwarded."""

import asyncio
import contextlib
import time

import h11

from core.attachments.egress.gateway.masking import Masker
from core.attachments.egress.gateway.requests import Checker, Malformed, explanation
from core.attachments.egress.gateway.tenant import Failed, Flow, Refused
from core.network.http1 import Http1, values, without
from core.network.streams import Stream, TlsStream, cancel_all, copy, together

IDLE_SECONDS = 300
_PROMPT_SECONDS = 2
_HALF_CLOSED_SECONDS = 30
_QUICK_SECONDS = 0.1
_MOST_GATHERED = 8


async def relay(checker: Checker, guest_stream: Stream, origin: Stream | Refused) -> None:
    """Relays requests until the guest stops. If `origin` is a refusal, it answers the first one."""
    guest, route = Http1(guest_stream, h11.SERVER), checker.route
    context = route.tenant.services.client_contexts["http/1.1",] if checker.secure else None
    upstream, dialled = None, time.monotonic()
    try:
        while request := await _next_request(guest):
            if isinstance(origin, Refused):
                raise origin
            request, masker = await _rewritten(checker, request)
            # Before a prompt first request, unread data can only be TLS session tickets.
            was_idle = upstream is not None or time.monotonic() - dialled > _PROMPT_SECONDS
            if (was_idle and route.is_stale()) or (upstream and not _is_reusable(upstream)):
                upstream, origin = None, await route.open(context)
            if upstream:
                upstream.state.start_next_cycle()
            upstream = upstream or Http1(origin, h11.CLIENT)
            try:
                await _exchange(guest, upstream, request, masker)
            except Failed:
                if was_idle and guest.state.our_state is h11.SEND_RESPONSE:
                    return  # The origin closed an idle connection. Clients know to retry that.
                raise
            if not _is_reusable(guest):
                return
            guest.state.start_next_cycle()
    except Refused as refusal:
        checker.note(refusal)
        if guest.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise ConnectionAbortedError from None  # The response has begun, so reset instead.
        await refuse(guest, checker.flow, refusal)


async def refuse(guest: Http1, flow: Flow, refusal: Refused) -> None:
    headers, body = explanation(flow, refusal)
    headers.append((b"connection", b"close"))
    await guest.send(h11.Response(status_code=refusal.status, headers=headers))
    with contextlib.suppress(h11.LocalProtocolError):  # The answer to HEAD has no body.
        await guest.send(h11.Data(body), h11.EndOfMessage())


def _is_reusable(end: Http1) -> bool:
    is_done = end.state.our_state is h11.DONE and end.state.their_state is h11.DONE
    # Extra bytes after the origin's response must not become the response to the next request.
    return is_done and (end.state.our_role is h11.SERVER or not end.state.trailing_data[0])


async def _next_request(guest: Http1) -> h11.Request | None:
    try:
        async with asyncio.timeout(IDLE_SECONDS):
            event = await guest.receive()
    except h11.RemoteProtocolError as error:
        if error.error_status_hint == 431:
            raise Malformed("limit of 64 KiB of headers") from None
        raise Malformed("closed: not well-formed HTTP, which a name rule needs") from None
    except TimeoutError:
        return None
    return event if isinstance(event, h11.Request) else None


async def _rewritten(checker: Checker, request: h11.Request) -> tuple[h11.Request, Masker]:
    headers = list(request.headers.raw_items())
    # Allow only WebSocket: nothing is checked after an upgrade, and others could name another host.
    if [value.lower() for value in values(headers, b"upgrade")] != [b"websocket"]:
        headers = without(headers, b"upgrade", b"http2-settings")
    headers, masker = await checker.admit(request.method, request.target, headers)
    try:
        return h11.Request(method=request.method, target=request.target, headers=headers), masker
    except h11.LocalProtocolError:
        raise Malformed("closed: the request has no Host header") from None


async def _exchange(guest: Http1, origin: Http1, request: h11.Request, masker: Masker) -> None:
    async def send_body() -> None:
        try:
            async for chunk in guest.body():
                await origin.send(h11.Data(chunk))
            await origin.send(h11.EndOfMessage())
        except h11.ProtocolError:
            raise Malformed("closed: the request's body is malformed") from None
        except OSError:
            await asyncio.sleep(_HALF_CLOSED_SECONDS)  # The origin's response may say why.
        else:
            await _until_it_leaves(guest)

    try:
        if values(request.headers, b"content-length") or values(
            request.headers, b"transfer-encoding"
        ):
            await origin.send(request)
            await together(
                send_body(), _respond(guest, origin, masker), until=asyncio.FIRST_COMPLETED
            )
        else:
            await origin.send(request, await guest.receive())
            await _respond_unless_it_leaves(guest, origin, masker)
    except (OSError, h11.ProtocolError):  # Hide the error's text, which could quote a header.
        raise Failed("the connection broke, or the response was malformed") from None
    if guest.state.our_state is h11.SWITCHED_PROTOCOL:
        await origin.stream.send(guest.state.trailing_data[0])
        if early := origin.state.trailing_data[0]:
            await guest.stream.send(masker(early))
        await together(copy(guest.stream, origin.stream), copy(origin.stream, guest.stream, masker))


async def _respond_unless_it_leaves(guest: Http1, origin: Http1, masker: Masker) -> None:
    """Watching the guest costs more than a quick response does, so it starts after a while."""
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        await _until_it_leaves(guest)
        deadline.reschedule(0)

    timer = asyncio.get_running_loop().call_later(
        _QUICK_SECONDS, lambda: watchers.append(asyncio.create_task(watch()))
    )
    try:
        async with asyncio.timeout(None) as deadline:
            await _respond(guest, origin, masker)
    except TimeoutError:
        if not deadline.expired():
            raise
    finally:
        timer.cancel()
        if watchers:
            await cancel_all(watchers)


async def _until_it_leaves(guest: Http1) -> None:
    """Returns when the guest disconnects, so that an abandoned request ends at the origin too."""
    with contextlib.suppress(OSError):
        if data := await guest.stream.receive():
            guest.state.receive_data(data)  # The guest has begun its next request.
            await asyncio.Event().wait()
        elif not isinstance(guest.stream, TlsStream):
            await asyncio.sleep(_HALF_CLOSED_SECONDS)  # It may have closed its sending side only.


async def _respond(guest: Http1, origin: Http1, masker: Masker) -> None:
    while isinstance(head := await origin.receive(), h11.InformationalResponse | h11.Response):
        headers, reason = masker.headers(head.headers.raw_items()), masker.whole(head.reason)
        headers = without(headers, b"alt-svc")  # The relay cannot check HTTP/3, so hide it.
        onward = type(head)(status_code=head.status_code, headers=headers, reason=reason)
        if isinstance(onward, h11.Response):
            return await _relay_response(guest, origin, onward, masker)
        await guest.send(onward)
        if head.status_code == 101:
            return None
    raise ConnectionError


async def _relay_response(guest: Http1, origin: Http1, head: h11.Response, masker: Masker) -> None:
    """What arrived together is sent together, which for most responses is all of it."""
    unsent: list[h11.Event] = [head]
    while True:
        if len(unsent) > _MOST_GATHERED or (event := origin.take_arrived()) is None:
            await guest.send(*unsent)
            unsent, event = [], await origin.receive()
        is_data = isinstance(event, h11.Data)
        if masked := masker(bytes(event.data) if isinstance(event, h11.Data) else b""):
            unsent.append(h11.Data(masked))
        if not is_data:
            return await guest.send(*unsent, _end(guest, event, masker))


def _end(guest: Http1, event: h11.Event, masker: Masker) -> h11.EndOfMessage:
    """Ends the response, including its trailers if the guest speaks HTTP/1.1."""
    if isinstance(event, h11.EndOfMessage) and guest.state.their_http_version == b"1.1":
        return h11.EndOfMessage(headers=masker.headers(event.headers.raw_items()))
    return h11.EndOfMessage()
