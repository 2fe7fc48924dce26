"""Pods that start from something else than a good, new install: a fault, or the first release."""

import pytest
from e2b import Template

from core.host import programs
from tests.deployment import image
from tests.harness import releases
from tests.harness.native import Box, ok
from tests.harness.servers import eventually
from tests.kubernetes import cluster as clusters
from tests.kubernetes import helm
from tests.kubernetes.cluster import is_ready
from tests.kubernetes.control_plane import PATIENCE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

RELEASE = releases.RELEASES[0]
NO_PIDS = {
    "extraVolumes": [{"name": "nothing", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "nothing", "mountPath": "/sys/fs/cgroup/pids"}],
}


@pytest.fixture(scope="module")
def cluster(outside, internet, plane, engine, released_bases):
    released = image.build_released(engine, RELEASE)
    with (
        engine.saved(image.IMAGE, released) as archive,
        clusters.running(outside, internet, plane, archive) as cluster,
    ):
        yield cluster


def fill_cache(directory, base):
    """The first release would build these from Debian's archive, which is out of reach."""
    for entry in (*image.cache_entries(), base.path):
        (directory / entry.parent.name).mkdir(parents=True, exist_ok=True)
        programs.run("cp", "--archive", entry, directory / entry.parent.name)


def test_an_upgrade_from_the_first_release_keeps_what_was_stored(cluster, tmp_path, monkeypatch):
    archive = releases.archive(RELEASE, "examples/eks/chart")
    programs.run("tar", "-xzC", tmp_path, stdin=archive)
    monkeypatch.setattr(helm, "CHART", tmp_path / "examples/eks/chart")
    for machine in cluster.machines:
        fill_cache(machine.disk / "space/cache", releases.base_of(RELEASE))
    cluster.helm("install", {"image": {"tag": RELEASE}})
    Template.build(
        Template().from_template("base").run_cmd("echo built > note"), "t", **cluster.options
    )
    running, suspended = cluster.create(timeout=3000), cluster.create(timeout=3000)
    running.files.write("note", "snapshot")
    snapshot = running.create_snapshot().snapshot_id
    running.files.write("note", "running")
    suspended.files.write("note", "suspended")
    ok(Box(cluster.api, suspended.sandbox_id)("POST /suspend"))
    key = cluster.env["E2B_API_KEY"]

    monkeypatch.undo()
    cluster.helm("upgrade")

    assert cluster.env["E2B_API_KEY"] == key
    sandboxes = [cluster.connect(each.sandbox_id) for each in (running, suspended)]
    sandboxes += [cluster.create(template=name) for name in (snapshot, "t")]
    notes = [sandbox.files.read("note").strip() for sandbox in sandboxes]
    assert notes == ["running", "suspended", "snapshot", "built"]
    for sandbox in sandboxes:
        sandbox.kill()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"node": {"runtime": "firecracker"}}, "Needs hardware virtualisation"),
        ({"node": NO_PIDS}, "Needs cgroups"),
        ({"s3": {"secretAccessKey": "wrong"}}, "Cannot use --bucket"),
    ],
)
def test_a_node_that_cannot_work_says_why_and_is_never_ready(cluster, values, cause):
    def first_end():
        for pod in cluster.release.pods("node"):
            assert not is_ready(pod)
            for status in pod["status"].get("containerStatuses", ()):
                if ended := status["lastState"].get("terminated"):
                    return pod["metadata"]["name"], ended["message"]
        return None

    cluster.release.helm("uninstall", flags=["--ignore-not-found"])
    cluster.kubectl("delete", "pods", "--all", "--timeout=5m")
    one_node = {"node": {"replicas": 1}, "api": {"replicas": 1}}
    cluster.release.helm("install", *cluster.values, one_node, values)

    name, message = eventually(first_end, PATIENCE)
    print(message)
    assert cause in message
    eventually(lambda: cause in cluster.kubectl("logs", name), PATIENCE)  # It may have restarted.
    assert "Traceback" not in message
