"""A container's root: its own ext4 disk over the template, which all containers share.

Both layers are id-mapped, so on disk a file's owner is what the guest sees, whichever range of
host ids the sandbox was given.
"""

import tempfile
from pathlib import Path

from core.host import ext4, files, linux
from core.machines.checkpoints.checkpoint import DISK, TEMPLATE, Checkpoint


def make_boot_checkpoint(path: Path, template: Path, free_mb: int) -> None:
    """Makes a checkpoint with a blank disk over the template."""
    with tempfile.TemporaryDirectory() as content, files.staged_directory(path) as stage:
        Path(content).chmod(0o755)
        for name in ("upper", "work"):
            Path(content, name).mkdir()
        ext4.create(stage / DISK, Path(content), free_mb=free_mb)
        Checkpoint.create(stage, {TEMPLATE: template})


def assemble(
    stage: Path, template: Path, disk: Path, tools: Path, keeper_pid: int, uid: int
) -> None:
    """Mounts `stage`/root and `stage`/tools. Call this in a private mount namespace.

    `template` and `tools` are mount points, and `disk` is an image.
    """
    directories = [stage / name for name in ("lower", "unmapped", "own", "root", "tools")]
    for directory in directories:
        directory.mkdir()
    lower, unmapped, own, root, mapped_tools = directories
    # A container can read the path of each loop device's file, so that must not name the sandbox.
    (nameless := stage / "disk").touch()
    linux.mount(str(disk), nameless, "", linux.MS_BIND)
    linux.mount_image(nameless, unmapped, "ext4", linux.MS_NOATIME, "noinit_itable")
    with linux.opened(f"/proc/{keeper_pid}/ns/user") as users:
        linux.bind_idmapped(template, lower, users)
        linux.bind_idmapped(tools, mapped_tools, users)
        linux.bind_idmapped(unmapped, own, users)
    # As any other user, overlayfs cannot write its work directory, and silently mounts read-only.
    # Without redirect_dir, a directory that came from the template could not be renamed.
    options = f"lowerdir={lower},upperdir={own}/upper,workdir={own}/work,redirect_dir=on"
    with linux.filesystem_identity(uid):
        linux.mount("overlay", root, "overlay", linux.MS_NODEV, options)
