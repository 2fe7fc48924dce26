"""What Helm, the API server and the scheduler make of the chart. No pod runs here."""

import json

import pytest

from core.model.settings import FIELDS, MIN_CLUSTER_KEY, Settings
from space import port, settings
from tests.harness.servers import eventually
from tests.kubernetes.control_plane import PATIENCE
from tests.kubernetes.helm import CHART, EVERYTHING, EXAMPLES, KIND, REQUIRED

NO_HOOKS = ["--no-hooks"]  # Nothing here would run the migration.
AUTOSCALING = {"autoscaling": {"enabled": True}}
SCHEMA = json.loads((CHART / "values.schema.json").read_text())["properties"]

# Helm 4 has the server work out a change, and Helm 3 does it itself.
either_helm = pytest.mark.parametrize("helm_version", [4, pytest.param(3, marks=pytest.mark.slow)])


def apply_strictly(release, manifests):
    return release.plane.try_kubectl(
        *("apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename", "-"),
        *("--validate=strict", "--warnings-as-errors", "--namespace", release.namespace),
        stdin=manifests,
    )


def variables(release, role):
    (container,) = release.pod_template(role)["spec"]["containers"]
    return {each["name"]: each.get("value") for each in container["env"]}


@either_helm
@pytest.mark.parametrize("values", [REQUIRED, KIND, EVERYTHING], ids=["default", "kind", "all"])
def test_it_installs_and_passes_strict_validation(release, values):
    release.helm("install", values)
    checked = apply_strictly(release, release.helm("get manifest") + release.helm("get hooks"))

    assert checked.returncode == 0, checked.stderr
    for name in ("apps/space-api", "apps/space-node", "batch/space-migration", "pod/space-test"):
        assert name in checked.stdout


def test_that_validation_catches_a_misspelt_field(release):
    release.helm("install", REQUIRED)
    manifests = release.helm("get manifest").replace("hostPID", "hostPid")

    assert "hostPid" in apply_strictly(release, manifests).stderr


def test_kinds_storage_passes_strict_validation(release):
    checked = apply_strictly(release, (EXAMPLES / "kind/storage.yaml").read_text())

    assert checked.returncode == 0, checked.stderr
    assert checked.stdout.count("statefulset") == 2


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {"repository": ""}}, "image/repository"),
        ({"image": {"repository": "space:1.0"}}, "image/repository"),
        ({"publicUrl": "sandboxes.test"}, "publicUrl"),
        ({"publicUrl": "https://sandboxes.test/api"}, "publicUrl"),
        ({"databaseUrl": ""}, "databaseUrl"),
        ({"databaseUrl": "mysql://database.test/space"}, "databaseUrl"),
        ({"existingSecret": "mine"}, "databaseUrl"),
        ({"clusterKey": "k" * (MIN_CLUSTER_KEY - 1)}, "clusterKey"),
        ({"s3": {"bucket": "sandboxes"}}, "s3/bucket"),
        ({"s3": {"accessKeyId": "half"}}, "s3/secretAccessKey"),
        ({"settings": {"max_memroy": "1GiB"}}, "max_memroy"),
        ({"settings": {"data_dir": "/elsewhere"}}, "data_dir"),
        ({"nodes": {"replicas": 3}}, "nodes"),
        ({"node": {"runtime": "auto"}}, "node/runtime"),
        ({"node": {"drainSeconds": "10m"}}, "node/drainSeconds"),
        ({"node": {"hostPaths": {"data": "data"}}}, "hostPaths/data"),
        ({"node": {"hostPaths": {"cache": "/var/lib/space/cache"}}}, "hostPaths/cache"),
        ({"api": {"replicas": 0}}, "api/replicas"),
        ({"autoscaling": {"targetLoad": 70}}, "autoscaling/targetLoad"),
        ({"autoscaling": {"enabled": True, "minNodes": 11}}, "autoscaling.maxNodes"),
        ({"networkPolicy": {"storageCidrs": ["10.0.0.1"]}}, "networkPolicy/storageCidrs"),
        ({"networkPolicy": {"scrapers": [{"namespace": "mine"}]}}, "networkPolicy/scrapers"),
        ({"networkPolicy": {"clients": [{"cidr": "10.0.0.0/8"}]}}, "networkPolicy/clients"),
        # Kubernetes would drop the unknown field, and what is left allows everything.
        ({"networkPolicy": {"extraNodeEgress": [{"port": 3128}]}}, "networkPolicy/extraNodeEgress"),
        ({"service": {"nodePort": 30700}}, "service/nodePort"),
        ({"ingress": {"enabled": True}, "publicUrl": "http://sandboxes.test"}, "https://HOST"),
        (
            {"ingress": {"alb": {"idleTimeoutSeconds": port._IDLE_CONNECTION_SECONDS}}},
            "idleTimeoutSeconds",
        ),
    ],
    ids=str,
)
def test_a_bad_value_is_refused_by_name(release, values, named):
    assert named in release.refusal("install", REQUIRED, values)


