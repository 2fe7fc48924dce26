"""The files that a microVM is made of, other than its template."""

import shlex
from pathlib import Path
from typing import NamedTuple

from core.host.cache import Artifact
from core.machines import guest_kit
from core.machines.firecracker.release import Release
from core.network import link

_MODULES = ("virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon", "tcp_diag")


class BootFiles(NamedTuple):
    firecracker: Artifact
    jailer: Artifact
    kernel: Artifact
    initrd: Artifact
    tools: Artifact


def gather(kit: guest_kit.GuestKit, release: Release) -> BootFiles:
    return BootFiles(*release, kit.kernel, initrd(kit), kit.tools_disk())


def initrd(kit: guest_kit.GuestKit) -> Artifact:
    values = {
        "TOOLS": guest_kit.TOOLS,
        "INIT": shlex.join(guest_kit.init_command([3], [4], own_kernel=True)),
        "AGENT_ENV": shlex.join(f"{name}={value}" for name, value in guest_kit.AGENT_ENV.items()),
        "HOSTNAME": link.HOSTNAME,
        "HOST_ADDRESS": link.HOST_ADDRESS,
        "GUEST_ADDRESS": link.GUEST_ADDRESS,
        "GUEST_DEVICE": link.GUEST_DEVICE,
        "PREFIX_LENGTH": str(link.PREFIX_LENGTH),
    }
    script = Path(__file__).with_name("init.sh").read_text()
    for name, value in values.items():
        script = script.replace(f"@{name}@", value)
    return kit.initrd("initrd", script, _MODULES)
