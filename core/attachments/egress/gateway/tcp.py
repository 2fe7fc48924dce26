"""Handles a guest's TCP connection, from accept to close."""

import asyncio
import contextlib
import ipaddress
import socket
import ssl
import struct

from core.attachments.egress.control import DISTRUST
from core.attachments.egress.gateway import lookups, relay1, relay2, sniff
from core.attachments.egress.gateway.dial import Route, find_route
from core.attachments.egress.gateway.requests import Checker
from core.attachments.egress.gateway.tenant import Flow, Refused, Tenant
from core.network import http1
from core.network.splicing import splice
from core.network.streams import SocketStream, Stream, TlsStream

OPENING_SECONDS = 10
# An allowed address gets only a short wait for a name, because its server may speak first.
_OPTIONAL_OPENING_SECONDS = 0.5
_LONGEST_PAUSE = 0.25
_HANDSHAKE_SECONDS = 60
_LATE_CHECK_SECONDS = 0.5
_SO_ORIGINAL_DST = 80
_ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"  # A TLS alert.


def accept(tenant: Tenant, listener: socket.socket) -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
        guest = SocketStream(on_failure.enter_context(listener.accept()[0]))
        original = guest.socket.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16)
        port, address = struct.unpack_from("!2xH4s", original)
        flow = Flow("tcp", ipaddress.IPv4Address(address), port)
        if task := tenant.spawn(flow, _serve(tenant, guest, flow)):
            task.add_done_callback(lambda _: guest.abort())  # Unless it ended cleanly.
            task.add_done_callback(lambda _: tenant.count_closed(guest))
            tenant.streams.add(guest)
            on_failure.pop_all()


async def _serve(tenant: Tenant, guest: SocketStream, flow: Flow) -> None:
    assert flow.address
    with contextlib.suppress(OSError):
        by_address = tenant.decide(None, flow.address).allowed
        if flow.port == 53 and not by_address:
            await _serve_dns(tenant, guest)
        else:
            opening = await _read_opening(tenant, guest, flow, by_address)
            flow.kind, flow.name = opening.kind, opening.name
            try:
                await _carry(await find_route(tenant, flow), guest, opening)
            except Refused as refusal:
                tenant.record(flow, refusal.verdict, str(refusal))
                if opening.kind == "tcp":
                    return
                if opening.kind == "tls":  # No certificate is made for a name that is refused.
                    await guest.send(_ACCESS_DENIED)
                else:
                    await relay1.refuse(http1.Server(guest), flow, refusal)
        await _close_gently(guest)


async def _read_opening(
    tenant: Tenant, guest: SocketStream, flow: Flow, by_address: bool
) -> sniff.Opening:
    if by_address and not tenant.judge.policy.rules:
        return sniff.OPAQUE
    is_optional = by_address and flow.port != 443
    data, opening, pause = b"", None, 0.0
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_OPTIONAL_OPENING_SECONDS if is_optional else OPENING_SECONDS):
            while opening is None and (more := await guest.receive()):
                if (opening := sniff.classify(data := data + more)) is None:
                    # Each look starts over, so let a trickle of bytes gather before the next.
                    await asyncio.sleep(pause)
                    pause = min(2 * pause + 0.001, _LONGEST_PAUSE)
    guest.unread(data)
    return opening or sniff.OPAQUE


async def _carry(route: Route, guest: SocketStream, opening: sniff.Opening) -> None:
    tenant, flow, name = route.tenant, route.flow, opening.name

    def needs_checking() -> bool:
        if name and opening.kind == "tls":
            return tenant.judge.must_inspect(name, admitted_by_name=route.by_name)
        return route.by_name

    checked = needs_checking()
    if name is None and flow.address:
        flow.name = tenant.names.get(flow.address)  # This name is used only in the audit log.
    with (
        contextlib.closing(route),
        tenant.only_while(flow, lambda: route.holds() and (checked or not needs_checking())),
    ):
        if checked and opening.kind == "tls":
            relay = _terminate(route, guest, opening)
        else:
            origin = await route.open()
            checker = Checker(route, secure=False)
            relay = relay1.relay(checker, guest, origin) if checked else splice(guest, origin)
        tenant.record(flow, "allowed", route.rule)
        try:
            await relay
        finally:
            tenant.record(flow, "closed", route.rule, sent=guest.received, received=guest.sent)


async def _terminate(route: Route, guest: Stream, opening: sniff.Opening) -> None:
    """Terminates TLS. It connects to the origin first, to offer the guest the origin's protocol."""
    services, name = route.tenant.services, opening.name
    assert name
    offer = ("h2", "http/1.1") if b"h2" in opening.protocols else ("http/1.1",)
    origin: Stream | Refused
    try:
        origin = await route.open(services.client_contexts[offer])
    except Refused as refusal:
        origin = refusal
    protocol = (origin.protocol if isinstance(origin, TlsStream) else None) or "http/1.1"
    context = await services.server_context(name, protocol, route.tenant.certificates)
    try:
        guest = await _shake_hands(guest, context)
    except OSError:
        route.tenant.record(route.flow, "failed", DISTRUST)
        raise
    checker = Checker(route, secure=True)
    if protocol == "h2" and not isinstance(origin, Refused):
        await relay2.Relay(checker, guest, origin).run()
    else:
        await relay1.relay(checker, guest, origin)
    await guest.send_eof()


async def _shake_hands(guest: Stream, context: ssl.SSLContext) -> TlsStream:
    async with asyncio.timeout(_HANDSHAKE_SECONDS):
        secured = await TlsStream.over(guest, context, None)
    with contextlib.suppress(TimeoutError):  # Node checks the certificate after the handshake.
        async with asyncio.timeout(_LATE_CHECK_SECONDS):
            if not (first := await secured.receive()):
                raise ConnectionError("the client hung up")
        secured.unread(first)
    return secured


async def _close_gently(guest: SocketStream) -> None:
    """Drains and closes. Closing with unread data sends a reset, which can overtake a response."""
    await guest.send_eof()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(OPENING_SECONDS):
            while await guest.receive():
                pass
    guest.close()


async def _serve_dns(tenant: Tenant, guest: SocketStream) -> None:
    while True:
        async with asyncio.timeout(OPENING_SECONDS):
            query = await guest.receive_exactly(int.from_bytes(await guest.receive_exactly(2)))
        if (response := await lookups.answer(tenant, query, over_tcp=True)) is None:
            return
        await guest.send(len(response).to_bytes(2) + response)
        await asyncio.sleep(0)
