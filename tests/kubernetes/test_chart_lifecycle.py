"""How the chart's pods are ranked, stopped and upgraded. No pod runs here."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from core.host import programs
from tests.harness.releases import RELEASES, archive
from tests.kubernetes.helm import CHART, EVERYTHING, EXAMPLES, REQUIRED
from tests.kubernetes.test_chart import NO_HOOKS, either_helm

CRITICAL_PRIORITY = 2_000_000_000
SECONDS_AT_SHUTDOWN = 150 - 30  # nodeadm/internal/kubelet/config.go in awslabs/amazon-eks-ami.
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def admitted(release, role):
    """The role's pod, as the API server would store it."""
    template = release.pod_template(role)
    template["metadata"]["name"] = role
    return release.plane.post(release.path("pods").rstrip("/"), template)["spec"]


def classes_of(release):
    names = (each["metadata"]["name"] for each in release.plane.get(CLASSES)["items"])
    return [name for name in names if release.namespace in name]


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    """The chart of a release, and the values that turned on all of its features."""
    paths = [path.relative_to(EXAMPLES.parent) for path in (CHART, EVERYTHING)]
    programs.run("tar", "-xzC", tmp_path, stdin=archive(request.param, *paths))
    return SimpleNamespace(chart=tmp_path / paths[0], everything=tmp_path / paths[1])


def install_from(chart, release, values):
    file = values if isinstance(values, Path) else chart.with_name("values.json")
    if file is not values:
        file.write_text(json.dumps(values))
    release.helm("install", flags=[chart, "--values", file])


def test_nodes_outrank_other_pods_but_are_not_critical_and_preempt_nothing(release):
    release.helm("install", REQUIRED)
    node = admitted(release, "node")

    assert admitted(release, "api")["priority"] < node["priority"] < CRITICAL_PRIORITY
    assert node["preemptionPolicy"] == "Never"
    assert classes_of(release) == [node["priorityClassName"]]
    release.helm("uninstall")
    assert classes_of(release) == []


def test_a_priority_class_of_the_users_wins(release):
    release.helm("install", REQUIRED, {"node": {"priorityClassName": "mine"}})

    assert release.pod_template("node")["spec"]["priorityClassName"] == "mine"
    assert classes_of(release) == []


def test_a_drain_ends_well_before_a_machine_that_shuts_down(release):
    release.helm("install", REQUIRED)
    node = release.pod_template("node")["spec"]
    (drain,) = (each for each in node["containers"][0]["args"] if "--drain-timeout=" in each)
    seconds = min(SECONDS_AT_SHUTDOWN, node["terminationGracePeriodSeconds"])

    assert int(drain.partition("=")[2]) + 20 <= seconds


@either_helm
@pytest.mark.parametrize("has_everything", [False, True], ids=["default", "all"])
def test_a_released_chart_upgrades_in_place(release, released, has_everything):
    def kept():
        secrets = release.plane.get(release.path("secrets") + "?fieldSelector=type=Opaque")["items"]
        node = release.get("deployments", "space-node")
        volumes = {each["name"]: each for each in node["spec"]["template"]["spec"]["volumes"]}
        return [each["data"] for each in secrets], node["metadata"]["uid"], volumes["data"]

    install_from(released.chart, release, released.everything if has_everything else REQUIRED)
    before = kept()
    release.helm("upgrade", {}, flags=[*NO_HOOKS, "--reset-then-reuse-values"])

    assert kept() == before
    assert admitted(release, "node")["priority"] > 0
    assert "/var/cache/space" not in release.helm("get manifest")


@either_helm
def test_a_cache_path_from_a_released_chart_is_refused_until_it_is_cleared(release, released):
    install_from(released.chart, release, REQUIRED | {"node": {"hostPaths": {"cache": "/cache"}}})
    flags = [*NO_HOOKS, "--reset-then-reuse-values"]

    assert "hostPaths/cache" in release.refusal("upgrade", {}, flags=flags)
    release.helm("upgrade", {}, flags=[*flags, "--set", "node.hostPaths.cache=null"])
