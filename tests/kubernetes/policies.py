"""Models of what network plugins make of a NetworkPolicy's egress rules. Nothing is dialled."""

from collections import defaultdict
from ipaddress import ip_address, ip_network

_EVERYWHERE = {"cidr": "0.0.0.0/0"}
_EVERY_PORT = "every port"


def kubernetes_allows(rules, address, port, protocol="TCP"):
    """As the API defines it, for an address outside the cluster: any one rule is enough."""
    return any(
        _holds([block["cidr"]], address)
        and not _holds(block.get("except", []), address)
        and _opens(ports, port, protocol)
        for block, ports in _blocks(rules)
    )


def amazon_allows(rules, address, port, protocol="TCP"):
    """The longest range that holds the address decides alone.

    After pkg/fwruleprocessor/fw_rule_processor.go in aws/aws-network-policy-agent. The rules reach
    it through pkg/resolvers/endpoints.go in aws/amazon-network-policy-controller-k8s.
    """
    opened, excepted = {}, defaultdict(list)
    for block, ports in sorted(_blocks(rules), key=lambda each: _length(each[0]["cidr"])):
        cidr, start = block["cidr"], ip_network(block["cidr"])[0]
        if cidr not in opened:
            wider = [each for each in opened if _holds([each], start)]
            inherited = (opened[each] for each in wider if not _holds(excepted[each], start))
            opened[cidr] = set().union(*inherited)
        opened[cidr] |= ports
        excepted[cidr] += block.get("except", [])
    table = {cidr: set() for cidrs in excepted.values() for cidr in cidrs} | opened
    longest = max((cidr for cidr in table if _holds([cidr], address)), key=_length, default=None)
    return longest is not None and _opens(table[longest], port, protocol)


def cilium_allows_any_pod(rules, port, protocol="TCP"):
    """An ipBlock matches no pod. See Documentation/security/policy/layer3.rst in cilium/cilium."""
    return any(
        (not rule.get("to") or {"namespaceSelector": {}} in rule["to"])
        and _opens(_ports(rule), port, protocol)
        for rule in rules
    )


def _blocks(rules):
    for rule in rules:
        for peer in rule.get("to") or [{"ipBlock": _EVERYWHERE}]:
            if "ipBlock" in peer:
                yield peer["ipBlock"], _ports(rule)


def _ports(rule):
    return {(each["port"], each["protocol"]) for each in rule.get("ports", [])} or {_EVERY_PORT}


def _opens(ports, port, protocol):
    return _EVERY_PORT in ports or (port, protocol) in ports


def _holds(cidrs, address):
    return any(ip_address(address) in ip_network(cidr) for cidr in cidrs)


def _length(cidr):
    return ip_network(cidr).prefixlen
