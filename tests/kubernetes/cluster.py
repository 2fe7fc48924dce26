"""The chart in real pods: two machines that have the project's image, PostgreSQL and S3."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.harness import conda, stores, subnet
from tests.harness.hosts import ThisMachine
from tests.harness.servers import Endpoint, eventually
from tests.kubernetes import machine as machines
from tests.kubernetes import machine_image
from tests.kubernetes.control_plane import PATIENCE
from tests.kubernetes.helm import KIND, Release

LEASE, DOMAIN = 60, "sandboxes.test"


class Cluster(Endpoint):
    """Its clients go through the chart's Service."""

    def __init__(self, release, internet, two_machines, postgres, s3):
        super().__init__(f"http://{DOMAIN}:7700")
        self.release, self.plane, self.machines = release, release.plane, two_machines
        self._internet = internet
        bucket = {
            "bucket": s3.bucket,
            "endpoint": s3.endpoint,
            "accessKeyId": s3.variables["AWS_ACCESS_KEY_ID"],
            "secretAccessKey": s3.variables["AWS_SECRET_ACCESS_KEY"],
        }
        self.values = (
            KIND,
            {"image": {"repository": "localhost/space", "tag": "latest"}, "publicUrl": self.url},
            {"databaseUrl": postgres.url, "s3": bucket, "settings": {"node_lease": f"{LEASE}s"}},
            {"node": {"runtime": "container", "hostPaths": {"devices": "/dev"}}},
        )

    def helm(self, verb, *values):
        """Installs or upgrades, and returns once only the new pods are left."""
        self.release.helm(verb, *self.values, *values)
        self.wait_until_settled()
        # The tests' own DNS server stands in for the cluster's, and for the public one.
        for name in (f"space-api.{self.release.namespace}.svc.cluster.local", DOMAIN):
            self._internet.names[name] = self.address_of("space-api")
        self.use(self.space("env"))
        eventually(self._answers, PATIENCE)

    def kubectl(self, *words):
        return self.plane.kubectl("--namespace", self.release.namespace, *words)

    def space(self, *words):
        return self.kubectl("exec", "deployment/space-api", "--", "space", *words)

    def address_of(self, service):
        return self.release.get("services", service)["spec"]["clusterIP"]

    def nodes(self):
        return {node["name"]: node for node in json.loads(self.space("nodes", "--json"))}

    def node_pod(self, machine):
        (pod,) = (p for p in self.release.pods("node") if p["spec"].get("nodeName") == machine.name)
        return pod

    def machine_of(self, sandbox):
        has_it = f"ls /var/lib/space/data/store/sandboxes/{sandbox.sandbox_id}"
        (machine,) = (each for each in self.machines if each.run(has_it)[0] == 0)
        return machine

    def wait_until_settled(self):
        def is_settled(role):
            deployment = self.release.get("deployments", f"space-{role}")
            status, pods = deployment["status"], self.release.pods(role)
            assert "CrashLoopBackOff" not in json.dumps(pods), self.logs()
            return (
                status.get("observedGeneration") == deployment["metadata"]["generation"]
                and status.get("updatedReplicas") == deployment["spec"]["replicas"] == len(pods)
                and all(map(is_ready, pods))
            )

        eventually(lambda: time.sleep(0.5) or (is_settled("api") and is_settled("node")), 400)

    def logs(self):
        """Of every container that a machine has not yet cleared away."""
        script = f"tail -n 60 /var/log/pods/{self.release.namespace}_*/*/*.log"
        return "\n".join(machine.run(script)[1] for machine in self.machines)

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("/health", timeout=2).is_success


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


@contextlib.contextmanager
def running(outside, internet, plane, archive):
    """Nothing is installed yet. `archive` has the images, as `docker save` writes them."""
    root = machine_image.obtain(outside).path / "root"
    release = Release(conda.programs(outside, "kubernetes-helm=4"), plane)

    def prepare(machine):
        machine.wait_until_ready()
        machine.load_image(archive)

    with (
        plane.controllers(),
        subnet.neighbour() as host,
        stores.postgres(outside, host) as postgres,
        machines.running(ThisMachine(), plane, root, 1) as first,
        machines.running(ThisMachine(), plane, root, 2) as second,
        ThreadPoolExecutor() as threads,
    ):
        prepared = threads.map(prepare, (first, second))
        with stores.s3(outside, host) as s3:
            list(prepared)
            second.route_services()
            cluster = Cluster(release, internet, [first, second], postgres, s3)
            try:
                yield cluster
            finally:
                print(cluster.kubectl("get", "pods,events"), cluster.logs())
