"""Asks the kernel's routing table whether an address is this machine's. This never blocks."""

import errno
import socket
import struct

from core.attachments.egress.judge import plain
from core.model.hostnames import Address

_GET_ROUTE, _REQUEST, _DESTINATION, _ERROR, _UNICAST = 26, 1, 1, 2, 1
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH)


def is_own(address: Address) -> bool:
    """Also returns True for a local broadcast address, and if the kernel's lookup fails."""
    address = plain(address)
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    route = struct.pack("8BI", family, address.max_prefixlen, 0, 0, 0, 0, 0, 0, 0)
    body = route + struct.pack("HH", 4 + len(address.packed), _DESTINATION) + address.packed
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), _GET_ROUTE, _REQUEST, 0, 0) + body)
        reply = kernel.recv(4096)
    if struct.unpack_from("H", reply, 4)[0] == _ERROR:
        return -struct.unpack_from("i", reply, 16)[0] not in _NO_ROUTE
    return reply[16 + 7] != _UNICAST
