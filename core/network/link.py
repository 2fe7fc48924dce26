"""The link between host and guest. It is the same everywhere, so snapshots restore anywhere."""

import socket
from collections.abc import Iterator

from core.host import programs

HOSTNAME = "sandbox"
HOST_DEVICE, HOST_ADDRESS, HOST_MAC = "guest0", "169.254.0.22", "02:00:a9:fe:00:16"
GUEST_DEVICE, GUEST_ADDRESS, GUEST_MAC = "eth0", "169.254.0.21", "02:00:a9:fe:00:15"
PREFIX_LENGTH = 30
# The host's end keeps these TCP ports from the gateway, for the sandbox's own file servers.
DIRECT_PORTS = range(20000, 30000)

_GATEWAY_PORT = 1

# These rules drop forged sources, IPv6, and everything but TCP and UDP. TCP is redirected to the
# gateway's listener. UDP goes to a raw socket, so the kernel's "port unreachable" is dropped.
_RULES = f"""
table inet space {{
    chain from_guest {{
        type filter hook prerouting priority raw; policy drop;
        ip saddr {GUEST_ADDRESS} ip protocol udp notrack accept
        ip saddr {GUEST_ADDRESS} ip protocol tcp accept
    }}
    chain to_gateway {{
        type nat hook prerouting priority dstnat;
        ip daddr {HOST_ADDRESS} tcp dport {DIRECT_PORTS[0]}-{DIRECT_PORTS[-1]} accept
        ip protocol tcp redirect to :{_GATEWAY_PORT}
    }}
    chain to_guest {{
        type filter hook output priority raw;
        ip protocol udp notrack
        ip protocol icmp drop
    }}
}}
"""
# Whatever its destination, a packet from the guest is delivered inside the namespace.
_DELIVER_LOCALLY = (
    f"route add local default dev {HOST_DEVICE} table 100",
    f"rule add iif {HOST_DEVICE} table 100",
)


def open_gateway_sockets() -> Iterator[socket.socket]:
    """Opens the sockets that get all of a guest's TCP and UDP. Call in the host end's namespace."""
    yield socket.create_server((HOST_ADDRESS, _GATEWAY_PORT), backlog=1024)
    yield (raw := socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP))
    raw.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)  # To answer as any address.


def add_tap(owner: int) -> None:
    """Makes the host's end for a microVM, in the calling thread's namespace."""
    _add_host_end(
        f"tuntap add {HOST_DEVICE} mode tap user {owner}",
        f"link set {HOST_DEVICE} address {HOST_MAC}",
    )


def add_veth(guest_pid: int) -> None:
    """Makes the host's end in this thread's namespace, and the guest's in that of `guest_pid`."""
    _add_host_end(
        f"link add {HOST_DEVICE} address {HOST_MAC} type veth"
        f" peer name {GUEST_DEVICE} address {GUEST_MAC} netns {guest_pid}"
    )


def configure_guest_end() -> None:
    """Call inside a container's own namespace. A microVM's init script does the same for itself."""
    _ip(
        "link set lo up",
        *_bring_up(GUEST_DEVICE, GUEST_ADDRESS, HOST_ADDRESS, HOST_MAC),
        f"route add default via {HOST_ADDRESS}",
    )


def _add_host_end(*create: str) -> None:
    programs.run("nft", "-f", "-", stdin=_RULES.encode())
    _ip(*create, *_bring_up(HOST_DEVICE, HOST_ADDRESS, GUEST_ADDRESS, GUEST_MAC), *_DELIVER_LOCALLY)


def _bring_up(device: str, address: str, peer_address: str, peer_mac: str) -> list[str]:
    # Make the neighbour permanent, as learned ones share one small table across all namespaces.
    return [
        f"link set {device} addrgenmode none",
        f"address add {address}/{PREFIX_LENGTH} dev {device}",
        f"link set {device} up",
        f"neighbour add {peer_address} lladdr {peer_mac} dev {device} nud permanent",
    ]


def _ip(*commands: str) -> None:
    programs.run("ip", "-batch", "-", stdin="\n".join(commands).encode())
