"""The OCI configuration that runc starts a container from."""

from pathlib import Path

from core.host import cgroups, uids
from core.host.cgroups import Cgroup
from core.machines import guest_kit
from core.machines.container import nesting, own_size, seccomp
from core.model.sandbox import Size
from core.network import link

# These are enough for sudo, apt and daemons. Mounting and network administration would expose too
# much of a kernel that other tenants share. Only the agent keeps the last.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
    *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE", "SYS_ADMIN"),
)
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_MASKED = [
    *(f"/proc/{name}" for name in ("acpi", "interrupts", "kcore", "keys", "latency_stats")),
    *(f"/proc/{name}" for name in ("sched_debug", "scsi", "timer_list")),
    "/sys/devices/virtual/block",  # It shows how much other sandboxes read and write.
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
    *,
    nested: bool,
) -> dict[str, object]:
    """The `entry_files` descriptors start at 3. The workload's come first, then the agent's."""
    descriptors = range(3, 3 + entry_files)
    half = entry_files // 2
    id_map = [{"containerID": 0, "hostID": uid, "size": uids.RANGE}]
    capabilities = [f"CAP_{n}" for n in (*_CAPABILITIES, *(nesting.CAPABILITIES if nested else ()))]
    read_only = [path for path in _READ_ONLY if not (nested and path == "/proc/sys")]
    covered = [path for path in (*_MASKED, *read_only, *own_size.FILES) if path.startswith("/proc")]
    moves = [(path.removeprefix("/proc/"), path) for path in covered]
    command = guest_kit.init_command(
        descriptors[:half],
        descriptors[half:],
        own_kernel=False,
        is_confined=not nested,
        proc_mounts=[*moves, (guest_kit.SPARE_FILE, _BOOT_ID)],  # runc refuses to mount it there.
    )
    return {
        "ociVersion": "1.0.2",
        "hostname": link.HOSTNAME,
        "root": {"path": str(stage / "root")},
        "process": {
            "args": command,
            "env": [f"{name}={value}" for name, value in guest_kit.AGENT_ENV.items()],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": _mounts(stage, size, nested),
        "linux": {
            # With this root, the guest's /sys/fs/cgroup shows programs their own limits.
            "cgroupsPath": f"/{workload.name}",
            "resources": {"cpu": {"cpus": cpus}, "devices": nesting.DEVICE_RULES if nested else []},
            "namespaces": [
                {"type": "user", "path": f"/proc/{keeper_pid}/ns/user"},
                {"type": "network", "path": f"/proc/{keeper_pid}/ns/net"},
                *({"type": kind} for kind in ("pid", "mount", "ipc", "uts", "cgroup")),
            ],
            "uidMappings": id_map,
            "gidMappings": id_map,
            "maskedPaths": _MASKED,
            "readonlyPaths": read_only,
            "seccomp": seccomp.profile(nesting=nested),
        },
    }


def _mounts(stage: Path, size: Size, nested: bool) -> list[dict[str, object]]:
    inert = "nosuid,nodev,noexec"
    run_mb = max(size.memory_mb // 8, 32)  # systemd does not reload with under 16 MiB free there.
    table = [
        ("proc", "/proc", "proc", inert),
        ("sysfs", "/sys", "sysfs", inert if nested else f"{inert},ro"),
        ("cgroup", "/sys/fs/cgroup", "cgroup", inert if cgroups.is_v2() else f"{inert},ro"),
        ("tmpfs", "/dev", "tmpfs", "nosuid,mode=755,size=1m"),
        # Terminals come from one pool for the whole machine.
        ("devpts", "/dev/pts", "devpts", "nosuid,noexec,ptmxmode=0666,mode=0620,gid=5,max=256"),
        ("mqueue", "/dev/mqueue", "mqueue", inert),
        ("tmpfs", "/dev/shm", "tmpfs", f"nosuid,nodev,mode=1777,size={size.memory_mb // 2}m"),
        ("tmpfs", "/run", "tmpfs", f"nosuid,nodev,mode=755,size={run_mb}m"),
        ("tmpfs", "/run/lock", "tmpfs", f"{inert},mode=1777,size=5m"),
        (str(stage / "tools"), guest_kit.TOOLS, "bind", "bind,ro,nosuid,nodev"),
        *(
            (str(own_size.staged(stage, path)), path, "bind", f"bind,{inert}")
            for path in own_size.FILES
        ),
        (str(stage / "boot_id"), guest_kit.SPARE_FILE, "bind", f"bind,ro,{inert}"),
        *(nesting.mounts(stage) if nested else ()),
    ]
    return [
        {"source": source, "destination": target, "type": kind, "options": options.split(",")}
        for source, target, kind, options in table
    ]
