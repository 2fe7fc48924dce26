"""examples/eks/terraform, as far as it goes without AWS: the real providers' schemas check it, and
what it would hand to Helm is rendered with the real chart."""

import json
import re
import shutil
import subprocess
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from space import settings
from tests.harness import conda
from tests.kubernetes import control_plane, policies

EXAMPLE = Path(__file__).parents[2] / "examples/eks"
PROVIDERS = {"aws": "6.46", "helm": "3.1", "kubernetes": "3.1", "random": "3.9"}
LOCAL_FILES = shutil.ignore_patterns(".terraform*", "terraform.tf*")
DATABASE_URL = 'kubernetes_secret_v1.space.data["database-url"]'


def run(*command, stdin="", **environment):
    """With no variable of the machine's, so that nothing finds an account or a cluster."""
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def program(outside):
    return conda.programs(outside, "opentofu=1.11") / "tofu"


@pytest.fixture(scope="module")
def tofu(outside, program, tmp_path_factory):
    """With conda-forge's providers in place of those that `tofu init` would download."""
    packages = (f"terraform-provider-{name}={version}" for name, version in PROVIDERS.items())
    plugins = conda.programs(outside, *packages).with_name("plugins")
    overrides = "".join(
        f'"hashicorp/{name}" = "{next(plugins.glob(f"*/hashicorp/{name}/*/linux_amd64"))}"\n'
        for name in PROVIDERS
    )
    home = tmp_path_factory.mktemp("tofu")
    (home / ".tofurc").write_text(f"provider_installation {{\ndev_overrides {{\n{overrides}}}\n}}")
    environment = {"HOME": str(home), "TF_DATA_DIR": str(home / "data")}

    def tofu(*words, example=EXAMPLE):
        return run(program, f"-chdir={example}/terraform", *words, **environment)

    return tofu


@pytest.fixture(scope="module")
def scenarios(tofu):
    """The events of the configuration's own tests, in which the AWS provider is a mock."""
    return [json.loads(line) for line in tofu("test", "-json", "-verbose").splitlines()]


@pytest.fixture(scope="module")
def made(scenarios):
    """Each resource's attributes after a first apply, by address."""
    state = next(event["test_state"] for event in scenarios if "test_state" in event)
    resources = state["values"]["root_module"]["resources"]
    return {resource["address"]: resource["values"] for resource in resources}


@pytest.fixture(scope="module")
def objects(outside, made, tmp_path_factory):
    """What the local charts make of their values, by kind and name. Helm checks the schema."""
    helm = conda.programs(outside, "kubernetes-helm=3") / "helm"  # The provider embeds Helm 3.
    kubectl = conda.programs(outside, *control_plane.PACKAGES) / "kubectl"
    to_json = (kubectl, "annotate", "--local", "--filename=-", "read=", '-ojsonpath={@}{"\\n"}')
    home, found = str(tmp_path_factory.mktemp("helm")), {}
    for name in ("space", "machines", "targets"):
        release = made[f"helm_release.{name}"]
        (values,) = release["values"]
        rendered = run(
            *(helm, "template", release["name"], EXAMPLE / "terraform" / release["chart"]),
            *(f"--namespace={release['namespace']}", "--values=-"),
            f"--kube-version={made['aws_eks_cluster.this']['version']}",
            stdin=values,
            HOME=home,
        )
        for each in map(json.loads, run(*to_json, stdin=rendered, HOME=home).splitlines()):
            found[each["kind"], each["metadata"]["name"]] = each
    return found


def pod(objects, role):
    return objects["Deployment", f"space-{role}"]["spec"]["template"]["spec"]


def test_it_is_formatted(program):
    assert run(program, "fmt", "-check", "-diff", "-recursive", EXAMPLE / "terraform") == ""


@pytest.mark.slow
def test_it_is_valid(tofu):
    report = json.loads(tofu("validate", "-json"))
    assert report["valid"]
    # A deprecated argument would be a warning too.
    warnings = [each["summary"] for each in report["diagnostics"]]
    assert warnings == ["Provider development overrides are in effect"]


