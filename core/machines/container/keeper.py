"""The process that holds a container's namespaces, and the link between its two networks.

The keeper lives in the guest's user and network namespaces, which runc then joins. Its standard
input is a handle on the host side's network namespace, so that this too lasts exactly as long as
the sandbox and can be found again by the next server.
"""

import contextlib
import subprocess
from pathlib import Path

from core.host import programs, uids
from core.machines.allocation import Allocation
from core.model.errors import HostError
from core.network import link
from core.network.namespace import NetworkNamespace


def start(allocation: Allocation, uid: int) -> NetworkNamespace:
    """Returns the host side's namespace. Call `connect` next."""
    network = NetworkNamespace.create()
    allocation.descriptors.callback(network.close)
    pid = _spawn(allocation, uid, network)
    for id_map in ("uid_map", "gid_map"):
        Path(f"/proc/{pid}/{id_map}").write_text(f"0 {uid} {uids.RANGE}")
    return network


def connect(allocation: Allocation, network: NetworkNamespace) -> None:
    """Links the two networks."""
    pid = required_pid_in(allocation)
    with network.entered():
        link.add_veth(pid)
    with contextlib.closing(NetworkNamespace.of_process(pid)) as guest_side, guest_side.entered():
        link.configure_guest_end()


def required_pid_in(allocation: Allocation) -> int:
    if (pid := pid_in(allocation)) is None:
        raise HostError("the process that holds the sandbox's namespaces has ended")
    return pid


def pid_in(allocation: Allocation) -> int | None:
    return next(iter(allocation.cgroup.child("keeper").pids()), None)


def host_side_network(keeper_pid: int) -> NetworkNamespace:
    return NetworkNamespace(f"/proc/{keeper_pid}/fd/0")


def _spawn(allocation: Allocation, uid: int, network: NetworkNamespace) -> int:
    cgroup = allocation.cgroup.child("keeper")
    cgroup.create()
    # The kernel charges inotify watches, pending signals and the like to whoever made a user
    # namespace. If that were root, one sandbox could use up the allowance of the host and of all
    # others. The capability, which `unshare` drops, is for hosts that restrict user namespaces.
    as_sandbox = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    as_sandbox += ["--inh-caps=+sys_admin", "--ambient-caps=+sys_admin"]
    sleep = "echo $$; exec sleep infinity > /dev/null 2>&1"
    command = ["setsid", "--fork", *as_sandbox, "unshare", "--user", "--net", "sh", "-c", sleep]
    options = programs.detached(network.descriptor, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    done = subprocess.run(cgroup.wrap(*command), timeout=60, **options)
    if not done.stdout.strip().isdigit():
        raise HostError(f"cannot make a user namespace: {done.stderr.decode(errors='replace')}")
    return int(done.stdout)
