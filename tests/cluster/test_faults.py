"""Each part of a cluster fails under load, with a short lease and the default timeouts.

Throughout each test, clients get only the errors that say to try again, the kernel never shows a
sandbox running on two nodes, and a sandbox that was suspended before the fault resumes after it.
"""

import contextlib
import time
from pathlib import Path

import pytest
from e2b import Sandbox, SandboxNotFoundException

from core.storage.data_dir import DataDir
from tests.harness import census, counter
from tests.harness import cluster as clusters
from tests.harness.servers import eventually
from tests.harness.traffic import Traffic

pytestmark = pytest.mark.timeout(1200)

OUTAGE, LEASE = 30, 60


@pytest.fixture(scope="module")
def running(outside, internet):
    flags = (*clusters.SMALL_NODES, "--node-lease", str(LEASE))
    with clusters.running(outside, "container", *flags) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    running.restore()
    suspended = [with_a_file(running, node) for node in running.nodes]
    for sandbox in suspended:
        sandbox.pause(keep_memory=False)
    try:
        with census.taken(running.nodes):
            yield running
        assert all(has_its_file(sandbox.connect()) for sandbox in suspended)
    finally:
        running.restore()
        running.kill_sandboxes()
    eventually(lambda: running.postgres.query("SELECT id FROM sandboxes") == [], 120)
    eventually(lambda: not any(node.pids(each) for node in running.nodes for each in suspended))


def with_a_file(cluster, node):
    sandbox = cluster.create_on(node)
    sandbox.files.write("kept", sandbox.sandbox_id)
    return sandbox


def has_its_file(sandbox):
    return sandbox.files.read("kept") == sandbox.sandbox_id


def counting(cluster, node):
    counter.start(sandbox := cluster.create_on(node))
    assert counter.add(sandbox, 1) == 1
    return sandbox


def once_stored(cluster, node):
    """Running on that node, with a file that is in the bucket and another that is not."""
    sandbox = with_a_file(cluster, node)
    sandbox.pause(keep_memory=False)
    with contextlib.ExitStack() as ballast:
        while cluster.owner(sandbox.connect(timeout=3000)) is not node:
            sandbox.pause(keep_memory=False)
            ballast.enter_context(cluster.create_on(cluster.other_than(node)))
    sandbox.files.write("later", "than its last save")
    return sandbox


@pytest.mark.slow
def test_a_replica_is_killed(cluster):
    sandboxes = [counting(cluster, node) for node in cluster.nodes]
    with Traffic(cluster, "hang-up").flowing() as traffic:
        for replica in cluster.replicas:
            replica.stop("KILL")
            traffic.flows()
            replica.start()
    assert traffic.counts["hang-up"]
    assert [counter.add(each, 1) for each in sandboxes] == [2, 2]


@pytest.mark.slow
def test_every_node_and_replica_is_replaced_in_turn(cluster):
    sandboxes = [with_a_file(cluster, node) for node in cluster.nodes for _ in range(3)]
    with Traffic(cluster).flowing() as traffic:
        for node in cluster.nodes:
            node.stop()
            assert node.name not in cluster.members()
            assert all(map(has_its_file, sandboxes))
            assert {cluster.owner(each) for each in sandboxes} == {cluster.other_than(node)}
            traffic.flows()
            node.start()
    # A connection that is idle as its replica closes it may already have a request on the way.
    with Traffic(cluster, "hang-up").flowing():
        for replica in cluster.replicas:
            replica.stop()
            replica.start()
    assert all(map(has_its_file, sandboxes))


@pytest.mark.slow
def test_sandboxes_wait_in_the_bucket_while_there_is_no_node(cluster):
    sandboxes = [with_a_file(cluster, node) for node in cluster.nodes]
    for node in cluster.nodes:
        node.stop()
    assert cluster.members() == {}
    eventually(lambda: cluster.api.get("/health").status_code == 503)
    cluster.nodes[0].start()
    eventually(lambda: all(map(cluster.owner, sandboxes)), 120)  # With no request for them.
    assert all(map(has_its_file, sandboxes))


@pytest.mark.slow
def test_a_nodes_server_is_killed_and_restarted(cluster):
    sandbox = counting(cluster, node := cluster.nodes[0])
    with Traffic(cluster).flowing() as traffic:
        for _ in range(3):
            node.stop("KILL")
            node.start()
            traffic.flows()
    assert counter.add(sandbox, 1) == 2


def test_a_nodes_machine_reboots(cluster):
    sandbox = with_a_file(cluster, node := cluster.nodes[0])
    with Traffic(cluster, "loss").flowing():
        node.cut_power()
        DataDir(Path(node.data_dir)).fence_cgroup.destroy()
        node.start()
    assert sandbox.get_info().state == "paused"
    assert has_its_file(sandbox.connect())


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_a_node_is_lost_and_comes_back(cluster, fault):
    node, other = cluster.nodes
    stored, never_stored = once_stored(cluster, node), cluster.create_on(node)
    untouched = once_stored(cluster, node)
    bystander, ids = counting(cluster, other), {stored.sandbox_id, never_stored.sandbox_id}
    with Traffic(cluster, "loss").flowing() as traffic, cluster.envd(stored) as envd:
        assert census.running_on(node) >= ids
        node.stop("KILL") if fault == "killed" else node.host.cut_off()
        assert envd.get("/health", timeout=3 * LEASE).status_code == 503
        eventually(lambda: cluster.owner(stored) is None, 3 * LEASE)
        assert node.pids(stored)
        assert census.running_on(node) == set()

        assert stored.get_info().state == "paused"
        assert "Its node was lost" in cluster.sandbox_log(stored)
        assert has_its_file(stored.connect())
        assert not stored.files.exists("later")
        with pytest.raises(SandboxNotFoundException):
            never_stored.connect()
        assert not never_stored.is_running()
        assert "lost with its node" in cluster.sandbox_log(never_stored)
        traffic.flows()

        cluster.restore()
        store = Path(node.data_dir, "store/sandboxes")
        eventually(lambda: not any((store / each).exists() for each in ids), 120)
    assert node.pids(stored) == node.pids(never_stored) == []
    assert cluster.owner(stored) is other
    eventually(lambda: "Its node is back" in cluster.sandbox_log(untouched))
    assert untouched.connect().files.read("later") == "than its last save"
    assert counter.add(bystander, 1) == 2
    assert has_its_file(with_a_file(cluster, node))


