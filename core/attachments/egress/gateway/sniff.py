"""Finds the TLS server name or HTTP Host in a connection's first bytes. This module does no I/O."""

import re
from typing import NamedTuple

from core.model.hostnames import host_name

MAX_OPENING = 64 * 1024

_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME, _ALPN = 22, 1, 0, 16
_MAX_RECORDS = 64
_REQUEST_START = re.compile(rb"[A-Z-]{1,20}( [!-~\x80-\xff]*( [HTP/1.0]{0,8}\r?)?)?")
_REQUEST_LINE = re.compile(rb"[A-Z-]{1,20} [!-~\x80-\xff]+ HTTP/1\.[01]\r?\n")
_HOST = re.compile(rb"\nhost:[ \t]*([^:\s]*)", re.IGNORECASE)


class Opening(NamedTuple):
    kind: str  # tls, http or tcp
    name: str | None = None
    protocols: tuple[bytes, ...] = ()


OPAQUE = Opening("tcp")


def classify(data: bytes) -> Opening | None:
    """Identifies the protocol and the host name, or returns None if more data is needed."""
    if not data:
        return None
    opening = _tls(data) if data[0] == _HANDSHAKE else _http(data)
    if opening is None and len(data) >= MAX_OPENING:
        return Opening("http") if _REQUEST_LINE.match(data) else OPAQUE
    return opening


def _http(data: bytes) -> Opening | None:
    if not _REQUEST_LINE.match(data):
        return None if _REQUEST_START.fullmatch(data) else OPAQUE
    if not (end := re.search(rb"\n\r?\n", data)):
        return None
    # This is only a first guess. The relay parses each request strictly, and requires this name.
    host = _HOST.search(data, 0, end.end())
    return Opening("http", host_name(host[1].decode("latin-1")) if host else None)


def _tls(data: bytes) -> Opening | None:
    handshake, records = b"", _Cursor(data)
    for _ in range(_MAX_RECORDS):  # One hello may be spread over several records.
        try:
            if records.take(3)[:2] != bytes([_HANDSHAKE, 3]):
                return OPAQUE
            handshake += records.vector(2).data
        except ValueError:
            return None
        if len(handshake) >= 4 + int.from_bytes(handshake[1:4]):
            try:
                return _client_hello(_Cursor(handshake))
            except ValueError:
                break
    return Opening("tls")


def _client_hello(message: "_Cursor") -> Opening:
    if message.take(1)[0] != _CLIENT_HELLO:
        raise ValueError
    hello = message.vector(3)
    hello.take(2 + 32)  # Version and random.
    for width in (1, 2, 1):  # Session, ciphers and compression.
        hello.vector(width)
    listed, extensions = hello.vector(2), dict[int, _Cursor]()
    while listed.data:
        # Refuse a repeated extension: the origin might read a different name from the one checked.
        if (kind := int.from_bytes(listed.take(2))) in extensions or len(extensions) > 100:
            raise ValueError
        extensions[kind] = listed.vector(2)

    name, protocols = None, list[bytes]()
    if _SERVER_NAME in extensions:
        names = extensions[_SERVER_NAME].vector(2)
        is_host_name, text = names.take(1) == b"\0", names.vector(2).data.decode("latin-1")
        name = host_name(text) if is_host_name and not names.data else None
    offers = extensions[_ALPN].vector(2) if _ALPN in extensions else _Cursor(b"")
    while offers.data and len(protocols) < 32:
        protocols.append(offers.vector(1).data)
    return Opening("tls", name, tuple(protocols))


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def take(self, count: int) -> bytes:
        if len(self.data) < count:
            raise ValueError
        taken, self.data = self.data[:count], self.data[count:]
        return taken

    def vector(self, width: int) -> "_Cursor":
        return _Cursor(self.take(int.from_bytes(self.take(width))))