def test_every_setting_is_the_users_to_give_or_the_charts(release):
    release.helm("install", EVERYTHING)
    (node,) = release.pod_template("node")["spec"]["containers"]
    flags = {word[2:].partition("=")[0].replace("-", "_") for word in node["args"][1:]}
    names = {name[6:].lower() for name in variables(release, "node") if name.startswith("SPACE_")}
    offered = SCHEMA["settings"]["properties"].keys()
    load_balancers = {"tls", "tls_cert", "tls_key"}
    from_a_secret = {"operator_key"}  # Through extraEnv: anyone who can see a pod reads `settings`.
    not_the_charts = load_balancers | from_a_secret | {"cache_dir"}  # That is in the image.

    assert offered | flags | names == FIELDS.keys() - not_the_charts
    assert not offered & flags


@pytest.mark.parametrize("role", ["api", "node"])
def test_the_program_reads_settings_as_they_were_meant(release, role):
    release.helm("install", EVERYTHING)
    read = settings.load({}, variables(release, role), None)

    assert read.audit_max_records == 20_000_000
    assert read.egress_private_allow == ("10.1.0.0/16", "packages.test")
    assert (read.busy_timeout, read.node_lease, read.max_pool_size) == (30, 120, 0)
    assert read.reserved_memory == Settings().reserved_memory


@pytest.mark.slow
@either_helm
def test_a_generated_cluster_key_survives_an_upgrade_and_an_uninstall(release):
    release.helm("install", REQUIRED)
    key = release.secret("space-cluster-key", "cluster-key")
    release.helm("upgrade", REQUIRED, {"image": {"tag": "next"}}, flags=NO_HOOKS)
    release.helm("uninstall")
    release.helm("install", REQUIRED)

    assert release.secret("space-cluster-key", "cluster-key") == key
    assert len(key) >= MIN_CLUSTER_KEY


@pytest.mark.slow
def test_the_cluster_key_cannot_be_replaced_by_mistake(release):
    release.helm("install", REQUIRED)
    another = {"clusterKey": "k" * MIN_CLUSTER_KEY}
    rendered_blind = release.helm("template", REQUIRED, flags=["--kube-version=1.34.0"])

    assert "would lose" in release.refusal("upgrade", REQUIRED, another, flags=NO_HOOKS)
    assert "immutable" in apply_strictly(release, rendered_blind).stderr


@pytest.mark.slow
def test_pods_are_replaced_only_for_a_change_that_is_theirs(release):
    def changed_by(values):
        before = {role: release.pod_template(role) for role in ("api", "node")}
        release.helm("upgrade", KIND, values, flags=NO_HOOKS)
        return {role for role in before if release.pod_template(role) != before[role]}

    release.helm("install", KIND)

    assert changed_by({"node": {"replicas": 3}}) == set()
    assert changed_by({"s3": {"secretAccessKey": "new"}}) == {"node"}
    assert changed_by({"databaseUrl": "postgresql://other.test/space"}) == {"api", "node"}


@pytest.mark.slow
@either_helm
@pytest.mark.parametrize("at_first", [{}, AUTOSCALING], ids=["fixed", "autoscaled"])
def test_an_upgrade_keeps_the_count_that_the_autoscaler_chose(release, at_first):
    release.helm("install", REQUIRED, at_first)
    for count in (5, 7):
        release.plane.patch(
            release.path("deployments", "space-node/scale"), {"spec": {"replicas": count}}
        )
        release.helm("upgrade", REQUIRED, AUTOSCALING, flags=NO_HOOKS)

        assert release.get("deployments", "space-node")["spec"]["replicas"] == count


