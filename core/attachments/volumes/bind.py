"""Mounts volumes in a container, whose kernel is the host's. Locks therefore need no help."""

import contextlib
import os
from collections.abc import Sequence

from core.attachments.volumes.image import MountedImage
from core.attachments.volumes.model import Mount
from core.host import linux
from core.host.periodic import in_own_thread
from core.machines.machine import Machine
from core.model.errors import AlreadyExists, InvalidRequest, SandboxGone


async def mount(machine: Machine, mounts: Sequence[tuple[Mount, MountedImage]]) -> None:
    """Call before the user's processes run."""
    for each, _ in mounts:
        try:
            with contextlib.suppress(AlreadyExists):
                await machine.agent.make_directory("root", each.path)
        except InvalidRequest as error:
            raise InvalidRequest(f"a volume cannot be mounted at {each.path!r}: {error}") from None
    await in_own_thread(lambda: _mount(machine, mounts))


def _mount(machine: Machine, mounts: Sequence[tuple[Mount, MountedImage]]) -> None:
    with contextlib.ExitStack() as held:
        hold = held.enter_context
        names = "root", "ns/user", "ns/mnt"
        root, users, inside = (hold(linux.opened(f"/proc/{machine.pid}/{n}")) for n in names)
        if machine.has_exited():  # The pid may belong to another process by now.
            raise SandboxGone
        trees = []
        for each, image in mounts:
            trees.append(tree := hold(image.new_mount(linux.MOUNT_READ_ONLY * each.read_only)))
            linux.map_owners(tree, users)
        linux.enter_mounts(inside)
        for (each, _), tree in zip(mounts, trees, strict=True):
            place = hold(linux.opened_in_root(root, each.path, os.O_PATH | os.O_DIRECTORY))
            if os.path.sameopenfile(place, root):
                raise InvalidRequest(f"a volume at {each.path!r} would cover the root directory")
            linux.attach(tree, place)
            if each.read_only:
                linux.attach(hold(_locked_copy(tree, inside)), place)


def _locked_copy(tree: int, inside: int) -> contextlib.AbstractContextManager[int]:
    """Swaps a mount for one that the guest's root cannot make writable, even where it may mount.

    The kernel locks the flags of mounts that are copied between the namespaces of different users.
    """
    os.fchdir(tree)
    linux.unshare(linux.CLONE_NEWNS)
    copy = linux.detached_copy(".")
    linux.enter_mounts(inside)
    os.fchdir(tree)
    linux.unmount(".")
    return copy
