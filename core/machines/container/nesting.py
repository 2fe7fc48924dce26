"""What a container gains from --container-nesting: the means to run containers and FUSE itself.

Its root is still nobody on the host. Every capability holds only in its own namespaces.
"""

import os
import stat
from pathlib import Path

# With those that every container has, these are all that `docker run --privileged` asks for.
CAPABILITIES = (
    *("AUDIT_CONTROL", "AUDIT_READ", "BLOCK_SUSPEND", "BPF", "CHECKPOINT_RESTORE"),
    *("DAC_READ_SEARCH", "IPC_LOCK", "IPC_OWNER", "LEASE", "LINUX_IMMUTABLE", "MAC_ADMIN"),
    *("MAC_OVERRIDE", "MKNOD", "NET_ADMIN", "NET_BROADCAST", "PERFMON", "SYSLOG", "SYS_BOOT"),
    *("SYS_MODULE", "SYS_NICE", "SYS_PACCT", "SYS_RAWIO", "SYS_RESOURCE", "SYS_TIME"),
    *("SYS_TTY_CONFIG", "WAKE_ALARM"),
)
_MISC, _DEVICES = 10, {"/dev/fuse": 229, "/dev/net/tun": 200}
DEVICE_RULES = [
    {"allow": True, "type": "c", "major": _MISC, "minor": minor, "access": "rw"}
    for minor in _DEVICES.values()
]
# An overlay cannot write to another overlay, so these come straight from the sandbox's own disk.
_IMAGE_STORES = ("/var/lib/docker", "/var/lib/containerd", "/var/lib/containers")


def prepare(stage: Path) -> None:
    """Call this once the sandbox's disk is mounted."""
    for path in _IMAGE_STORES:
        (stage / "unmapped" / Path(path).name).mkdir(0o711, exist_ok=True)
    for path, minor in _DEVICES.items():  # The host's own may be missing, or be for root alone.
        os.mknod(node := stage / Path(path).name, stat.S_IFCHR, os.makedev(_MISC, minor))
        node.chmod(0o666)


def mounts(stage: Path) -> list[tuple[str, str, str, str]]:
    return [
        *((str(stage / "own" / Path(path).name), path, "bind", "bind") for path in _IMAGE_STORES),
        *((str(stage / Path(path).name), path, "bind", "bind") for path in _DEVICES),
        # A new user namespace may mount /proc only if it can see one with nothing mounted in it.
        ("proc", "/dev/.proc", "proc", "nosuid,nodev,noexec"),
    ]
