"""Starts Firecracker in a jail, with its own user, root directory, pids, network and cgroup."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from core.host.cgroups import Limits
from core.machines.allocation import Allocation
from core.machines.checkpoints.checkpoint import DISK
from core.machines.firecracker.machine import FIRECRACKER, JAILER, SOCKET, MicroVm, jail_of
from core.machines.machine import Console
from core.model.errors import HostError
from core.model.sandbox import Size
from core.network import link
from core.network.namespace import NetworkNamespace

# The VMM, its page tables and its disk's write cache need this on top of the guest's memory.
_OVERHEAD_MB = 192
_THREADS = 128


async def start(
    allocation: Allocation, size: Size, shared: Mapping[str, Path], timeout: float
) -> MicroVm:
    """Starts the allocation's own Firecracker, idle, with its disk and `shared` files to read."""
    vm = await asyncio.to_thread(_start, allocation, size, shared, timeout)
    await vm.wait_until(vm.api.probe, timeout)
    return vm


def lay_out(allocation: Allocation) -> NetworkNamespace:
    if allocation.network is None:
        uid, network = allocation.claim(), NetworkNamespace.create()
        allocation.descriptors.callback(network.close)
        with network.entered():
            link.add_tap(owner=uid)
        allocation.network = network
    return allocation.network


def _start(
    allocation: Allocation, size: Size, shared: Mapping[str, Path], timeout: float
) -> MicroVm:
    # The vCPUs are the CPU limit. One more here covers the thread that does their I/O.
    memory_mb = size.memory_mb + size.memory_mb // 64 + _OVERHEAD_MB
    uid = allocation.claim(Limits(size.cpus + 1, memory_mb, _THREADS))
    home, jail = allocation.directory, jail_of(allocation)
    jail.mkdir(parents=True)
    for name, file in {**shared, DISK: allocation.disk}.items():
        os.link(file, jail / name)
    os.chown(allocation.disk, uid, uid)

    network, console = lay_out(allocation), Console(allocation)
    command = allocation.cgroup.wrap(
        *(home / JAILER, "--id", allocation.id, "--uid", str(uid), "--gid", str(uid)),
        *("--exec-file", home / FIRECRACKER, "--chroot-base-dir", jail.parents[2]),
        *("--new-pid-ns", "--", "--api-sock", f"/{SOCKET}", "--level", "Warning"),
    )
    with network.entered():
        console.run("the jailer", command, timeout)
    if not (pids := allocation.cgroup.pids()):
        raise HostError(f"Firecracker ended as it started: {console.tail()}")
    return MicroVm(allocation, pids[0], network, console, timeout)
