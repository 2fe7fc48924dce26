"""Kubernetes's control plane, in the tests' sealed network."""

import base64
import contextlib
import json
import secrets
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness import conda
from tests.harness.servers import eventually

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")
PATIENCE = 120
SERVICES = "10.96.0.0/16"

_CONTROLLERS = "deployment,replicaset,job,endpointslice,disruption,podgc,garbagecollector"


class ControlPlane:
    def __init__(self, programs, directory):
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        # No more than this, so that nothing finds the cluster or the credentials of the machine.
        self.environment = {"HOME": str(directory), "KUBECONFIG": str(self.kubeconfig)}
        self._programs = programs

    def try_kubectl(self, *words, stdin=""):
        command = [self._programs / "kubectl", *words]
        return subprocess.run(
            command, input=stdin, env=self.environment, capture_output=True, text=True
        )

    def kubectl(self, *words, stdin=""):
        done = self.try_kubectl(*words, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, body):
        response = self.http.post(path, json=body, params={"fieldValidation": "Strict"})
        assert response.is_success, response.text
        return response.json()

    def patch(self, path, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.http.patch(path, json=body, headers=headers).raise_for_status()

    def add_namespace(self):
        name = self.post("/api/v1/namespaces", {"metadata": {"generateName": "test-"}})
        name = name["metadata"]["name"]
        self.post(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name

    def add_machine(self, name, labels=None, taints=()):
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64", **(labels or {})}
        status = {"capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"}}
        self.post("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
        self.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": list(taints)}})  # Less not-ready.

    @contextlib.contextmanager
    def controllers(self, *, kubelets=True):
        """While these run, Deployments and Jobs get pods, and pods get machines."""
        # That controller would taint a machine that has no kubelet to report for it.
        names = _CONTROLLERS + (",nodelifecycle" if kubelets else "")
        flags = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        with (
            self._daemon("kube-controller-manager", *flags, f"--controllers={names}"),
            self._daemon("kube-scheduler", *flags),
        ):
            yield

    @contextlib.contextmanager
    def serving(self):
        store, peers, port = _free_ports(3)
        token, here = secrets.token_hex(), self.directory
        (here / "tokens").write_text(f"{token},tests,tests,system:masters")
        (here / "signing-key").write_bytes(_private_key())
        url, authority = f"https://127.0.0.1:{port}", here / "apiserver.crt"
        self._port, self._token = port, token
        with (
            self._daemon(
                "etcd",
                f"--data-dir={here}/etcd",
                f"--listen-client-urls=http://127.0.0.1:{store}",
                f"--advertise-client-urls=http://127.0.0.1:{store}",
                f"--listen-peer-urls=http://127.0.0.1:{peers}",
            ),
            self._daemon(
                "kube-apiserver",
                *(f"--etcd-servers=http://127.0.0.1:{store}", f"--cert-dir={here}"),
                *(f"--secure-port={port}", "--kubelet-preferred-address-types=InternalIP"),
                *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
                *(f"--token-auth-file={here}/tokens", "--authorization-mode=RBAC"),
                *(f"--service-cluster-ip-range={SERVICES}", "--allow-privileged"),
                f"--service-account-issuer={url}",
                f"--service-account-key-file={here}/signing-key",
                f"--service-account-signing-key-file={here}/signing-key",
            ) as server,
        ):

            def is_listening():
                assert server.poll() is None, (here / "kube-apiserver.log").read_text()
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            eventually(lambda: is_listening() and (here / "apiserver.key").exists(), PATIENCE)
            self.kubeconfig.touch(0o600)
            self.kubeconfig.write_text(self.kubeconfig_for("127.0.0.1"))
            with httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {token}"},
                verify=ssl.create_default_context(cafile=authority),
                timeout=PATIENCE,
            ) as self.http:
                eventually(lambda: self.http.get("/readyz").is_success, PATIENCE)
                yield self

    def kubeconfig_for(self, address):
        authority = (self.directory / "apiserver.crt").read_bytes()
        cluster = {
            "server": f"https://{address}:{self._port}",
            "tls-server-name": "kubernetes",
            "certificate-authority-data": base64.b64encode(authority).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": {"token": self._token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        return json.dumps(config)

    @contextlib.contextmanager
    def _daemon(self, name, *flags):
        command = ["setpriv", "--pdeathsig", "KILL", self._programs / name, *flags]
        with (
            (self.directory / f"{name}.log").open("a") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()


@contextlib.contextmanager
def running(outside):
    programs = conda.programs(outside, *PACKAGES)
    # In memory, because etcd gives up on a write that a busy disk delays.
    with (
        tempfile.TemporaryDirectory(prefix="space-kubernetes-", dir="/dev/shm") as directory,
        ControlPlane(programs, Path(directory)).serving() as plane,
    ):
        yield plane


def _free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _private_key():
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
