"""Aborts the TCP connections that a restored guest remembers but their peers have forgotten.

Otherwise, a program that only reads from such a connection would wait for ever.
"""

import contextlib
import socket
import struct
from collections.abc import Iterator

from .channel import Channel

_SOCK_DIAG, _LIST, _DESTROY = 4, 20, 21
_REQUEST, _DUMP = 1, 0x300
_ALL_BUT_LISTENERS = 0xFFF & ~(1 << 10)
_HEADER = struct.Struct("IHHII")
_SOCKET_ID_SIZE = 48
_MAPPED = bytes(10) + b"\xff\xff"


def drop_connections(channel: Channel) -> None:
    """Aborts every connection to the outside, except the one on which this call arrived."""
    address, port = channel.socket.getsockname()
    asking = struct.pack("!HH", port, channel.socket.getpeername()[1])
    packed = socket.inet_aton(address)
    ours = {socket.AF_INET: packed + bytes(12), socket.AF_INET6: _MAPPED + packed}
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        found = [(family, each) for family in ours for each in _sockets(kernel, family)]
        for family, socket_id in found:
            ports, source, destination = socket_id[:4], socket_id[4:20], socket_id[20:36]
            if source == ours[family] != destination and ports != asking:
                with contextlib.suppress(OSError):
                    _send(kernel, _DESTROY, _REQUEST, family, socket_id)


def _sockets(kernel: socket.socket, family: int) -> Iterator[bytes]:
    _send(kernel, _LIST, _REQUEST | _DUMP, family, bytes(_SOCKET_ID_SIZE))
    while replies := kernel.recv(65536):
        offset = 0
        while offset < len(replies):
            length, kind, *_ = _HEADER.unpack_from(replies, offset)
            if kind != _LIST:  # The end of the list, or an error.
                return
            start = offset + _HEADER.size + 4
            yield replies[start : start + _SOCKET_ID_SIZE]
            offset += (length + 3) & ~3


def _send(kernel: socket.socket, kind: int, flags: int, family: int, socket_id: bytes) -> None:
    body = struct.pack("BBxxI", family, socket.IPPROTO_TCP, _ALL_BUT_LISTENERS) + socket_id
    kernel.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 0, 0) + body)
