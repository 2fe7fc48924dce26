"""A Kubernetes node: a real kubelet, kube-proxy and containerd, in namespaces of their own.

Machine N has the address 10.200.N.2 and its pods 10.244.N.0/24. Its host routes between them all.
Nothing enforces a NetworkPolicy.
"""

import contextlib
import json
import shlex
from pathlib import Path

from tests.harness.hosts import Host
from tests.harness.internet import RESOLVER
from tests.harness.servers import eventually
from tests.kubernetes.control_plane import SERVICES
from tests.kubernetes.machine_image import PAUSE

_HERE = Path(__file__).parent
_CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true  # Lowering a score takes CAP_SYS_RESOURCE.
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [RESOLVER],
    "clusterDomain": "cluster.local",
    # The memory and the disk that it sees are its host's.
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
}
_KUBE_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": "/etc/kubeconfig"},
    "mode": "nftables",
    "clusterCIDR": "10.244.0.0/16",
    "conntrack": {"maxPerCore": 0},  # The size of that table is the whole kernel's.
}


class Machine(Host):
    def __init__(self, host, plane, number):
        self.name, self.address = f"machine-{number}", f"10.200.{number}.2"
        self.home = host.sh(f"mktemp -d {host.scratch}/space-machine-XXXXXX")
        self.disk = Path(self.home, "disk")  # Its /var/lib.
        self._host, self._plane, self._pid = host, plane, None
        self._router, self._pods = f"10.200.{number}.1", f"10.244.{number}.0/24"

    def run(self, script):
        enter = f"nsenter --target {self._pid} --all env PATH=/usr/local/bin:/usr/sbin:/usr/bin"
        return self._host.run(f"{enter} sh -c {shlex.quote(script)}")

    def boot(self, root, plane_address):
        home, link = self.home, self.name
        files = {"machine.sh": (_HERE / "machine.sh").read_text()}
        files |= {f"files/{path}": text for path, text in self._files(plane_address).items()}
        for path, text in files.items():
            file = Path(home, path)
            self._host.sh(f"mkdir -p {file.parent} && printf '%s\\n' {shlex.quote(text)} > {file}")
        self._host.sh(f"setsid sh {home}/machine.sh {home} {root} > {home}/console 2>&1 &")
        self._pid = eventually(self._init, 60)
        self._host.sh(f"""set -e
            ip link add {link} up type veth peer name uplink netns {self._pid}
            ip address add {self._router}/24 dev {link}
            ip route add {self._pods} via {self.address}""")
        self.sh(f"""set -e
            ip link set lo up; ip link set uplink up; ip address add {self.address}/24 dev uplink
            ip route add default via {self._router}""")

    def wait_until_ready(self):
        def is_ready():
            self._host.sh(f"sleep 0.5; test -e /proc/{self._pid}/root/init")
            reply = self._plane.http.get(f"/api/v1/nodes/{self.name}")
            return reply.is_success and not reply.json()["spec"].get("taints")

        eventually(is_ready, 300)

    def load_image(self, archive):
        self._host.sh(f"ln {archive} {self.disk}/image.tar")
        self.sh("ctr --namespace k8s.io images import /var/lib/image.tar; rm /var/lib/image.tar")

    def route_services(self):
        """Makes its host reach every Service through this machine, as a load balancer would."""
        self._host.sh(f"ip route replace {SERVICES} via {self.address}")

    def destroy(self):
        """As a power cut would end it, but for the disk, which goes too. Returns its logs."""
        program = "import sys; from core.host import cgroups; cgroups.Cgroup(sys.argv[1]).destroy()"
        logs = f"{self.home}/console {self.home}/files/var/log/kube*.log"
        self._host.run(f"ip link delete {self.name}")
        self._host.sh(f"{self._host.python} -c '{program}' {Path(self.home).name}")
        return self._host.run(f"tail -n 15 {logs}; rm -rf {self.home}")[1]

    def _init(self):
        booted = f"pid=$(cat {self.home}/pid) && test -e /proc/$pid/root/run/booted && echo $pid"
        status, pid = self._host.run(booted)
        return not status and pid.strip()

    def _files(self, plane_address):
        addresses = {"type": "host-local", "subnet": self._pods, "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "1.0.0", "name": "pods", "type": "ptp", "ipam": addresses}
        return {
            "init": (_HERE / "init.sh").read_text(),
            "etc/hostname": self.name,
            "etc/resolv.conf": f"nameserver {RESOLVER}",
            "etc/containerd/config.toml": _CONTAINERD,
            "etc/cni/net.d/pods.conf": json.dumps(network),
            "etc/kubeconfig": self._plane.kubeconfig_for(plane_address or self._router),
            "etc/kubelet.json": json.dumps(_KUBELET),
            "etc/kubelet.flags": f"--node-ip={self.address} --node-labels=space.dev/node=true",
            "etc/kube-proxy.json": json.dumps(_KUBE_PROXY),
        }


@contextlib.contextmanager
def running(host, plane, root, number, plane_address=None):
    """`root` is the tree of `machine_image` on that host, which by default has the API server."""
    machine = Machine(host, plane, number)
    try:
        machine.boot(root, plane_address)
        yield machine
    finally:
        print(machine.destroy())
