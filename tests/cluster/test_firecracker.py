"""Memory on its way between two Firecracker nodes, which share a host."""

import secrets

import pytest
from e2b import Template

from tests.harness import cluster as clusters
from tests.harness import counter, guests
from tests.harness.servers import eventually
from tests.harness.volumes import Files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

FLAGS = ("--memory", "256MiB", "--disk", "256MiB", "--max-template-size", "256MiB")
PATIENT = ("--node-lease", "10m", "--busy-timeout", "10m", "--drain-timeout", "20m")


@pytest.fixture(scope="module")
def cluster(outside, firecracker_host):
    """Its two nodes take turns to be up, since the lab's one CPU is too little for both."""
    flags, hosts = (*FLAGS, *PATIENT, "--pause-grace", "0"), [firecracker_host]
    with clusters.running(outside, "firecracker", *flags, replicas=1, nodes=hosts) as running:
        running.add("node", host=firecracker_host)
        yield running


def move(cluster, sandbox):
    node = cluster.owner(sandbox)
    node.host.sh(f"kill {node.pid}")
    node.wait_until_ended(1500)
    assert node.pids(sandbox, "") == []
    assert cluster.owner(sandbox) is None
    (other := cluster.other_than(node)).start()
    query = "SELECT 1 FROM sandboxes WHERE id = %s AND state = 'running'"
    eventually(lambda: cluster.postgres.query(query, sandbox.sandbox_id), 900)
    assert cluster.owner(sandbox) is other


def stored_mb(cluster, sandbox):
    sizes = cluster.s3.sizes()
    return max(sizes[key] for key in sizes if sandbox.sandbox_id in key) / 2**20


def test_a_process_carries_on_after_a_move_and_after_a_suspend(cluster, create):
    sandbox = create(cluster)
    counter.start(sandbox)
    sandbox.files.write("kept", "whole")
    assert counter.add(sandbox, 5) == 5
    move(cluster, sandbox)
    assert counter.add(sandbox, 2) == 7
    sandbox.pause()
    assert cluster.owner(sandbox) is None
    print(f"Of 256 MiB of memory and its disk, {stored_mb(cluster, sandbox):.1f} MiB were stored.")
    assert stored_mb(cluster, sandbox) < 20
    sandbox.connect()
    assert counter.add(sandbox, 3) == 10
    sandbox.pause(keep_memory=False)
    sandbox.connect()
    assert guests.run(sandbox, "ls /dev/shm; cat /home/user/kept") == "whole"


def test_a_file_on_a_volume_stays_open_through_a_move(cluster, create):
    sandbox = create(cluster, timeout=3000, **(files := Files(cluster)).mounted)
    copy = "mkfifo lines; exec 3>> /v/log; echo before >&3; cat lines >&3"
    sandbox.commands.run(copy, background=True, timeout=0)
    eventually(lambda: guests.run(sandbox, "cat /v/log") == "before\n", 300)
    move(cluster, sandbox)
    guests.run(sandbox, "echo after > /home/user/lines")
    eventually(lambda: files.read_file("/log") == "before\nafter\n", 300)


def test_a_canary_in_variables_files_and_memory_is_stored_nowhere_in_the_clear(cluster, create):
    sandbox = create(cluster, envs={"KEPT": (canary := secrets.token_hex(16))})
    sandbox.commands.run("echo $KEPT | tee kept /dev/shm/kept")
    sandbox.pause()
    cluster.check_has_no_trace(canary, sandbox)
    found = sandbox.connect().commands.run("echo $KEPT; cat kept /dev/shm/kept").stdout
    assert found.split() == [canary] * 3


def test_a_template_and_a_snapshot_bring_their_memory_to_another_node(cluster, create):
    start = "echo $RANDOM$RANDOM > /dev/shm/started; sleep infinity"
    template = Template().from_template("base").set_start_cmd(start, "test -s /dev/shm/started")
    Template.build(template, "warm", cpu_count=1, memory_mb=256, **cluster.options)
    sandbox = create(cluster, template="warm")
    started = sandbox.files.read("/dev/shm/started")
    counter.start(sandbox)
    assert counter.add(sandbox, 4) == 4
    snapshot = sandbox.create_snapshot()
    move(cluster, sandbox)
    assert counter.add(sandbox, 1) == 5
    assert counter.add(create(cluster, template=snapshot.snapshot_id), 2) == 6
    assert create(cluster, template="warm").files.read("/dev/shm/started") == started


def test_a_drain_that_runs_out_of_time_has_stored_every_file(cluster, create):
    def drain_for_a_second():
        node.stop("KILL")
        node.flags += ["--drain-timeout", "1"]
        node.start()
        for sandbox in sandboxes:
            guests.run(sandbox, "echo -n x >> /home/user/kept")
        node.host.sh(f"kill {node.pid}")
        node.wait_until_ended(600)
        assert [cluster.owner(sandbox) for sandbox in sandboxes] == [node, node]

    sandboxes = [create(cluster), create(cluster)]
    node = cluster.owner(sandboxes[0])
    counter.start(sandboxes[0])
    assert counter.add(sandboxes[0], 1) == 1

    drain_for_a_second()
    node.start()
    assert counter.add(sandboxes[0], 1) == 2

    drain_for_a_second()
    cluster.lose(node)
    cluster.other_than(node).start()
    assert [sandbox.connect().files.read("kept") for sandbox in sandboxes] == ["xx", "xx"]
