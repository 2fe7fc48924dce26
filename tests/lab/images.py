"""What the lab boots. All of it is built outside, where building is fast."""

import dataclasses
import shutil
import sys
import tomllib
from pathlib import Path

from core.admin import xterm
from core.attachments.volumes import ganesha
from core.host import debian, ext4, linux, packages, programs, progress
from core.machines.firecracker import boot_files
from core.machines.guest_kit import GuestKit
from core.templates.base import base_template
from core.templates.puller import puller_template
from tests.harness import unsealed
from tests.harness.cache import CACHE
from tests.lab import binaries

PROJECT = Path(__file__).parents[2]
PACKAGES = sorted(
    {*packages.REQUIRED.values(), "runc", "python3", "kmod", "procps", "socat", "systemd"}
)
INITRD = """#!/busybox sh
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t ext4 -o noatime /dev/vda /root
exec /busybox switch_root /root /init
"""
SPACE = """#!/usr/bin/python3
import sys
sys.path.insert(0, "/lab/project")
from space.cli import main
main()
"""


@dataclasses.dataclass(frozen=True)
class LabImages:
    qemu: Path
    kernel: Path
    initrd: Path
    root: Path
    firecracker: Path
    older_firecracker: Path
    cache_entries: list[Path]

    def with_entry(self, entry):
        return dataclasses.replace(self, cache_entries=[*self.cache_entries, entry.path])

    def make_work_disk(self, disk):
        """A btrfs disk with today's source, Firecracker, and a cache that is already full."""
        with disk.open("wb") as file:
            file.truncate(40 * 2**30)
        # QEMU emulates the CPU's instruction for the default checksum one bit at a time.
        programs.run("mkfs.btrfs", "--quiet", "--checksum=xxhash", disk)
        work = disk.with_name("work")
        work.mkdir()
        linux.mount_image(disk, work, "btrfs")
        try:
            for package in ("space", "e2b_compat", "core", "conformance"):
                shutil.copytree(PROJECT / package, work / "project" / package)
            shutil.copytree(self.firecracker, work / "firecracker")
            shutil.copytree(self.older_firecracker, work / "older-firecracker")
            for entry in self.cache_entries:
                shelf = work / "cache" / entry.parent.name
                shelf.mkdir(parents=True, exist_ok=True)
                programs.run("cp", "--archive", entry, shelf)
        finally:
            programs.run("umount", work)


def obtain(outside):
    """Like `build`, from inside the seal."""
    unsealed.call(outside, _in_the_usual_cache)
    return _in_the_usual_cache()


def _in_the_usual_cache():
    return build(CACHE)


def build(cache):
    kit = GuestKit(cache)
    init = Path(__file__).with_name("init.sh").read_text()
    lock = (PROJECT / "requirements.lock").read_text()
    needs = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    recipe = [debian.SUITE, *PACKAGES, kit.kernel.digest, init, SPACE, lock, *needs]
    root = cache.entry("lab-root", recipe, lambda directory: _build_root(directory, kit, init))
    for_the_server = (
        base_template(cache).image,
        puller_template(cache).image,
        kit.kernel,
        kit.tools_disk(),
        boot_files.initrd(kit),
        ganesha.obtain(cache),
        xterm.obtain(cache).artifact("xterm.js"),
    )
    return LabImages(
        qemu=cache.entry("lab-qemu", [debian.SUITE], _fetch_qemu).path / "root",
        kernel=kit.parts.artifact("vmlinuz").path,
        initrd=kit.initrd("lab-initrd", INITRD, ["virtio_blk"]).path,
        root=root.path / "root.ext4",
        firecracker=binaries.trusted(cache) or binaries.older(cache),
        older_firecracker=binaries.older(cache),
        cache_entries=[artifact.path.parent for artifact in for_the_server],
    )


def _fetch_qemu(directory):
    """Debian 13's QEMU 10 runs a microVM about twice as fast as Debian 12's QEMU 7.2."""
    with progress.step("Fetching QEMU") as report:
        debian.bootstrap(directory / "root", "extract", ["qemu-system-x86"], report)


def _build_root(directory, kit, init):
    root = directory / "root"
    with progress.step("Building the lab (about a minute, once)") as report:
        debian.bootstrap(root, "minbase", PACKAGES, report)
        shutil.copytree(kit.modules, root / "usr/lib/modules" / kit.modules.name)
        (python,) = root.glob("usr/lib/python3.*")
        site = f"usr/local/lib/{python.name}/dist-packages"
        programs.run_verbose(
            *(Path(sys.executable).with_name("uv"), "pip", "install", "--target", root / site),
            *("--python", sys.executable, "--python-version", python.name.removeprefix("python")),
            *("--requirements", PROJECT / "pyproject.toml", "--link-mode", "copy"),
            *("--constraints", PROJECT / "requirements.lock"),
            report=report,
        )
        programs.run("chroot", root, "python3", "-m", "compileall", "-q", f"/{site}")
        for path, text in (("init", init), ("usr/local/bin/space", SPACE)):
            (root / path).write_text(text)
            (root / path).chmod(0o755)
        (root / "lab").mkdir()
        ext4.create(directory / "root.ext4", root, free_mb=256, journal=False)
        shutil.rmtree(root)
