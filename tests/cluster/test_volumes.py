"""Volumes on two container nodes."""

import os

import pytest

from tests.harness import cluster as clusters
from tests.harness import guests
from tests.harness.native import ok
from tests.harness.servers import eventually
from tests.harness.volumes import Files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def running(outside, internet):
    flags = (*clusters.SMALL_NODES, "--busy-timeout", "15")
    with clusters.running(outside, "container", *flags, replicas=1) as cluster:
        yield cluster


def column(cluster, files, name):
    return cluster.postgres.query(f"SELECT {name} FROM volumes WHERE id = %s", files.id)[0][0]


def home(cluster, files):
    query = "SELECT name FROM nodes WHERE id = %s"
    ((name,),) = cluster.postgres.query(query, column(cluster, files, "home_id"))
    return next(node for node in cluster.nodes if node.name == name)


def test_sandboxes_that_share_a_volume_run_together_and_move_together(cluster):
    files = Files(cluster)
    sandboxes = [cluster.create(**files.mounted) for _ in range(4)]
    (node,) = set(map(cluster.owner, sandboxes))
    for sandbox in sandboxes:
        guests.run(sandbox, "echo -n x >> /v/log")
    node.stop()
    for sandbox in sandboxes:
        guests.run(sandbox, "echo -n y >> /v/log")
    assert set(map(cluster.owner, sandboxes)) == {cluster.other_than(node)}
    assert files.read_file("/log") == "xxxxyyyy"


def test_a_lost_node_takes_nothing_that_was_acknowledged_paused_or_flushed_by_time(cluster):
    def lose_and_read(path):
        cluster.lose(home(cluster, files))
        text = files.read_file(path)
        cluster.restore()
        return text

    (files := Files(cluster)).write_file("/api", "acknowledged")
    assert lose_and_read("/api") == "acknowledged"

    guests.run(sandbox := cluster.create(**files.mounted), "echo -n paused > /v/pause")
    sandbox.pause()
    assert lose_and_read("/pause") == "paused"

    assert guests.run(sandbox.connect(), "cat /v/api; echo -n in time > /v/late") == "acknowledged"
    for _ in range(2):  # The first flush may have begun before the write.
        before = column(cluster, files, "revision")
        guests.run(sandbox, "touch /v/more")
        eventually(lambda before=before: column(cluster, files, "revision") != before, 60)
    assert lose_and_read("/late") == "in time"


def test_two_volumes_come_together_once_one_of_them_is_free(cluster):
    first = cluster.create(**(one := Files(cluster)).mounted)
    candidates = (Files(cluster) for _ in range(30))
    other = next(each for each in candidates if home(cluster, each) is not cluster.owner(first))
    second = cluster.create(**other.mounted)
    if one.id < other.id:  # Each try takes the lesser first, which must not keep that one in use.
        one, other, second = other, one, first
    guests.run(second, "echo -n other > /v/file")
    both = {"/one": one.name, "/other": other.name}
    with pytest.raises(Exception, match="in use on another node"):
        cluster.create(volume_mounts=both)
    second.kill()
    assert cluster.create(volume_mounts=both).files.read("/other/file") == "other"


def test_every_node_can_use_a_snapshot_at_once(cluster):
    (files := Files(cluster)).write_file("/file", "data")
    snapshot = files.copy("snapshots")
    sandboxes = [cluster.create(**snapshot.mounted) for _ in range(25)]  # A node takes 20.
    assert set(map(cluster.owner, sandboxes)) == set(cluster.nodes)
    assert {sandbox.files.read("/v/file") for sandbox in sandboxes} == {"data"}


def test_a_write_is_not_acknowledged_while_the_bucket_is_down(cluster):
    sandbox = cluster.create(**(files := Files(cluster)).mounted)
    cluster.s3.stop()
    with pytest.raises(Exception, match=r"^503"):
        files.write_file("/file", "text")
    assert guests.run(sandbox, "echo -n on > /v/own; cat /v/own") == "on"
    cluster.s3.start()
    files.write_file("/file", "again", force=True)


def test_changes_are_sent_alone_and_old_objects_go_with_their_last_clone(cluster):
    def stored(files):
        return {key: size for key, size in cluster.s3.sizes().items() if files.id in key}

    (files := Files(cluster)).write_file("/large", large := os.urandom(20 * 2**20))
    snapshot = files.copy("snapshots")
    for number in range(40):
        files.write_file(f"/{number}", "small")
    assert stored(snapshot) == {}
    # One is the large write, and one is the whole image that has replaced a long chain.
    eventually(lambda: sum(size > 2**20 for size in stored(files).values()) == 2)

    home(cluster, files).stop()
    assert len(files.list("/")) == 41
    ok(cluster.api.delete(f"/v1/volumes/{files.name}"))
    cluster.postgres.query("UPDATE objects SET held_until = 0")
    eventually(lambda: len(stored(files)) <= 2, 150)
    assert snapshot.read_file("/large", "bytes") == large
