"""Any node sends any delivery, so none is lost with the node that had claimed it."""

import pytest

from tests.harness import cluster as clusters
from tests.harness.receiver import Receiver, check_lives_through_faults


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_event_of_200_lives_arrives_through_a_crash_and_an_outage(outside, internet):
    with clusters.running(outside, "container") as cluster, Receiver(internet) as receiver:

        def crash():
            for process in (*cluster.nodes, cluster.replicas[0]):
                process.stop("KILL")
            cluster.restore()

        check_lives_through_faults(cluster, receiver, 200, crash)
