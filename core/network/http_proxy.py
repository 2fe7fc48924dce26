"""Tunnelling through the operator's HTTP proxy."""

import base64
from urllib.parse import SplitResult, unquote

from core.model.hostnames import Address
from core.network.streams import Stream


class Declined(ConnectionError):
    """The proxy answered, and opened no tunnel."""


async def tunnel(stream: Stream, proxy: SplitResult, address: Address, port: int) -> None:
    """It takes an address and not a name, which the proxy might resolve to an unchecked address."""
    target = f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        credentials = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        head += f"Proxy-Authorization: Basic {base64.b64encode(credentials).decode()}\r\n"
    await stream.send(f"{head}\r\n".encode())
    reply = b""
    while not reply.endswith(b"\r\n\r\n") and len(reply) < 16384:
        reply += await stream.receive_exactly(1)
    if reply[8:10] != b" 2":
        raise Declined(f"the operator's proxy answered {reply[9:12].decode('latin-1')!r}")
