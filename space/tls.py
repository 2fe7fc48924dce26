"""TLS on the server's one port. Clients on loopback may still speak plain HTTP there."""

import asyncio
import contextlib
import functools
import hashlib
import ipaddress
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path

from core.host import files
from core.model.errors import HostError
from core.model.hostnames import host_name
from core.model.settings import Settings
from core.network.authority import Authority, server_context
from core.network.streams import SocketStream
from core.storage.data_dir import DataDir
from core.teams import budget
from e2b_compat.environment import TRUST_VARIABLES

log = logging.getLogger(__name__)

_Protocol = Callable[[], asyncio.Protocol]
Accept = Callable[[socket.socket, _Protocol], Coroutine[None, None, None]]  # Runs until cancelled.

_FIRST_BYTE_SECONDS = 60
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_USE_TLS = b"HTTP/1.1 400 Bad Request\r\ncontent-length: 36\r\nconnection: close\r\n\r\n" + (
    b'{"code":400,"message":"use https"}\r\n'
)


def context_for(settings: Settings, data: DataDir, host: str, domain: str) -> ssl.SSLContext | None:
    """This blocks. `host` is in the server's URL, and sandboxes' names are under `domain`."""
    # Programs for E2B put https:// in front of a sandbox's host name, even on one machine.
    is_local = settings.listen.is_loopback and not (settings.public_url or settings.tls_cert)
    if settings.tls == "local" or (settings.tls == "auto" and is_local):
        return _from_local_authority(data, host, domain)
    data.client_ca_bundle.unlink(missing_ok=True)
    return own_context(settings)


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


def _from_local_authority(data: DataDir, host: str, domain: str) -> ssl.SSLContext:
    # People's own machines will trust it, so it is limited to this server's own names.
    names = sorted({host, domain, "localhost", "127.0.0.1"})
    path = data.local_ca(hashlib.sha256(" ".join(names).encode()).hexdigest()[:8])
    authority = Authority(path, "SPACE local", only_for=names)
    data.client_ca_bundle.parent.mkdir(exist_ok=True)
    bundle = dict.fromkeys([*_already_trusted(), authority.certificate.strip()])
    with files.staged_file(data.client_ca_bundle) as stage:  # Running programs may be reading it.
        stage.write_text("".join(f"{certificate}\n" for certificate in bundle))
        stage.chmod(0o644)

    @functools.lru_cache(1024)
    def issue(name: str, day: int) -> ssl.SSLContext:
        return _with_protocols(server_context(authority.issue(name)))

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, asked: str | None, _: object) -> None:
        # One certificate for each name, because clients reject the wildcard *.localhost.
        name = host_name(asked or "") or host
        is_ours = name in names or name.endswith(f".{domain}")
        connection.context = issue(name if is_ours else host, int(time.time() // 86400))

    context = _with_protocols(server_context(authority.issue(host)))
    context.sni_callback = choose
    return context


def _already_trusted() -> Iterable[str]:
    """The bundle replaces a client's trust store, so it must not take anything away."""
    # A Python that was not built for this distribution may know of no default.
    system = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    paths = (Path(path) for path in (system, *map(os.getenv, TRUST_VARIABLES)) if path)
    text = "".join(path.read_text(errors="replace") for path in paths if path.is_file())
    return _CERTIFICATE.findall(text)  # This leaves out any private key.


def acceptor(context: ssl.SSLContext | None) -> Accept | None:
    return functools.partial(_accept, context) if context else None


async def accept_strictly(
    context: ssl.SSLContext, listener: socket.socket, protocol: _Protocol
) -> None:
    """Accepts only TLS, even from loopback."""
    loop = asyncio.get_running_loop()
    # An idle peer is not reading, so it never answers TLS's closing message.
    opening = loop.create_server(
        protocol, sock=listener, ssl=context, backlog=2048, ssl_shutdown_timeout=1
    )
    with contextlib.closing(await opening):
        await asyncio.Event().wait()


async def _accept(context: ssl.SSLContext, listener: socket.socket, protocol: _Protocol) -> None:
    loop = asyncio.get_running_loop()

    async def greet(sock: socket.socket, peer: str) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            stream = on_failure.enter_context(contextlib.closing(SocketStream(sock)))
            budget.idle_connections.add(stream.close)
            try:
                async with asyncio.timeout(_FIRST_BYTE_SECONDS):
                    is_tls = await stream.peek() == b"\x16"
            finally:
                budget.idle_connections.discard(stream.close)
            if is_tls or ipaddress.ip_address(peer).is_loopback:
                on_failure.pop_all()
                await loop.connect_accepted_socket(protocol, sock, ssl=context if is_tls else None)
            else:
                await stream.receive()
                await stream.send(_USE_TLS)

    listener.setblocking(False)
    async with asyncio.TaskGroup() as greetings:
        while True:
            try:
                sock, (peer, *_) = await loop.sock_accept(listener)
            except OSError as error:
                log.warning("Cannot accept a connection: %s", error)
                await asyncio.sleep(1)
            else:
                greetings.create_task(greet(sock, peer))
