"""The chart's NetworkPolicies as the API server stores them, judged by models of the plugins."""

import pytest

from tests.kubernetes.helm import REQUIRED
from tests.kubernetes.policies import amazon_allows, cilium_allows_any_pod, kubernetes_allows

PRIVATE = ("10.70.40.9", "100.64.3.9", "172.20.0.10", "192.168.1.9")
PUBLIC = "203.0.113.9"
METADATA = "169.254.169.254"
POD_IDENTITY = "169.254.170.23"
DNS_CACHE = "169.254.20.10"


def policy(release, role):
    return release.get("networkpolicies", f"space-{role}")["spec"]


def allowed(rules, *destination):
    """What both kinds of plugin say. They must agree."""
    verdict = kubernetes_allows(rules, *destination)
    assert amazon_allows(rules, *destination) == verdict, destination
    return verdict


def test_the_model_of_amazons_agent_lets_an_exception_override_a_rule_by_port():
    internet = {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}}]}
    database = {"ports": [{"port": 5432, "protocol": "TCP"}]}

    assert kubernetes_allows([internet, database], "10.0.0.9", 5432)
    assert amazon_allows([database], "10.0.0.9", 5432)
    assert not amazon_allows([internet, database], "10.0.0.9", 5432)


@pytest.mark.parametrize(
    ("endpoint", "s3_port"),
    [("https://s3.test", 443), ("http://s3.test", 80), ("http://s3:81", 81)],
)
def test_a_node_reaches_what_it_needs_and_no_other_private_port(release, endpoint, s3_port):
    release.helm("install", REQUIRED, {"s3": {"endpoint": endpoint}})
    rules = policy(release, "node")["egress"]
    needed = {53, 5432, s3_port}

    for port in (22, 53, 80, 81, 443, 5432, 7700, 7701, 10250):
        assert allowed(rules, PUBLIC, port)
        assert cilium_allows_any_pod(rules, port) == (port in needed)
        for address in PRIVATE:
            assert allowed(rules, address, port) == (port in needed)
        assert not amazon_allows(rules, METADATA, port)
        assert amazon_allows(rules, DNS_CACHE, port) == (port == 53)
    assert all(allowed(rules, address, 53, "UDP") for address in (*PRIVATE, DNS_CACHE))
    assert allowed(rules, POD_IDENTITY, 80)
    assert not allowed(rules, METADATA, 80)


def test_a_replica_reaches_dns_and_the_database_on_the_port_in_its_url(release):
    release.helm("install", REQUIRED, {"databaseUrl": "postgresql://a:1@database.test:6432/b"})
    rules = policy(release, "api")["egress"]

    for address in (*PRIVATE, PUBLIC):
        assert allowed(rules, address, 53, "UDP")
        assert allowed(rules, address, 6432)
        assert not allowed(rules, address, 443)
    assert not allowed(rules, METADATA, 80)
    assert not allowed(rules, POD_IDENTITY, 80)


def test_storage_can_be_narrowed_without_losing_dns(release):
    release.helm("install", REQUIRED, {"networkPolicy": {"storageCidrs": ["10.70.0.0/16"]}})

    for role in ("api", "node"):
        rules = policy(release, role)["egress"]
        assert [each for each in PRIVATE if allowed(rules, each, 5432)] == ["10.70.40.9"]
        assert all(allowed(rules, each, 53, "UDP") for each in PRIVATE)


def test_extra_rules_mean_the_same_to_amazons_agent(release):
    extra = [
        {"to": [{"ipBlock": {"cidr": "10.70.0.0/16"}}], "ports": [{"port": 8080}]},
        {"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}], "ports": [{"port": 5000}]},
        {"ports": [{"port": 3128}]},
    ]
    release.helm("install", REQUIRED, {"networkPolicy": {"extraNodeEgress": extra}})
    rules = policy(release, "node")["egress"]

    assert [each for each in PRIVATE if allowed(rules, each, 8080)] == ["10.70.40.9"]
    assert all(allowed(rules, each, port) for each in PRIVATE for port in (3128, 5000, 5432))
    assert not any(allowed(rules, each, 22) for each in PRIVATE)


@pytest.mark.parametrize(
    ("values", "admitted"),
    [
        (
            {},
            [
                {
                    "namespaceSelector": {},
                    "podSelector": {"matchLabels": {"app.kubernetes.io/name": "prometheus"}},
                }
            ],
        ),
        ({"scrapers": [{"podSelector": {}}]}, [{"podSelector": {}}]),
        ({"scrapers": []}, None),
    ],
    ids=["default", "given", "none"],
)
def test_only_scrapers_reach_the_status_port(release, values, admitted):
    release.helm("install", REQUIRED, {"networkPolicy": values})

    for role in ("api", "node"):
        rules = policy(release, role)["ingress"]
        peers = [rule.get("from") for rule in rules if rule["ports"][0]["port"] == 7702]
        assert peers == ([admitted] if admitted else [])
