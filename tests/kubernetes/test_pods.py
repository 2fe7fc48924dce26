"""The project's image in the chart's pods, under two real kubelets, with no internet."""

import contextlib
import datetime
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from e2b import SandboxException

from tests.deployment import image
from tests.harness import counter
from tests.harness.servers import eventually
from tests.harness.suite import ESSENTIAL, MEMORY, ON_BASE, run_suite
from tests.kubernetes import cluster as clusters
from tests.kubernetes.cluster import DOMAIN, LEASE
from tests.kubernetes.control_plane import PATIENCE

pytestmark = pytest.mark.timeout(1800)

AUTOSCALED = {"autoscaling": {"enabled": True}}


@pytest.fixture(scope="module")
def cluster(outside, internet, plane, engine):
    with (
        engine.saved(image.IMAGE) as archive,
        clusters.running(outside, internet, plane, archive) as cluster,
    ):
        cluster.helm("install")
        for machine in cluster.machines:
            print(f"{machine.name} was ready {seconds_to_start(cluster.node_pod(machine))} s in.")
        yield cluster
        assert "Traceback" not in cluster.logs()


def seconds_to_start(pod):
    started = pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    (ready,) = (each for each in pod["status"]["conditions"] if each["type"] == "Ready")
    then, now = map(datetime.datetime.fromisoformat, (started, ready["lastTransitionTime"]))
    return (now - then).seconds


def one_on_each_machine(cluster, create):
    found = {}
    for _ in range(20):
        sandbox = create(cluster, timeout=3000)
        found.setdefault(cluster.machine_of(sandbox), sandbox)
        if len(found) == len(cluster.machines):
            return [found[machine] for machine in cluster.machines]
    raise AssertionError("One machine got every sandbox.")


@contextlib.contextmanager
def kept_busy(sandboxes):
    """Writes files all the while. At the end, each one that was acknowledged must be there."""
    stopping = threading.Event()

    def write(sandbox):
        acknowledged, failures = set(), 0
        while not stopping.wait(0.1):
            try:
                if (number := len(acknowledged) + failures) % 2:
                    sandbox.files.write(f"work/{number}", f"{number}\n")
                else:
                    sandbox.commands.run(f"mkdir -p work && echo {number} > work/{number}")
                acknowledged.add(f"work/{number}:{number}")
            except (SandboxException, httpx.TransportError):
                failures += 1
        return acknowledged, failures

    with ThreadPoolExecutor(len(sandboxes)) as threads:
        results = threads.map(write, sandboxes)
        try:
            yield
        finally:
            stopping.set()
    for sandbox, (acknowledged, failures) in zip(sandboxes, results, strict=True):
        print(f"{len(acknowledged)} files were acknowledged, and {failures} calls failed.")
        assert len(acknowledged) > 10
        assert acknowledged - set(sandbox.commands.run("grep -r . work").stdout.split()) == set()


def test_the_pods_serve_a_sandbox(cluster, create):
    sandbox = create(cluster)
    sandbox.files.write("hello.py", "print(6 * 7)")

    assert sandbox.commands.run("python hello.py").stdout == "42\n"
    assert sandbox.get_host(80) == f"80-{sandbox.sandbox_id}.{DOMAIN}:7700"
    assert sorted(cluster.nodes()) == [machine.name for machine in cluster.machines]


def test_a_sandbox_keeps_its_processes_when_the_servers_container_is_killed(cluster, create):
    def container():
        return cluster.node_pod(machine)["status"]["containerStatuses"][0]

    counter.start(sandbox := create(cluster))
    assert counter.add(sandbox, 1) == 1
    machine = cluster.machine_of(sandbox)
    killed = container()["containerID"].removeprefix("containerd://")

    machine.sh(f"ctr --namespace k8s.io tasks kill --all --signal KILL {killed}")
    eventually(lambda: container()["restartCount"] == 1 and container()["ready"], PATIENCE)

    assert counter.add(sandbox, 1) == 2
    assert cluster.machine_of(sandbox) is machine


@pytest.mark.slow
def test_helm_test_passes(cluster):
    log = cluster.release.helm("test", flags=["--logs", "--timeout=10m"])

    counts = re.findall(r"(\d+) of \d+ passed, 0 failed, (\d+) not run", log)
    passed, not_run = (sum(map(int, column)) for column in zip(*counts, strict=True))
    assert (passed, not_run) == (len(ESSENTIAL - MEMORY), len(MEMORY))


@pytest.mark.slow
def test_the_conformance_suite_passes_through_the_service(cluster):
    run = run_suite(cluster)

    assert (run.passed, run.not_run) == (ON_BASE - MEMORY, MEMORY)


@pytest.mark.slow
def test_the_autoscaler_is_pointed_at_the_load(cluster, create):
    cluster.helm("upgrade", AUTOSCALED)
    (trigger,) = cluster.release.get("scaledobjects", "space-node")["spec"]["triggers"]
    url = urlsplit(trigger["metadata"]["url"])
    address = cluster.address_of(url.hostname.removesuffix(f".{cluster.release.namespace}.svc"))

    def load():
        report = httpx.get(f"http://{address}:{url.port}{url.path}").raise_for_status().json()
        return report[trigger["metadata"]["valueLocation"]]

    create(cluster)
    assert 0 < eventually(load, PATIENCE) <= len(cluster.machines)


@pytest.mark.slow
def test_kubectl_drain_loses_no_acknowledged_file(cluster, create):
    drained, other = cluster.machines
    with kept_busy(sandboxes := one_on_each_machine(cluster, create)):
        cluster.kubectl("drain", drained.name, "--force", "--delete-emptydir-data", "--timeout=5m")
        assert [cluster.machine_of(each) for each in sandboxes] == [other, other]
        cluster.kubectl("uncordon", drained.name)
        cluster.wait_until_settled()


@pytest.mark.slow
def test_a_rolling_upgrade_loses_no_acknowledged_file(cluster, create):
    def pods():
        roles = ("api", "node")
        return {pod["metadata"]["name"] for role in roles for pod in cluster.release.pods(role)}

    old = pods()
    with kept_busy(one_on_each_machine(cluster, create)):
        cluster.helm("upgrade", {"settings": {"max_sandboxes": 99}})

    assert not old & pods()
    replicas_on = sorted(pod["spec"]["nodeName"] for pod in cluster.release.pods("api"))
    assert replicas_on == [machine.name for machine in cluster.machines]


@pytest.mark.slow
def test_a_deleted_machine_loses_no_paused_sandbox(cluster, create):
    """It is the last test, because the machine does not come back."""
    (sandbox, _), pods = one_on_each_machine(cluster, create), cluster.release.pods
    sandbox.files.write("note", "still here")
    sandbox.pause()

    (lost := cluster.machines.pop(0)).destroy()
    cluster.kubectl("delete", "node", lost.name)  # As a cloud's controller does.
    eventually(lambda: all(p["spec"].get("nodeName") != lost.name for p in pods()), 300)
    eventually(lambda: cluster.nodes().get(lost.name, {}).get("phase") != "ready", 2 * LEASE)

    assert cluster.connect(sandbox.sandbox_id).files.read("note") == "still here"