def test_only_nodes_need_privilege_or_get_s3(release):
    release.helm("install", EVERYTHING)
    label = {"pod-security.kubernetes.io/warn": "restricted"}
    release.plane.patch(f"/api/v1/namespaces/{release.namespace}", {"metadata": {"labels": label}})
    documents = (release.helm("get manifest") + release.helm("get hooks")).split("\n---\n")
    workloads = [each for each in documents if "containers:" in each]
    (warned,) = [each for each in workloads if "restricted" in apply_strictly(release, each).stderr]

    assert len(workloads) == 4
    assert "--role=node" in warned
    assert [each for each in workloads if "AWS_" in each] == [warned]
    assert release.pod_template("node")["spec"]["serviceAccountName"] == "space-node"


def test_grace_periods_outlast_drains(release):
    drains = {"api": {"drainSeconds": 900, "preStopSeconds": 30}, "node": {"drainSeconds": 3000}}
    release.helm("install", REQUIRED, drains, AUTOSCALING, {"ingress": {"enabled": True}})
    api, node = (release.pod_template(role)["spec"] for role in ("api", "node"))
    annotations = release.get("ingresses", "space-api")["metadata"]["annotations"]

    assert "--drain-timeout=900" in api["containers"][0]["args"]
    assert api["terminationGracePeriodSeconds"] > 930
    assert annotations["alb.ingress.kubernetes.io/target-group-attributes"].endswith("=930")
    assert "--drain-timeout=3000" in node["containers"][0]["args"]
    assert node["terminationGracePeriodSeconds"] > 3000


def test_a_hung_node_is_restarted_within_its_lease(release):
    release.helm("install", REQUIRED)
    probe = release.pod_template("node")["spec"]["containers"][0]["livenessProbe"]
    noticed = probe["periodSeconds"] * probe["failureThreshold"] + probe["timeoutSeconds"]

    assert noticed + probe["terminationGracePeriodSeconds"] < Settings().node_lease


def test_the_ingress_routes_the_api_and_sandboxes_ports(release):
    release.helm("install", EVERYTHING)
    ingress = release.get("ingresses", "space-api")
    hosts = [rule["host"] for rule in ingress["spec"]["rules"]]

    assert hosts == ingress["spec"]["tls"][0]["hosts"] == ["sandboxes.test", "*.sandboxes.test"]
    assert ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/scheme"] == "internal"


@pytest.mark.slow
def test_a_machine_gets_one_node_and_a_pod_too_many_waits_for_another(release, plane):
    def add_machine(name):
        taint = {"key": "space.dev/node", "value": "true", "effect": "NoSchedule"}
        plane.add_machine(name, {"space.dev/node": "true"}, [taint])

    def places(role):
        """Of those that the scheduler has looked at."""
        seen = [pod for pod in release.pods(role) if pod["status"].get("conditions")]
        return sorted(pod["spec"].get("nodeName", "none") for pod in seen)

    plane.add_machine("general")
    add_machine("kvm-1")
    release.helm("install", REQUIRED)
    with plane.controllers(kubelets=False):
        eventually(lambda: places("node") == ["kvm-1", "none"], PATIENCE)
        add_machine("kvm-2")
        eventually(lambda: places("node") == ["kvm-1", "kvm-2"], PATIENCE)
        eventually(lambda: places("api") == ["general", "general"], PATIENCE)


def test_pods_try_a_name_as_it_is_before_the_search_domains(release):
    release.helm("install", REQUIRED)
    manifests = release.helm("get manifest") + release.helm("get hooks")

    for role in ("api", "node"):
        pod = release.pod_template(role)["spec"]
        assert pod["dnsConfig"] == {"options": [{"name": "ndots", "value": "1"}]}
        assert pod["dnsPolicy"] == "ClusterFirst"
    assert manifests.count("name: ndots") == manifests.count("containers:") == 4
    assert "--url=http://space-api:7700\n" in manifests


def test_no_volume_hides_the_images_that_the_image_carries(release):
    release.helm("install", REQUIRED)
    (node,) = release.pod_template("node")["spec"]["containers"]
    cache = Settings().cache_dir

    assert "SPACE_CACHE_DIR" not in variables(release, "node")
    assert not any(cache.is_relative_to(each["mountPath"]) for each in node["volumeMounts"])
