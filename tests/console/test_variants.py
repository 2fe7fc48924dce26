"""The same scenarios through TLS, against a cluster, in Firefox and against Firecracker."""

import pytest

from tests.console.browsers import NAMES
from tests.harness import cluster as clusters

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

every_scenario = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def cluster(outside, internet):
    with clusters.running(outside, "container", "--drain-timeout", "2s") as running:
        yield running


@every_scenario
def test_through_tls(browsers, container, name):
    browsers.check(container, name, tls=True)


@every_scenario
def test_in_firefox(browsers, container, name):
    browsers.check(container, name, "FIREFOX")


@every_scenario
def test_against_a_cluster(browsers, cluster, name):
    browsers.check(cluster, name)


@pytest.mark.parametrize("name", ["first_visit", "files", "restarts"])
def test_against_firecracker(browsers, firecracker, name):
    browsers.check(firecracker, name)
