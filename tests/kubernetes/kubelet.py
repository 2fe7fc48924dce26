"""Does a kubelet's part for one release, since a real one would rewrite the kernel's settings.

Each pod has a network namespace, so the chart's addresses and ports are used as they are. Images,
resource limits, volumes' propagation and network policies are not applied, and no pod is restarted.
"""

import contextlib
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from core.admin import setup
from core.storage.data_dir import DataDir
from tests.harness import subnet
from tests.harness.servers import eventually
from tests.kubernetes.container import Container

_PAUSE = 0.2


class Kubelet:
    def __init__(self, release, directory):
        self.exits = {}  # By the pod's name.
        self.closing = threading.Event()
        self._release, self._plane, self._directory = release, release.plane, directory
        self._pods = {}  # As the API server last listed them.
        self._containers = {}

    def logs(self):
        return {file.stem: file.read_text() for file in self._directory.glob("*.log")}

    def address_of(self, service):
        """That of a ready pod behind it. The chart's Services change no port."""
        spec = self._release.get("services", service)["spec"]
        for pod in self._release.pods():
            if spec["selector"].items() <= pod["metadata"]["labels"].items() and _is_ready(pod):
                assert all(_port(pod, each["targetPort"]) == each["port"] for each in spec["ports"])
                return pod["status"]["podIP"]
        return None

    def exec(self, component, *command):
        """As `kubectl exec` would, in a ready pod. Returns what it printed."""
        pod = next(filter(_is_ready, self._release.pods(component)))
        container = self._containers[pod["metadata"]["name"]]
        with container.running(subprocess.PIPE, command) as process:
            printed = process.stdout.read()
            assert process.wait() == 0, printed
        return printed

    def wait_for_rollout(self):
        """Until each Deployment has its pods, all new and ready, and the old ones have ended."""

        def is_done(role):
            assert not self.closing.is_set(), f"A pod could not run:\n{self.logs()}"
            deployment = self._release.get("deployments", f"space-{role}")
            status, pods = deployment["status"], self._release.pods(role)
            return (
                status.get("observedGeneration") == deployment["metadata"]["generation"]
                and status.get("updatedReplicas") == deployment["spec"]["replicas"] == len(pods)
                and all(map(_is_ready, pods))
            )

        eventually(lambda: is_done("api") and is_done("node"), 600)

    def watch(self):
        with ThreadPoolExecutor(64) as threads:
            runs = {}
            try:
                while not self.closing.wait(_PAUSE):
                    self._pods = {pod["metadata"]["uid"]: pod for pod in self._release.pods()}
                    for uid, pod in self._pods.items():
                        if "nodeName" in pod["spec"] and uid not in runs:
                            runs[uid] = threads.submit(self._run, pod)
                    for run in runs.values():
                        if run.done():
                            run.result()
            finally:
                self.closing.set()

    def _run(self, pod):
        name = pod["metadata"]["name"]
        with subnet.neighbour() as host, (self._directory / f"{name}.log").open("a") as log:
            pod = {**pod, "status": {"podIP": host.address}}
            machine = self._directory / pod["spec"]["nodeName"]
            container = Container(pod, self._release.secret, host, machine, self._hosts(name))
            self._containers[name] = container
            with container.running(log) as process:
                self._supervise(pod, process)
        if self.closing.is_set():
            return
        self.exits[name] = process.returncode
        self._report(pod, "Failed" if process.returncode else "Succeeded", is_ready=False)
        if self._is_deleted(pod):
            self._plane.http.delete(self._release.path("pods", f"{name}?gracePeriodSeconds=0"))
        else:
            assert pod["spec"]["restartPolicy"] == "Never", f"{name} ended by itself"

    def _supervise(self, pod, process):
        (spec,), is_ready = pod["spec"]["containers"], False
        probes = [spec[key]["httpGet"] for key in spec if key.endswith("Probe")]
        self._report(pod, "Running", is_ready)
        while process.poll() is None and not self.closing.wait(_PAUSE):
            if self._is_deleted(pod):
                self._terminate(pod, process)
                return
            if probes and not is_ready and (is_ready := all(_passes(pod, p) for p in probes)):
                self._report(pod, "Running", is_ready)

    def _terminate(self, pod, process):
        deadline = time.monotonic() + pod["spec"]["terminationGracePeriodSeconds"]
        if hooks := pod["spec"]["containers"][0].get("lifecycle"):
            self.closing.wait(hooks["preStop"]["sleep"]["seconds"])
        process.terminate()
        while process.poll() is None and time.monotonic() < deadline:
            if self.closing.wait(_PAUSE):
                return

    def _is_deleted(self, pod):
        latest = self._pods.get(pod["metadata"]["uid"])
        return not latest or "deletionTimestamp" in latest["metadata"]

    def _report(self, pod, phase, is_ready):
        conditions = [{"type": "Ready", "status": str(is_ready)}]
        status = {**pod["status"], "phase": phase, "conditions": conditions}
        path = self._release.path("pods", f"{pod['metadata']['name']}/status")
        self._plane.patch(path, {"status": status})

    def _hosts(self, name):
        lines = ["127.0.0.1 localhost"]
        for service in self._release.get("services", "")["items"]:
            if address := self.address_of(known_as := service["metadata"]["name"]):
                lines.append(f"{address} {known_as}.{self._release.namespace}.svc")
        (file := self._directory / f"{name}.hosts").write_text("\n".join(lines) + "\n")
        return file


@contextlib.contextmanager
def running(release):
    with contextlib.ExitStack() as stack:
        directory = tempfile.TemporaryDirectory(prefix="space-kubelet-", dir="/var/tmp")
        directory = Path(stack.enter_context(directory))
        stack.callback(lambda: [setup.destroy(DataDir(d)) for d in directory.glob("*/data")])
        kubelet = Kubelet(release, directory)
        stack.callback(lambda: [print(f"== {pod}\n{log}") for pod, log in kubelet.logs().items()])
        watching = stack.enter_context(ThreadPoolExecutor(1)).submit(kubelet.watch)
        stack.callback(watching.result)
        stack.callback(kubelet.closing.set)
        yield kubelet


def _port(pod, name):
    ports = pod["spec"]["containers"][0]["ports"]
    return next(each["containerPort"] for each in ports if each["name"] == name)


def _passes(pod, probe):
    url = f"http://{pod['status']['podIP']}:{_port(pod, probe['port'])}{probe['path']}"
    try:
        return httpx.get(url, verify=False).is_success  # Loading the CAs would cost more.
    except httpx.TransportError:
        return False


def _is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
