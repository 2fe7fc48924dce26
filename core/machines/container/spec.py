"""The OCI configuration that runc starts a container from."""

from pathlib import Path

from core.host import uids
from core.host.cgroups import Cgroup
from core.machines import guest_kit
from core.machines.container import own_size, seccomp
from core.model.sandbox import Size
from core.network import link

# These are enough for sudo, apt and daemons. Mounting and network administration would expose too
# much of a kernel that other tenants share.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
        *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE"),
    )
]
_MASKED = [
    *(f"/proc/{name}" for name in ("acpi", "interrupts", "kcore", "keys", "latency_stats")),
    *(f"/proc/{name}" for name in ("sched_debug", "scsi", "timer_list")),
    "/sys/devices/virtual/block",  # The loop devices' backing files name other sandboxes.
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
]
_READ_ONLY = [f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger")]


def build(
    stage: Path,
    workload: Cgroup,
    size: Size,
    cpus: str,
    keeper_pid: int,
    uid: int,
    entry_files: int,
) -> dict[str, object]:
    """The `entry_files` descriptors start at 3. The workload's come first, then the agent's."""
    descriptors = range(3, 3 + entry_files)
    half = entry_files // 2
    id_map = [{"containerID": 0, "hostID": uid, "size": uids.RANGE}]
    return {
        "ociVersion": "1.0.2",
        "hostname": link.HOSTNAME,
        "root": {"path": str(stage / "root")},
        "process": {
            "args": guest_kit.agent_command("container", descriptors[:half], descriptors[half:]),
            "env": [f"{name}={value}" for name, value in guest_kit.AGENT_ENV.items()],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
        },
        "mounts": _mounts(stage, size),
        "linux": {
            # With this root, the guest's /sys/fs/cgroup shows programs their own limits.
            "cgroupsPath": f"/{workload.name}",
            "resources": {"cpu": {"cpus": cpus}},
            "namespaces": [
                {"type": "user", "path": f"/proc/{keeper_pid}/ns/user"},
                {"type": "network", "path": f"/proc/{keeper_pid}/ns/net"},
                *({"type": kind} for kind in ("pid", "mount", "ipc", "uts", "cgroup")),
            ],
            "uidMappings": id_map,
            "gidMappings": id_map,
            "maskedPaths": _MASKED,
            "readonlyPaths": _READ_ONLY,
            "seccomp": seccomp.PROFILE,
        },
    }


def _mounts(stage: Path, size: Size) -> list[dict[str, object]]:
    inert = "nosuid,nodev,noexec"
    table = [
        ("proc", "/proc", "proc", inert),
        ("sysfs", "/sys", "sysfs", f"{inert},ro"),
        ("cgroup", "/sys/fs/cgroup", "cgroup", f"{inert},ro"),
        ("tmpfs", "/dev", "tmpfs", "nosuid,mode=755,size=1m"),
        # Terminals come from one pool for the whole machine.
        ("devpts", "/dev/pts", "devpts", "nosuid,noexec,ptmxmode=0666,mode=0620,gid=5,max=256"),
        ("mqueue", "/dev/mqueue", "mqueue", inert),
        ("tmpfs", "/dev/shm", "tmpfs", f"nosuid,nodev,mode=1777,size={size.memory_mb // 2}m"),
        ("tmpfs", "/run", "tmpfs", f"nosuid,nodev,mode=755,size={size.memory_mb // 8}m"),
        ("tmpfs", "/run/lock", "tmpfs", f"{inert},mode=1777,size=5m"),
        (str(stage / "tools"), guest_kit.TOOLS, "bind", "bind,ro,nosuid,nodev"),
        *(
            (str(own_size.staged(stage, path)), path, "bind", f"bind,{inert}")
            for path in own_size.FILES
        ),
    ]
    return [
        {"source": source, "destination": target, "type": kind, "options": options.split(",")}
        for source, target, kind, options in table
    ]
