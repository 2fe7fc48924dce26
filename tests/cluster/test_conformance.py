"""The black-box suite, through a load balancer, two API replicas and two nodes."""

import pytest

from tests.harness import cluster as clusters
from tests.harness import public_templates
from tests.harness.suite import MEMORY, ON_BASE, assert_passes, run_suite


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all_of_it(outside, internet):
    with clusters.running(outside, "container") as cluster:
        run = run_suite(cluster)
        assert (run.passed, run.not_run) == (ON_BASE - MEMORY, MEMORY)
        assert all(node.log().count("Killed.") > 10 for node in cluster.nodes)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_code_interpreter_is_built_at_its_first_use(outside, internet):
    public_templates.fill_the_cache(outside, public_templates.INTERPRETER)
    with clusters.running(outside, "container") as cluster:
        assert_passes(cluster, "test_code_interpreter.py")
