"""The host programs that SPACE runs, and installing the ones that are missing."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from core.host import programs, progress
from core.model.errors import HostError

# Maps each program or file to the Debian and Ubuntu package that provides it.
REQUIRED = {
    "ip": "iproute2",
    "nft": "nftables",
    "mke2fs": "e2fsprogs",
    "mkfs.btrfs": "btrfs-progs",
    "losetup": "mount",
    "setpriv": "util-linux",
    "tar": "tar",
    "zstd": "zstd",
    "mmdebstrap": "mmdebstrap",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}
FOR_RUNTIME = {"container": {"runc": "runc"}, "firecracker": {}}


def missing(needs: Mapping[str, str]) -> list[str]:
    def present(need: str) -> bool:
        return Path(need).exists() if need.startswith("/") else bool(programs.find(need))

    return sorted({package for need, package in needs.items() if not present(need)})


def install(needs: Mapping[str, str]) -> None:
    if not (packages := missing(needs)):
        return
    if not programs.find("apt-get"):
        raise HostError(f"Install your system's equivalents of: {', '.join(packages)}.")
    with progress.step(f"Installing {', '.join(packages)}") as report:
        with contextlib.suppress(HostError):  # One unreachable source must not stop the others.
            programs.run_verbose("apt-get", "update", report=report)
        programs.run_verbose(
            *("apt-get", "install", "--yes", "--no-install-recommends"),
            *("--option", "DPkg::Lock::Timeout=300", *packages),
            report=report,
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )
