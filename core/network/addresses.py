"""What the host knows of an address that a team or a guest wants to reach."""

import errno
import ipaddress
import socket
import struct

from core.model.hostnames import Address, Targets

_CARRIES_IPV4 = Targets(("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "::/96"))
_GET_ROUTE, _REQUEST, _DESTINATION, _ERROR, _UNICAST = 26, 1, 1, 2, 1  # Netlink's.
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH)


def plain(address: Address) -> Address:
    """Returns the IPv4 address that an IPv6 address embeds, or else the address unchanged."""
    if isinstance(address, ipaddress.IPv4Address) or int(address) <= 1:
        return address
    if _CARRIES_IPV4.match_address(address):
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def is_own(address: Address) -> bool:
    """Asks the kernel's routing table whether an address is this machine's. This never blocks.

    Also returns True for a local broadcast address, and if the kernel's lookup fails.
    """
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


def of_name(name: str) -> list[Address]:
    """Returns IPv4 first, and nothing if the name does not exist. This blocks."""
    try:
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            return []
        raise
    addresses = dict.fromkeys(ipaddress.ip_address(each[4][0]) for each in found)
    return sorted(addresses, key=lambda address: address.version)[:32]
