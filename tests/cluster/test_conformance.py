"""The black-box suite, through a load balancer, two API replicas and two nodes."""

import pytest

from tests.harness import cluster as clusters
from tests.harness import interpreter
from tests.harness.suite import CASES, INTERPRETER, MEMORY, run_suite


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all_of_it(outside, internet):
    with clusters.running(outside, "container") as cluster:
        run = run_suite(cluster)
        assert run.not_run == MEMORY | INTERPRETER
        assert run.passed == CASES - run.not_run
        assert all(node.log().count("Killed.") > 10 for node in cluster.nodes)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_code_interpreter(outside, internet, interpreter_root):
    with interpreter.on_a_cluster(outside, interpreter_root) as cluster:
        run = run_suite(cluster, "-k", "test_code_interpreter.py")
        assert (run.passed, run.not_run) == (INTERPRETER, set())