@pytest.mark.slow
def test_its_own_tests_pass(scenarios):
    (summary,) = (event["test_summary"] for event in scenarios if "test_summary" in event)
    assert summary["status"] == "pass"
    assert summary["passed"] > 0


@pytest.mark.slow
def test_only_the_node_pods_get_the_bucket(made, objects):
    prefix = "aws_eks_pod_identity_association."
    accounts = {
        (each["namespace"], each["service_account"]): address
        for address, each in made.items()
        if address.startswith(prefix)
    }
    namespace = made["helm_release.space"]["namespace"]
    assert accounts[namespace, pod(objects, "node")["serviceAccountName"]].endswith('["node"]')
    assert (namespace, pod(objects, "api")["serviceAccountName"]) not in accounts

    (node,) = pod(objects, "node")["containers"]
    (bucket,) = (each["value"] for each in node["env"] if each["name"] == "SPACE_BUCKET")
    on_objects, _ = json.loads(made["aws_iam_role_policy.node"]["policy"])["Statement"]
    assert on_objects["Resource"] == f"arn:aws:s3:::{bucket.removeprefix('s3://')}/*"


@pytest.mark.slow
@pytest.mark.parametrize("role", ["api", "node"])
def test_the_server_accepts_its_secret_and_settings(made, objects, role):
    secret = made["kubernetes_secret_v1.space"]
    (container,) = pod(objects, role)["containers"]
    variables = {}
    for each in container["env"]:
        if source := each.get("valueFrom", {}).get("secretKeyRef"):
            assert source["name"] == secret["metadata"][0]["name"]
            variables[each["name"]] = secret["data"][source["key"]]
        elif "value" in each:
            variables[each["name"]] = each["value"]

    loaded = settings.load({}, variables | {"SPACE_ROLE": role}, None)

    assert (loaded.memory, loaded.pool_size) == (2048, 8)
    assert loaded.public_url == f"https://{made['aws_route53_zone.this']['name']}"
    assert urlsplit(variables["SPACE_DATABASE_URL"]).query == "sslmode=require"


@pytest.mark.slow
def test_the_load_balancer_fits_the_api(made, objects):
    group = made["aws_lb_target_group.api"]
    target = objects["TargetGroupBinding", "space-api"]["spec"]["serviceRef"]
    (port,) = objects["Service", target["name"]]["spec"]["ports"]
    (api,) = pod(objects, "api")["containers"]
    assert port["port"] == target["port"]
    assert {"name": port["targetPort"], "containerPort": group["port"]} in api["ports"]
    assert (
        int(group["deregistration_delay"]) <= pod(objects, "api")["terminationGracePeriodSeconds"]
    )

    let_in = objects["NetworkPolicy", "space-api"]["spec"]["ingress"][0]["from"]
    subnets = [each for address, each in made.items() if address.startswith("aws_subnet.public")]
    assert len(subnets) == 2
    assert all({"ipBlock": {"cidr": each["cidr_block"]}} in let_in for each in subnets)


@pytest.mark.slow
def test_node_pods_fit_the_machines(objects):
    machine = objects["NodePool", "sandboxes"]["spec"]["template"]
    node = pod(objects, "node")
    assert machine["metadata"]["labels"].items() <= node["nodeSelector"].items()
    (taint,) = machine["spec"]["taints"]
    assert taint | {"operator": "Equal"} in node["tolerations"]

    script = objects["EC2NodeClass", "sandboxes"]["spec"]["userData"]
    run("/bin/bash", "-n", stdin=script)
    (data,) = (each["hostPath"]["path"] for each in node["volumes"] if each["name"] == "data")
    assert f"mount {Path(data).parent}\n" in script


