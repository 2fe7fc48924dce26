"""The one place where the gateway opens a TCP connection: directly, or through a proxy."""

import asyncio
import contextlib
import dataclasses
import ipaddress
import socket
import ssl
from collections.abc import Callable
from urllib.parse import urlsplit

from core.attachments.egress.gateway.tenant import Failed, Flow, Refused, Tenant
from core.attachments.egress.judge import Verdict
from core.attachments.egress.policy import SocksProxy
from core.model.hostnames import Address, host_name
from core.network import http_proxy
from core.network.streams import SocketStream, Stream, TlsStream

DIAL_SECONDS = 30
_ATTEMPT_SECONDS = 10
_KEEPALIVE_SECONDS = 60  # AWS's NAT gateways and load balancers drop a flow after 350 silent ones.


@dataclasses.dataclass
class Route:
    """Where a connection may go. If `by_name`, the gateway resolved `addresses` from its name."""

    tenant: Tenant
    flow: Flow
    addresses: list[Address]
    by_name: bool
    rule: str
    proxy: SocksProxy | None
    _socket: SocketStream | None = None

    @property
    def _name(self) -> str | None:
        return self.flow.name if self.by_name else None

    def holds(self) -> bool:
        """Whether the sandbox's current policy still allows this route."""
        same_proxy = self.tenant.judge.policy.proxy == self.proxy
        return same_proxy and all(self.tenant.decide(self._name, a).allowed for a in self.addresses)

    def is_stale(self) -> bool:
        """Whether the origin server closed the connection, or sent data, between requests."""
        return self._socket is None or self._socket.has_news()

    async def open(self, context: ssl.SSLContext | None = None) -> Stream:
        """Connects, replacing any earlier connection. With `context`, it uses and verifies TLS."""
        self.close()
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                stream = await (self._via_socks(self.proxy) if self.proxy else self._direct())
                return await TlsStream.over(stream, context, self.flow.name) if context else stream
        except ssl.SSLCertVerificationError as error:
            raise Failed(f"a certificate could not be verified: {error.verify_message}") from None
        except OSError as error:
            raise Failed(f"cannot connect: {error.strerror or error or 'timed out'}") from None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    async def _direct(self) -> Stream:
        assert self.flow.port is not None
        stream, address = await self._reach(self._name, self.addresses, self.flow.port)
        self.flow.address, self.addresses = address, [address]
        return stream

    async def _reach(
        self, name: str | None, addresses: list[Address], port: int
    ) -> tuple[SocketStream, Address]:
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_ATTEMPT_SECONDS):
                    return await self._reach_one(name, address, port), address
        return await self._reach_one(name, addresses[-1], port), addresses[-1]

    async def _reach_one(self, name: str | None, address: Address, port: int) -> SocketStream:
        if not self.tenant.must_use_http_proxy(name, address):
            return await self._connect(address, port)
        url = urlsplit(self.tenant.services.operator.http_proxy or "")
        if not (proxies := await self.tenant.addresses_of(url.hostname or "")):
            raise Failed("the name of the operator's proxy does not resolve")
        stream = await self._connect(proxies[0], url.port or 80)
        try:
            await http_proxy.tunnel(stream, url, address, port)
        except http_proxy.Declined as error:
            raise Failed(str(error)) from None
        return stream

    async def _connect(self, address: Address, port: int) -> SocketStream:
        self.close()
        sock = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
        self._socket = SocketStream(sock)
        await self._socket.connect((str(address), port))
        return self._socket

    async def _via_socks(self, proxy: SocksProxy) -> Stream:
        host, port = proxy.host_and_port
        name = host_name(host)
        # The sandbox's owner chose this proxy, so the operator's restrictions apply to it too.
        if name and not self.tenant.judge.is_under_ceiling(name):
            raise Refused("the egress proxy is not in the operator's ceiling")
        if name and self.tenant.judge.is_mirror_name(name):
            raise Refused("closed: a mirror is open for HTTP only")
        addresses, _ = admitted(
            await self.tenant.addresses_of(host), lambda a: self.tenant.within_bounds(name, a)
        )
        stream: Stream = (await self._reach(name, addresses, port))[0]
        if proxy.tls:
            default = self.tenant.services.proxy_context
            context = proxy.tls_context() if proxy.ca_certificate else default
            stream = await TlsStream.over(stream, context, proxy.server_name or host)
        assert self.flow.port is not None
        await _socks_connect(stream, proxy, self._name or self.addresses[0], self.flow.port)
        return stream


async def find_route(tenant: Tenant, flow: Flow) -> Route:
    """Checks the address that the guest asked for and then, if that is refused, `flow.name`."""
    assert flow.address
    if (verdict := tenant.decide(None, flow.address)).allowed:
        return Route(tenant, flow, [flow.address], False, verdict.rule, tenant.judge.policy.proxy)
    if (name := flow.name) is None:
        raise Refused(verdict.rule)
    if not (lookup := tenant.judge.lookup(name)).allowed:
        raise Refused(lookup.rule)
    if not tenant.judge.may_admit(name):
        raise Refused(verdict.rule)
    resolved = sorted(await tenant.resolve(name), key=lambda address: address != flow.address)
    addresses, rule = admitted(resolved, lambda address: tenant.decide(name, address))
    return Route(tenant, flow, addresses, True, rule, tenant.judge.policy.proxy)


def admitted(
    addresses: list[Address], decide: Callable[[Address], Verdict]
) -> tuple[list[Address], str]:
    """Returns the allowed addresses and the rule that allows the first. Raises if none is."""
    if not addresses:
        raise Failed("the name does not resolve")
    verdicts = {address: decide(address) for address in addresses}
    if not (allowed := [address for address in addresses if verdicts[address].allowed]):
        raise Refused(verdicts[addresses[0]].rule)
    return allowed, verdicts[allowed[0]].rule


async def _socks_connect(stream: Stream, proxy: SocksProxy, host: str | Address, port: int) -> None:
    """Performs the SOCKS5 handshake of RFC 1928, with the authentication of RFC 1929."""

    def counted(text: str) -> bytes:
        return bytes([len(text.encode())]) + text.encode()

    method = b"\2" if proxy.username else b"\0"
    await stream.send(b"\5\2\0\2" if proxy.username else b"\5\1\0")
    if (chosen := await stream.receive_exactly(2)) not in (b"\5\0", b"\5" + method):
        raise Failed("the egress proxy does not speak SOCKS5, or wants other credentials")
    if chosen == b"\5\2":
        await stream.send(b"\1" + counted(proxy.username) + counted(proxy.password))
        if (await stream.receive_exactly(2))[1]:
            raise Failed("the egress proxy refused the username and password")
    if isinstance(host, str):
        target = b"\3" + counted(host)
    else:
        target = (b"\1" if isinstance(host, ipaddress.IPv4Address) else b"\4") + host.packed
    await stream.send(b"\5\1\0" + target + port.to_bytes(2))
    _, status, _, kind = await stream.receive_exactly(4)
    if status:
        raise Failed(f"the egress proxy refused the connection with code {status}")
    address_length = {1: 4, 4: 16}.get(kind) or (await stream.receive_exactly(1))[0]
    await stream.receive_exactly(address_length + 2)
