"""The kubelets of these tests leave their host as it was. This is shown where a mistake is safe."""

import pytest

from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually
from tests.kubernetes import machine as machines
from tests.kubernetes import machine_image
from tests.lab import images, vm

pytestmark = [pytest.mark.slow, pytest.mark.firecracker, pytest.mark.timeout(1800)]

# Every setting that can be written, less the counter that each new process moves.
SETTINGS = (
    "find /proc/sys /sys/module/*/parameters /sys/kernel/mm -type f -perm -u+w -perm -u+r "
    "! -name ns_last_pid ! -name stat_refresh | sort | xargs grep -sH . || true"
)
STATE = f"{SETTINGS}; find /sys/fs/cgroup -type d; cat /proc/1/mounts; nft list ruleset; hostname"


def test_a_kubelet_with_a_pod_changes_nothing_of_its_host(outside, internet, plane):
    entry = machine_image.obtain(outside)
    with vm.running(images.obtain(outside).with_entry(entry)) as lab, plane.controllers():
        lab.sh("""modprobe -a overlay veth nft_masq nft_nat nft_chain_nat nft_reject_ipv4
            echo +cpu +cpuset +memory +pids > /sys/fs/cgroup/cgroup.subtree_control
            echo 1 > /proc/sys/net/ipv4/ip_forward""")
        ThisMachine().sh(f"ip route add 10.200.1.0/24 via {lab.address}")
        before = set(lab.sh(STATE).splitlines())
        root = f"{lab.cache_dir}/machine/{entry.path.name}/root"
        with machines.running(lab, plane, root, 1, vm.OUTSIDE) as machine:
            machine.wait_until_ready()
            pods = f"/api/v1/namespaces/{plane.add_namespace()}/pods"
            container = {"name": "idle", "image": machine_image.PAUSE, "imagePullPolicy": "Never"}
            container["securityContext"] = {"privileged": True}
            spec = {"containers": [container], "automountServiceAccountToken": False}
            plane.post(pods, {"metadata": {"name": "idle"}, "spec": spec})
            eventually(lambda: plane.get(f"{pods}/idle")["status"]["phase"] == "Running", 180)
            eventually(lambda: "kube-proxy" in machine.sh("nft list tables"), 120)

        assert set(lab.sh(STATE).splitlines()) ^ before == set()
