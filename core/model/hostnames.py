"""Host names, and lists that mix them with address ranges."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# The last label starts with a letter, so that no resolver can read a name as an address.
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_EVERYWHERE = ipaddress.IPv4Network("0.0.0.0/0")


def host_name(text: str) -> str | None:
    """The canonical form of a DNS name, or None if `text` is not one."""
    name = text.lower().removesuffix(".")
    return name if text.isascii() and len(name) <= 253 and _NAME.fullmatch(name) else None


def name_pattern(text: str) -> str:
    """A name, or `*.name` for everything below it."""
    wildcard = "*." if text.startswith("*.") else ""
    if (name := host_name(text.removeprefix(wildcard))) is None:
        raise ValueError(f"{text[:300]!r} is not a host name such as example.com or *.example.com")
    return wildcard + name


def patterns_for(name: str) -> list[str]:
    """Every pattern that matches `name`, the most specific first."""
    labels = name.split(".")
    return [name, *("*." + ".".join(labels[start:]) for start in range(1, len(labels)))]


class Targets:
    """Addresses, CIDR ranges, names and wildcards. A match returns the entry that made it."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.names: set[str] = set()
        networks: list[Network] = []
        for entry in entries:
            with contextlib.suppress(ValueError):
                networks.append(ipaddress.ip_network(entry, strict=False))
                continue
            self.names.add(name_pattern(entry))
        # By size, so that a match costs the same however long the list is.
        self._ranges: dict[tuple[int, int], dict[int, str]] = {}
        for net in networks:
            host_bits = net.max_prefixlen - net.prefixlen
            same_size = self._ranges.setdefault((net.version, host_bits), {})
            same_size[int(net.network_address) >> host_bits] = str(net)
        ipv4 = (net for net in networks if isinstance(net, ipaddress.IPv4Network))
        # E2B's "all traffic" is an IPv4 range, and its users mean IPv6 too.
        self.is_everything = list(ipaddress.collapse_addresses(ipv4)) == [_EVERYWHERE]

    def match_name(self, name: str | None) -> str | None:
        return next((p for p in patterns_for(name) if p in self.names), None) if name else None

    def match_address(self, address: Address) -> str | None:
        for (version, host_bits), same_size in self._ranges.items():
            if version == address.version and (entry := same_size.get(int(address) >> host_bits)):
                return entry
        return str(_EVERYWHERE) if self.is_everything else None

    def match(self, name: str | None, address: Address) -> str | None:
        return self.match_address(address) or self.match_name(name)
