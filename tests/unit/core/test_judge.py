"""The egress policy against a naive model of it."""

import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.attachments.egress.judge import Judge
from core.attachments.egress.policy import OperatorRules, Policy
from core.network import link

# A small world, so that rules and questions often meet.
PUBLIC = ["203.0.113.1", "203.0.113.200", "198.51.100.7"]
PRIVATE = ["10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "127.0.0.1"]
SPECIAL = ["169.254.169.254", "0.0.0.0", "224.0.0.1", "255.255.255.255", "100.100.100.200"]
NAMES = ["a.test", "x.a.test", "y.x.a.test", "xa.test", "a.test.evil", "b.test"]
ranges = st.sampled_from([*PUBLIC, "203.0.113.0/25", "10.0.0.0/8", "169.254.0.0/16", "0.0.0.0/0"])
patterns = st.sampled_from([*NAMES, "*.a.test", "*.x.a.test", "*.test"])
entries = st.lists(ranges | patterns, max_size=3).map(tuple)
policies = st.builds(
    Policy,
    internet=st.none() | st.booleans(),
    allow=entries,
    deny=st.lists(ranges, max_size=2).map(tuple),
)
operators = st.builds(OperatorRules, private_allow=entries, ceiling=entries)
disguises = st.sampled_from(["{}", "::ffff:{}", "64:ff9b::{}"])


def has_address(listed, address):
    networks = [ipaddress.ip_network(entry) for entry in listed if entry[0].isdigit()]
    return any(ipaddress.ip_address(address) in network for network in networks)


def has_name(listed, name):
    return bool(name) and any(e == name or (e[0] == "*" and name.endswith(e[1:])) for e in listed)


def model(policy, operator, name, address, is_own):
    opened = has_address(operator.private_allow, address)
    if address in SPECIAL and not opened:
        return False
    if (address in PRIVATE or is_own) and not (opened or has_name(operator.private_allow, name)):
        return False
    ceiling = operator.ceiling
    if ceiling and not (has_address(ceiling, address) or has_name(ceiling, name)):
        return False
    if has_address(policy.allow, address) or has_name(policy.allow, name):
        return True
    return policy.internet is not False and not has_address(policy.deny, address)


@settings(max_examples=2000)
@given(
    policies,
    operators,
    st.none() | st.sampled_from(NAMES),
    st.sampled_from(PUBLIC * 3 + PRIVATE + SPECIAL),
    disguises,
    st.booleans(),
)
def test_connections(policy, operator, name, address, disguise, is_own):
    dialled = ipaddress.ip_address(disguise.format(address))
    verdict = Judge(policy, operator).connection(name, dialled, is_own=is_own)
    assert verdict.allowed == model(policy, operator, name, address, is_own)


@settings(max_examples=1000)
@given(policies, operators, st.sampled_from(NAMES))
def test_lookups(policy, operator, name):
    def covers(listed):
        return has_name(listed, name) or "0.0.0.0/0" in listed

    is_closed = policy.internet is False or "0.0.0.0/0" in policy.deny
    expected = covers(operator.ceiling or ["0.0.0.0/0"]) and (covers(policy.allow) or not is_closed)
    assert Judge(policy, operator).lookup(name).allowed == expected


@pytest.mark.parametrize(
    "address",
    [
        *("::", "::1", "fe80::1", "fd00:ec2::254", "fc00::1", "ff02::1", "::127.0.0.1"),
        *("2002:a9fe:a9fe::", "2002:0a00:0001::", "2001:0:a00:1::", "64:ff9b:1::a00:1"),
        *("168.63.129.16", "192.0.0.192", "198.18.0.1"),
    ],
)
def test_no_tenant_opens_a_closed_address(address):
    judge = Judge(Policy(allow=("0.0.0.0/0", "::/0", address, "a.test")), OperatorRules())
    assert not judge.connection("a.test", ipaddress.ip_address(address), is_own=False).allowed


def test_denying_everything_covers_ipv6_and_can_be_said_in_halves():
    judge = Judge(Policy(deny=("0.0.0.0/1", "128.0.0.0/1")), OperatorRules())
    assert not judge.connection(None, ipaddress.ip_address("2001:db8::1"), is_own=False).allowed
    assert not judge.lookup("a.test").allowed


def test_a_mirrors_name_never_opens_a_metadata_address():
    judge = Judge(Policy(), OperatorRules(private_allow=("10.0.0.0/8", "a.test")))
    assert not judge.connection(
        "a.test", ipaddress.ip_address("fd00:ec2::254"), is_own=False
    ).allowed


@given(st.lists(patterns, unique=True), st.sampled_from(NAMES))
def test_the_exact_rule_wins_and_then_the_longest_wildcard(hosts, name):
    judge = Judge(Policy(rules={host: {"From": host} for host in hosts}), OperatorRules())
    matching = [host for host in hosts if has_name([host], name)]
    best = max(matching, key=lambda host: (host == name, len(host)), default=None)
    assert judge.headers_for(name) == ({"From": best} if best else {})


def test_the_guests_resolver_stays_the_gateway_whatever_is_opened():
    judge = Judge(Policy(), OperatorRules(private_allow=("0.0.0.0/0",)))
    assert not judge.connection(None, ipaddress.ip_address(link.HOST_ADDRESS), is_own=False).allowed
