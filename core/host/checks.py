"""Checks whether this machine can run sandboxes, and gives a remedy for each failure."""

import dataclasses
import os
import platform
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from core.host import cgroups, linux, packages
from core.model.errors import HostError
from core.model.settings import Settings

_OLDEST_KERNEL = {"firecracker": (5, 10), "container": (5, 19)}  # For id-mapped overlay layers.
_FREE_DISK_GB = {"data": 2, "cache": 3}


@dataclasses.dataclass(frozen=True)
class Check:
    subject: str
    passed: bool
    remedy: str


def require_root() -> None:
    _raise_on_failure(_basics())


def require_programs() -> None:
    _raise_on_failure([_programs(packages.REQUIRED)])


def require_all(settings: Settings, runtime: str) -> None:
    _raise_on_failure(all_checks(settings, runtime))


def why_no_kvm() -> str | None:
    # /dev/kvm alone proves nothing: under software virtualisation it opens, and guests never boot.
    if not {"vmx", "svm"} & set(linux.cpuinfo().get("flags", "").split()):
        return "the CPU offers no hardware virtualisation (neither vmx nor svm)"
    if not Path("/dev/kvm").exists():
        return "/dev/kvm does not exist"
    return None


def all_checks(settings: Settings, runtime: str) -> Iterator[Check]:
    yield from _basics()
    major, minor = _OLDEST_KERNEL[runtime]
    release = tuple(int(number) for number in re.findall(r"\d+", platform.release())[:2])
    yield Check(
        f"kernel {major}.{minor} or later",
        release >= (major, minor),
        f"This is {platform.release()}. Upgrade it; Debian 12 and Ubuntu 24.04 are new enough.",
    )
    yield _programs(packages.REQUIRED | packages.FOR_RUNTIME[runtime])
    absent = cgroups.missing_controllers()
    yield Check(
        "cgroups for CPU, memory and processes",
        not absent
        and not cgroups.root_is_occupied()
        and not _mounted_with(cgroups.ROOT, os.ST_RDONLY),
        f"Mount {cgroups.ROOT} writable, with {', '.join(absent or cgroups.CONTROLLERS)} enabled. "
        "A container needs --privileged and --cgroupns=host.",
    )
    yield _device("/dev/loop-control", "loop")
    yield from _firecracker_checks(settings) if runtime == "firecracker" else _container_checks()
    for name, directory in (("data", settings.data_dir), ("cache", settings.cache_dir)):
        if not directory.exists():
            yield Check(
                f"{_FREE_DISK_GB[name]} GiB free for {directory}",
                shutil.disk_usage(_nearest(directory)).free >= _FREE_DISK_GB[name] * 2**30,
                f"Free some space, or put --{name}-dir on a larger disk.",
            )


def _basics() -> Iterator[Check]:
    yield Check(
        "Linux on x86_64",
        (platform.system(), platform.machine()) == ("Linux", "x86_64"),
        "Run SPACE in an x86_64 Linux VM or on a server, and point the SDK at it.",
    )
    yield Check(
        "root",
        os.geteuid() == 0,
        "SPACE makes namespaces, cgroups and mounts. Run the same command with sudo.",
    )


def _firecracker_checks(settings: Settings) -> Iterator[Check]:
    reason = why_no_kvm()
    yield Check(
        "hardware virtualisation",
        reason is None,
        f"Here {reason}. Use bare metal or nested virtualisation and load kvm_intel or kvm_amd, "
        "or use --runtime container.",
    )
    yield _device("/dev/net/tun", "tun")
    yield Check(
        f"programs and devices allowed in {settings.data_dir}",
        not _mounted_with(settings.data_dir, os.ST_NODEV | os.ST_NOEXEC),
        "The jailer needs both. Put --data-dir on a file system without nodev and noexec.",
    )


def _container_checks() -> Iterator[Check]:
    limit = Path("/proc/sys/user/max_user_namespaces")
    yield Check(
        "user namespaces",
        limit.exists() and int(limit.read_text()) > 0,
        "Enable them: sysctl user.max_user_namespaces=10000.",
    )


def _programs(needs: Mapping[str, str]) -> Check:
    absent = packages.missing(needs)
    return Check("host programs", not absent, f"Run `space setup`, or install {', '.join(absent)}.")


def _device(path: str, module: str) -> Check:
    return Check(path, Path(path).exists(), f"Load its driver: modprobe {module}.")


def _mounted_with(path: Path, flags: int) -> bool:
    return bool(os.statvfs(_nearest(path)).f_flag & flags)


def _nearest(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))


def _raise_on_failure(checks: Iterable[Check]) -> None:
    if failed := [f"Needs {check.subject}. {check.remedy}" for check in checks if not check.passed]:
        raise HostError("\n".join(failed))