@pytest.mark.slow
def test_no_pod_reaches_the_metadata_service(made, objects):
    sandboxes = objects["EC2NodeClass", "sandboxes"]["spec"]["metadataOptions"]
    assert (sandboxes["httpTokens"], sandboxes["httpPutResponseHopLimit"]) == ("required", 1)
    (system,) = made["aws_launch_template.system"]["metadata_options"]
    assert (system["http_tokens"], system["http_put_response_hop_limit"]) == ("required", 1)
    # On the machine's own network, one hop is enough.
    assert not any(pod(objects, role).get("hostNetwork") for role in ("api", "node"))


@pytest.mark.slow
@pytest.mark.parametrize("role", ["api", "node"])
def test_pods_reach_the_database_in_its_subnets_alone(made, objects, role):
    rules = objects["NetworkPolicy", f"space-{role}"]["spec"]["egress"]
    subnets = [each for address, each in made.items() if address.startswith("aws_subnet.private")]

    assert len(subnets) == 2
    for subnet in subnets:
        assert policies.amazon_allows(rules, ip_network(subnet["cidr_block"])[9], 5432)
    assert not policies.amazon_allows(rules, "10.71.0.9", 5432)
    assert policies.amazon_allows(rules, "172.20.0.10", 53, "UDP")  # The Service of CoreDNS.


@pytest.mark.slow
def test_a_new_database_has_no_reserved_name(made):
    database = made["aws_db_instance.this"]
    url = urlsplit(made["kubernetes_secret_v1.space"]["data"]["database-url"])

    assert (url.username, url.path) == (database["username"], f"/{database['db_name']}")
    for name in (database["username"], database["db_name"]):
        assert re.fullmatch("[a-z][a-z0-9]{0,15}", name)
        assert name not in ("space", "admin", "user")


@pytest.mark.slow
def test_a_database_keeps_the_names_that_it_was_made_with(tofu, tmp_path):
    """A mock never asks for a replacement, so this shows that the provider gets no change."""
    copy = shutil.copytree(EXAMPLE / "terraform", tmp_path / "terraform", ignore=LOCAL_FILES)
    (copy / "given.tf").write_text('variable "given" {}')
    (copy / "given_override.tf").write_text(
        'resource "aws_db_instance" "this" {\ndb_name = var.given\nusername = var.given\n}'
    )
    mocks, _, _ = (copy / "tests/offline.tftest.hcl").read_text().partition('run "')
    runs = (
        f"""run "{name}" {{
            variables {{ given = "{name}" }}
            assert {{
                condition = can(regex("//space:.*/space[?]", {DATABASE_URL}))
                error_message = "The names changed."
            }}
        }}\n"""
        for name in ("space", "renamed")
    )
    (copy / "tests/offline.tftest.hcl").write_text(mocks + "".join(runs))

    assert "2 passed" in tofu("test", "-no-color", example=tmp_path)


@pytest.mark.slow
def test_karpenter_hears_of_interruptions(made):
    def all_of(kind):
        return [each for address, each in made.items() if address.startswith(f"{kind}.")]

    rules, queue = all_of("aws_cloudwatch_event_rule"), made["aws_sqs_queue.interruptions"]
    targets = {each["rule"]: each["arn"] for each in all_of("aws_cloudwatch_event_target")}

    assert {json.loads(rule["event_pattern"])["detail-type"][0] for rule in rules} == {
        "AWS Health Event",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
    }
    assert targets == {rule["name"]: queue["arn"] for rule in rules}
    assert f'"interruptionQueue": "{queue["name"]}"' in made["helm_release.karpenter"]["values"][0]
    assert ":spot-instances-request/*" in made["aws_iam_role_policy.karpenter"]["policy"]


@pytest.mark.slow
def test_karpenter_ends_no_machine_before_it_has_drained(objects):
    pool = objects["NodePool", "sandboxes"]["spec"]
    machine = pool["template"]["spec"]
    required = {each["key"]: each["values"] for each in machine["requirements"]}

    assert required["karpenter.sh/capacity-type"] == ["on-demand"]
    assert machine["expireAfter"] == "Never"
    assert "terminationGracePeriod" not in machine
    assert pool["disruption"]["consolidationPolicy"] == "WhenEmpty"
    assert pool["disruption"]["budgets"] == [{"nodes": "1"}]
