"""How the chart's pods are ranked, stopped and upgraded. No pod runs here."""

from tests.kubernetes.helm import REQUIRED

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