@pytest.mark.slow
def test_a_node_that_is_cut_off_for_less_than_its_lease_loses_nothing(cluster):
    sandbox = counting(cluster, node := cluster.nodes[0])
    with Traffic(cluster).flowing():
        node.host.cut_off()
        time.sleep(OUTAGE)
        node.host.reconnect()
    assert counter.add(sandbox, 1) == 2


@pytest.mark.slow
def test_postgres_stops(cluster):
    sandboxes = [counting(cluster, node) for node in cluster.nodes]
    for replica in cluster.replicas:  # Each now knows where they are.
        for each in sandboxes:
            assert Sandbox.connect(each.sandbox_id, **cluster.through(replica)).is_running()
    with Traffic(cluster).flowing() as traffic:
        cluster.postgres.stop()
        time.sleep(OUTAGE)
        assert [counter.add(each, 1) for each in sandboxes] == [2, 2]
        cluster.postgres.start()
    assert traffic.counts["503"]
    assert [counter.add(each, 1) for each in sandboxes] == [3, 3]


@pytest.mark.slow
def test_postgres_is_cut_off_for_longer_than_the_lease(cluster):
    sandboxes = [counting(cluster, node) for node in cluster.nodes]
    with Traffic(cluster).flowing() as traffic:
        cluster.postgres.host.cut_off()
        try:
            eventually(lambda: not any(map(census.running_on, cluster.nodes)), 2 * LEASE)
            time.sleep(10)  # Past when a replica that could still see the nodes would give up.
        finally:
            cluster.postgres.host.reconnect()
    assert traffic.counts["503"]
    assert [counter.add(each, 1) for each in sandboxes] == [2, 2]


@pytest.mark.slow
def test_s3_stops(cluster):
    sandbox, suspended = counting(cluster, cluster.nodes[0]), with_a_file(cluster, cluster.nodes[1])
    suspended.pause(keep_memory=False)
    with Traffic(cluster).flowing() as traffic:
        cluster.s3.stop()
        for each, verb in ((sandbox, "pause"), (sandbox, "snapshots"), (suspended, "connect")):
            route = f"/sandboxes/{each.sandbox_id}/{verb}"
            reply = cluster.api.post(route, json={"memory": False, "timeout": 900})
            assert reply.status_code == 503
        time.sleep(OUTAGE)
        assert counter.add(sandbox, 1) == 2
        assert has_its_file(with_a_file(cluster, cluster.nodes[1]))
        cluster.s3.start()
    assert traffic.counts["503"]
    assert has_its_file(suspended.connect())


@pytest.mark.slow
def test_a_pause_at_a_deadline_reaches_the_bucket_once_s3_is_back(cluster):
    sandbox = cluster.create_on(node := cluster.nodes[0], lifecycle={"on_timeout": "pause"})
    sandbox.files.write("kept", sandbox.sandbox_id)
    with cluster.s3.refusing_connections():
        sandbox.set_timeout(1)
        eventually(lambda: sandbox.get_info().state == "paused", 120)
        assert cluster.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause").status_code == 503
    query = "SELECT 1 FROM sandboxes WHERE id = %s AND stored IS NOT NULL"
    eventually(lambda: cluster.postgres.query(query, sandbox.sandbox_id), 120)
    cluster.lose(node)
    assert has_its_file(sandbox.connect())


@pytest.mark.slow
def test_a_machine_reboots_while_s3_is_down_and_serves_its_cache(cluster):
    sandbox = with_a_file(cluster, node := cluster.nodes[0])
    snapshot = sandbox.create_snapshot().snapshot_id
    sandbox.commands.run("echo -n than the snapshot > later; sync later")
    with cluster.s3.refusing_connections():
        node.cut_power()
        node.start()
        # They fill the one node that has the snapshot, until the other is asked first.
        copies = [cluster.create(template=snapshot) for _ in range(8)]
        assert {cluster.owner(each) for each in copies} == {node}
        assert all(each.files.read("kept") == sandbox.sandbox_id for each in copies)
        assert cluster.api.post(f"/sandboxes/{sandbox.sandbox_id}/fork").status_code == 503
    assert sandbox.connect().files.read("later") == "than the snapshot"


@pytest.mark.slow
def test_a_drain_waits_for_s3(cluster):
    sandbox = with_a_file(cluster, node := cluster.nodes[0])
    cluster.s3.stop()
    failures = node.log().count("S3 fails")
    node.host.sh(f"kill {node.pid}")
    eventually(lambda: node.log().count("S3 fails") > failures, 120)
    assert has_its_file(sandbox)
    # If it counted as full, an autoscaler would add a node for each one that it removes.
    report = "SELECT phase, load < 1 FROM nodes WHERE name = %s AND vacancies = 0"
    assert eventually(lambda: cluster.postgres.query(report, node.name)) == [("draining", True)]
    cluster.s3.start()
    node.wait_until_ended()
    assert has_its_file(sandbox)
    assert cluster.owner(sandbox) is cluster.other_than(node)
