"""`space`, with a fuse: the real server, killed right after the step that a test names.

A step is anything that changes the world outside the server's process. The test writes a number to
the file `fuse` beside this script. After that many steps the server gets SIGKILL, the step's name
goes to `blown`, and a new server starts. Each is forked, to save the time that imports take.
"""

import contextlib
import functools
import inspect
import os
import signal
import sys
import threading
from pathlib import Path

from core.attachments.egress.attachment import Egress
from core.guest.client import Guest
from core.host.cgroups import Cgroup
from core.machines.allocation import Allocation
from core.machines.checkpoints.checkpoint import Checkpoint
from core.machines.checkpoints.store import CheckpointStore
from core.machines.firecracker.api import Api
from core.machines.firecracker.machine import MicroVm
from core.machines.machine import Console
from core.sandboxes.records import Records
from core.templates.registry import Registry
from space.cli import commands, main

STEPS = {
    Records: ("add", "change", "forget"),
    Registry: ("add",),
    Checkpoint: ("copy_to",),
    Allocation: ("claim", "save", "remove"),
    CheckpointStore: ("copy", "remove"),
    Cgroup: ("freeze", "thaw", "destroy"),
    Console: ("run",),
    Api: ("patch", "put"),
    MicroVm: ("_offer_drafts", "_keep_drafts"),
    Egress: ("attach",),
    Guest: ("configure", "freeze", "thaw"),
}
HOME = Path(__file__).parent
FUSE, BLOWN, PID = HOME / "fuse", HOME / "blown", HOME / "pid"
lock = threading.Lock()


def burn(step):
    with lock, contextlib.suppress(FileNotFoundError), FUSE.open("r+") as fuse:
        if left := int(fuse.read()) - 1:
            fuse.seek(0)
            fuse.write(f"{left:<9}")
            return
        BLOWN.write_text(step)
        FUSE.unlink(missing_ok=True)
        os.kill(os.getpid(), signal.SIGKILL)


def fused(function):
    @functools.wraps(function)
    def plain(*arguments, **keywords):
        result = function(*arguments, **keywords)
        burn(function.__qualname__)
        return result

    @functools.wraps(function)
    async def awaited(*arguments, **keywords):
        result = await function(*arguments, **keywords)
        burn(function.__qualname__)
        return result

    return awaited if inspect.iscoroutinefunction(function) else plain


if __name__ == "__main__":
    commands.app_with(["serve"])  # Imports it before the fork.
    for owner, names in STEPS.items():
        for name in names:
            setattr(owner, name, fused(getattr(owner, name)))
    while sys.argv[1] == "serve" and (server := os.fork()):
        PID.write_text(str(server))
        if os.waitstatus_to_exitcode(os.waitpid(server, 0)[1]) != -signal.SIGKILL:
            sys.exit()
    main()
