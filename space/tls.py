"""TLS on the server's one port. Clients on loopback may still speak plain HTTP there."""

import asyncio
import contextlib
import functools
import hashlib
import ipaddress
import os
import re
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from core.host import files
from core.model.errors import HostError
from core.model.hostnames import host_name
from core.model.settings import Settings
from core.network.authority import Authority, server_context
from core.network.streams import SocketStream
from core.storage.data_dir import DataDir
from e2b_compat import environment

MakeProtocol = Callable[[], asyncio.Protocol]
Greet = Callable[[socket.socket, MakeProtocol], Awaitable[None]]  # It takes a new connection over.

_FIRST_BYTE_SECONDS = 60
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_USE_TLS = b"HTTP/1.1 400 Bad Request\r\ncontent-length: 36\r\nconnection: close\r\n\r\n" + (
    b'{"code":400,"message":"use https"}\r\n'
)


def context_for(settings: Settings, url: str) -> ssl.SSLContext | None:
    """The context of a single server at this URL. This blocks."""
    local = _LocalAuthority.of(settings, url)
    return local.context() if local else own_context(settings)


def write_bundle(settings: Settings, url: str) -> None:
    """Leaves the certificates that this machine's clients must trust, if any. This blocks."""
    path = DataDir(settings.data_dir).client_ca_bundle
    if not (local := _LocalAuthority.of(settings, url)):
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(exist_ok=True)
    bundle = dict.fromkeys([*_already_trusted(), local.authority.certificate.strip()])
    with files.staged_file(path) as stage:  # Running programs may be reading it.
        stage.write_text("".join(f"{certificate}\n" for certificate in bundle))
        stage.chmod(0o644)


def own_context(settings: Settings) -> ssl.SSLContext | None:
    """Loads the operator's certificate, if there is one. This blocks."""
    if settings.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password=lambda: b"")
    except OSError as error:
        raise HostError(f"Cannot use --tls-cert and --tls-key: {error}.") from None
    return _with_protocols(context)


def _with_protocols(context: ssl.SSLContext) -> ssl.SSLContext:
    """HTTP/1.1 is the faster here, so only a client that lacks it, as gRPC's do, gets HTTP/2."""
    context.set_alpn_protocols(["http/1.1", "h2"])
    return context


class _LocalAuthority:
    """People's own machines will trust it, so it is limited to this server's own names."""

    def __init__(self, data: DataDir, url: str) -> None:
        places = url, f"//{environment.domain(url)}"  # Sandboxes' names are under the second.
        self._host, self._domain = (urlsplit(each).hostname or "" for each in places)
        self._names = sorted({self._host, self._domain, "localhost", "127.0.0.1"})
        path = data.local_ca(hashlib.sha256(" ".join(self._names).encode()).hexdigest()[:8])
        self.authority = Authority(path, "SPACE local", only_for=self._names)

    @classmethod
    def of(cls, settings: Settings, url: str) -> Self | None:
        # Programs for E2B put https:// in front of a sandbox's host name, even on one machine.
        is_local = settings.listen.is_loopback and not (settings.public_url or settings.tls_cert)
        is_wanted = settings.tls == "local" or (settings.tls == "auto" and is_local)
        return cls(DataDir(settings.data_dir), url) if is_wanted else None

    def context(self) -> ssl.SSLContext:
        @functools.lru_cache(1024)
        def issue(name: str, day: int) -> ssl.SSLContext:
            return _with_protocols(server_context(self.authority.issue(name)))

        def choose(link: ssl.SSLObject | ssl.SSLSocket, asked: str | None, _: object) -> None:
            # One certificate for each name, because clients reject the wildcard *.localhost.
            name = host_name(asked or "") or self._host
            is_ours = name in self._names or name.endswith(f".{self._domain}")
            link.context = issue(name if is_ours else self._host, int(time.time() // 86400))

        context = _with_protocols(server_context(self.authority.issue(self._host)))
        context.sni_callback = choose
        return context


def _already_trusted() -> Iterable[str]:
    """The bundle replaces a client's trust store, so it must not take anything away."""
    # A Python that was not built for this distribution may know of no default.
    system = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    named = map(os.getenv, environment.TRUST_VARIABLES)
    paths = (Path(path) for path in (system, *named) if path)
    text = "".join(path.read_text(errors="replace") for path in paths if path.is_file())
    return _CERTIFICATE.findall(text)  # This leaves out any private key.


def greeter(context: ssl.SSLContext | None) -> Greet:
    return functools.partial(_greet_either_way, context) if context else greet_plainly


async def greet_plainly(sock: socket.socket, protocol: MakeProtocol) -> None:
    await asyncio.get_running_loop().connect_accepted_socket(protocol, sock)


async def greet_strictly(
    context: ssl.SSLContext, sock: socket.socket, protocol: MakeProtocol
) -> None:
    """Accepts only TLS, even from loopback."""
    loop = asyncio.get_running_loop()
    # An idle peer is not reading, so it never answers TLS's closing message.
    await loop.connect_accepted_socket(protocol, sock, ssl=context, ssl_shutdown_timeout=1)


async def _greet_either_way(
    context: ssl.SSLContext, sock: socket.socket, protocol: MakeProtocol
) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.ExitStack() as on_failure:
        stream = on_failure.enter_context(contextlib.closing(SocketStream(sock)))
        async with asyncio.timeout(_FIRST_BYTE_SECONDS):
            is_tls = await stream.peek() == b"\x16"
        if is_tls or ipaddress.ip_address(sock.getpeername()[0]).is_loopback:
            on_failure.pop_all()
            await loop.connect_accepted_socket(protocol, sock, ssl=context if is_tls else None)
        else:
            await stream.receive()
            await stream.send(_USE_TLS)
