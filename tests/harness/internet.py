"""The tests' own internet, in a namespace behind the sealed one. It records all that reaches it.

Its public addresses are from a range that is set aside for documentation.
"""

import asyncio
import contextlib
import dataclasses
import functools
import os
import shlex
import tempfile
import threading
from pathlib import Path

import dns.message
import dns.rcode
import dns.rrset

from core.host import linux, programs
from core.network.authority import Authority, server_context
from core.network.namespace import NetworkNamespace
from tests.harness import origins, proxies
from tests.harness.hosts import ThisMachine

ROUTER, A, B, PROXY, RESOLVER = (f"203.0.113.{n}" for n in (1, 10, 20, 30, 53))
PRIVATE = "10.99.0.10"
ECHO, BANNER, SOCKS, SOCKS_TLS, HTTP_PROXY = 7, 22, 1080, 1443, 3128

_CHEAP_QUESTION = b"\4many\1a\4test\0\0\1\0\1"  # For the address of a name below many.a.test.
_CHEAP_ANSWER = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + bytes(map(int, A.split(".")))


@dataclasses.dataclass
class Seen:
    address: str
    kind: str
    detail: str = ""
    headers: dict = dataclasses.field(default_factory=dict)


class Internet:
    def __init__(self, directory):
        self.directory = directory
        self.authority = Authority(directory / "trusted.pem", "Test")
        self._stranger = Authority(directory / "stranger.pem", "Stranger")
        # Each name here stands for everything below it too.
        self.names = {"a.test": A, "shared.test": A, "b.test": B, "private.test": PRIVATE}
        self.names |= {"proxy.test": PROXY}
        self.seen = []
        self.released = threading.Event()  # Lets a streamed response send its second half.

    def saw(self, address, kind, detail="", headers=None):
        self.seen.append(Seen(address, kind, detail, headers or {}))

    def reset(self):
        self.seen.clear()
        self.released.clear()

    def at(self, address, kind=None):
        return [each for each in self.seen if each.address == address and kind in (None, each.kind)]

    def requests(self):
        return [each for each in self.seen if each.kind.startswith("HTTP/")]

    def address_of(self, name):
        labels = name.lower().rstrip(".").split(".")
        suffixes = (".".join(labels[start:]) for start in range(len(labels)))
        return next((self.names[suffix] for suffix in suffixes if suffix in self.names), None)

    def connect(self, host):
        """Makes `host` use this internet's resolver, and its servers trust this authority."""
        resolver, trusted = f"nameserver {RESOLVER}", self.directory / "trusted.crt"
        host.sh(
            f"mkdir -p {self.directory}; echo {shlex.quote(self.authority.certificate)} > {trusted}"
        )
        type(host).environment = f"SSL_CERT_FILE={trusted}"
        if isinstance(host, ThisMachine):  # Over the real file, in the tests' own mounts only.
            (own := self.directory / "resolv.conf").write_text(resolver)
            linux.mount(own, Path("/etc/resolv.conf"), "", linux.MS_BIND)
        else:
            host.sh(f"rm -f /etc/resolv.conf; echo {resolver} > /etc/resolv.conf")

    async def serve(self, ready, stop):
        loop, tls = asyncio.get_running_loop(), self._context("nameless.test")
        tls.sni_callback = lambda sock, name, _: setattr(sock, "context", self._context(name))
        listeners = [
            *((origins.serve_http, at, 80, None) for at in (A, B, PRIVATE)),
            *((origins.serve_http, at, 443, tls) for at in (A, B, PRIVATE)),
            *((origins.serve_banner, at, BANNER, None) for at in (A, B)),
            *((proxies.serve_socks, at, SOCKS, None) for at in (PROXY, PRIVATE)),
            (proxies.serve_socks, PROXY, SOCKS_TLS, tls),
            (proxies.serve_connect, PRIVATE, HTTP_PROXY, None),
        ]
        for serve, address, port, context in listeners:
            handler = functools.partial(self._handle, serve, address, context)
            await asyncio.start_server(handler, address, port, backlog=512, reuse_port=True)
        for address, port, answer in (
            *((at, ECHO, self._echo) for at in (A, B)),
            *((at, 53, self._resolve) for at in (RESOLVER, B)),
        ):
            protocol = functools.partial(_Datagrams, functools.partial(answer, address))
            await loop.create_datagram_endpoint(protocol, (address, port))
        ready.set()
        await asyncio.to_thread(stop.wait)

    async def _handle(self, serve, address, context, reader, writer):
        self.saw(address, "connection")
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, EOFError, asyncio.CancelledError),
        ):
            if context:
                await writer.start_tls(context)
            await serve(self, address, reader, writer)

    def _context(self, name):
        authority = self._stranger if (name or "").startswith("untrusted.") else self.authority
        context = server_context(authority.issue(name or "nameless.test"))
        context.set_alpn_protocols(
            ["http/1.1"] if (name or "").startswith("old.") else ["h2", "http/1.1"]
        )
        return context

    def _echo(self, address, data):
        self.saw(address, "udp", data.decode())
        return data

    def _resolve(self, address, data):
        if data.endswith(_CHEAP_QUESTION):  # Parsing a flood of these would take half a core.
            return data[:2] + b"\x81\x80\0\1\0\1" + data[8:] + _CHEAP_ANSWER
        response = dns.message.make_response(dns.message.from_wire(data))
        (question,) = response.question
        self.saw(address, "dns", question.name.to_text(omit_final_dot=True))
        records = {"A": self.address_of(str(question.name)), "TXT": "hello"}
        if records["A"] is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif value := records.get(question.rdtype.name):
            response.answer.append(
                dns.rrset.from_text(question.name, 1, "IN", question.rdtype, value)
            )
        return response.to_wire()


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, answer):
        self._answer = answer

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, data, peer):
        self._transport.sendto(self._answer(data), peer)


def _ip(*commands):
    programs.run("ip", "-batch", "-", stdin="\n".join(commands).encode())


@contextlib.contextmanager
def running_internet():
    ready, stop = threading.Event(), threading.Event()
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(NetworkNamespace.create()) as far,
    ):
        internet, handle = Internet(Path(directory)), f"/proc/{os.getpid()}/fd/{far.descriptor}"
        internet.far = far
        _ip(
            f"link add internet type veth peer name uplink netns {handle}",
            f"address add {ROUTER}/24 dev internet",
            "link set internet up",
            f"route add {PRIVATE} dev internet",
        )
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")  # The sealed namespace's own.
        with far.entered():
            addresses = (
                f"address add {at}/24 dev uplink" for at in (A, B, PROXY, RESOLVER, PRIVATE)
            )
            _ip(
                *addresses,
                "link set uplink up",
                "link set lo up",
                f"route add default via {ROUTER}",
            )
            thread = threading.Thread(target=lambda: asyncio.run(internet.serve(ready, stop)))
            thread.start()
        try:
            assert ready.wait(30)
            yield internet
        finally:
            stop.set()
            thread.join()
