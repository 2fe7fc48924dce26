"""Decides whether a lookup or a connection is allowed. This module does no I/O."""

import ipaddress
from typing import NamedTuple

from core.attachments.egress.policy import OperatorRules, Policy
from core.model.hostnames import Address, Targets, patterns_for
from core.network import link
from core.network.addresses import plain

# These ranges are closed unless the operator allows a name or a range in them.
_PRIVATE = Targets(
    (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15"),
        *("127.0.0.0/8", "::1/128", "fc00::/7", "fec0::/10"),
    )
)
# The operator can open these only by range, so no DNS answer can lead to a metadata service.
_SPECIAL = Targets(
    (
        *("0.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "224.0.0.0/3", "::/128", "fe80::/10"),
        *("ff00::/8", "2001::/32", "64:ff9b:1::/48"),
        *("168.63.129.16", "100.100.100.200", "fd00:ec2::/32", "fd20:ce::254"),
    )
)
_GATEWAY = ipaddress.IPv4Address(link.HOST_ADDRESS)


class Verdict(NamedTuple):
    allowed: bool
    rule: str  # The rule that decided, in words for the audit log and for the caller.


class Judge:
    def __init__(self, policy: Policy, operator: OperatorRules) -> None:
        self.policy = policy
        self._allow = Targets(policy.allow)
        if self._allow.names:
            self._allow = Targets([*policy.allow, *(policy.dns_servers or ())])
        self._deny = policy.denied
        self._private_allow = Targets(operator.private_allow)
        self._ceiling = Targets(operator.ceiling or ["0.0.0.0/0"])
        self._tls_exempt = Targets(operator.tls_exempt)

    def lookup(self, name: str) -> Verdict:
        """Decides whether `name` may be resolved. A DNS query alone can carry data out."""
        if not self.is_under_ceiling(name):
            return Verdict(False, "not in the operator's ceiling")
        if entry := self._allow.match_name(name):
            return Verdict(True, f"allow {entry}")
        if self._deny.is_everything and not self._allow.is_everything:
            return Verdict(False, self._denial("0.0.0.0/0"))
        return Verdict(True, "default")

    def connection(self, name: str | None, address: Address, *, is_own: bool) -> Verdict:
        """Decides on a connection. Pass `name` only if the gateway resolved it to `address`."""
        if not (verdict := self.within_bounds(name, address, is_own=is_own)).allowed:
            return verdict
        if entry := self._allow.match(name, plain(address)):
            return Verdict(True, f"allow {entry}")
        if entry := self._deny.match_address(plain(address)):
            return Verdict(False, self._denial(entry))
        return Verdict(True, "default")

    def within_bounds(self, name: str | None, address: Address, *, is_own: bool) -> Verdict:
        """Applies only the operator's rules, which no sandbox's policy can override."""
        address = plain(address)
        if address == _GATEWAY:
            return Verdict(False, "closed: the gateway's own address")
        if not self._private_allow.match_address(address):
            if entry := _SPECIAL.match_address(address):
                return Verdict(False, f"closed range {entry}")
            if not self._private_allow.match_name(name):
                if entry := _PRIVATE.match_address(address):
                    return Verdict(False, f"closed range {entry}")
                if is_own:
                    return Verdict(False, "closed: the host's own address")
        if not self._ceiling.match(name, address):
            return Verdict(False, "not in the operator's ceiling")
        return Verdict(True, "default")

    def is_under_ceiling(self, name: str) -> bool:
        return self._ceiling.is_everything or bool(self._ceiling.match_name(name))

    def may_admit(self, name: str) -> bool:
        """Whether any rule mentions `name`. If none does, its address alone decides."""
        lists = (self._allow, self._private_allow, self._ceiling)
        return any(targets.match_name(name) for targets in lists)

    def is_mirror_name(self, name: str) -> bool:
        return bool(self._private_allow.match_name(name))

    def is_mirror(self, name: str | None, address: Address) -> bool:
        return bool(self._private_allow.match(name, plain(address)))

    def headers_for(self, name: str) -> dict[str, str]:
        """Returns the headers of the rule for this exact host, or else of the longest wildcard."""
        rules = self.policy.rules
        return next((rules[pattern] for pattern in patterns_for(name) if pattern in rules), {})

    def must_inspect(self, name: str, *, admitted_by_name: bool) -> bool:
        """Whether TLS to `name` is terminated, so that each request can be checked."""
        exempt = self._tls_exempt.match_name(name)
        return bool(self.headers_for(name)) or (admitted_by_name and not exempt)

    def _denial(self, entry: str) -> str:
        return "internet access is off" if self.policy.internet is False else f"deny {entry}"
