"""Serves one volume to one microVM, over NFS on the sandbox's own link.

The process is in the sandbox's cgroup and network namespace. So it outlives the server, its work
counts as the sandbox's, and it ends with the sandbox, which frees the sandbox's locks at once.
"""

import asyncio
import contextlib
import dataclasses
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

from core.attachments.volumes import ganesha
from core.attachments.volumes.image import MountedImage
from core.attachments.volumes.model import Mount
from core.host import linux, programs, uids
from core.host.cgroups import Cgroup, Limits
from core.host.periodic import in_own_thread
from core.machines.machine import Machine
from core.model.errors import HostError

_MEMORY_MB, _THREADS = 96, 64  # What each file server adds to its sandbox's limits.
_STAGE = uids.RUN_DIRECTORY / "stage"
_TAIL = 1500
# Runs a program in the background, without huge pages. Those would turn its 2 MiB into 47.
_DETACH = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)
os.fork() or os.execvp(sys.argv[1], sys.argv[1:])
"""


def make_room(machine: Machine, servers: int) -> None:
    """Raises the limits of a sandbox's cgroup, once. Blocks."""
    cgroup = machine.allocation.cgroup
    memory_mb = (cgroup.memory_limit() >> 20) + servers * _MEMORY_MB
    cgroup.create(Limits(None, memory_mb, cgroup.process_limit() + servers * _THREADS))


@dataclasses.dataclass(frozen=True)
class FileServer:
    machine: Machine
    mount: Mount
    image: MountedImage

    @property
    def _cgroup(self) -> Cgroup:
        return self.machine.allocation.cgroup.child(f"nfs-{self.mount.port}")

    def is_running(self) -> bool:
        """Blocks."""
        return bool(self._cgroup.pids())

    async def start(self, program: Path, timeout: float) -> None:
        """`program` is where the file server's image is mounted."""
        with await in_own_thread(lambda: self._launch(program, timeout)) as log:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while await asyncio.to_thread(self.is_running):
                        if await asyncio.to_thread(self._is_listening):
                            return
                        await asyncio.sleep(0.01)
            await asyncio.to_thread(self._cgroup.destroy)
            raise HostError(f"the volume's file server did not start: {log.read()[-_TAIL:]!r}")

    def _launch(self, program: Path, timeout: float) -> BinaryIO:
        """Returns its log, which lasts for as long as something has it open."""
        self._cgroup.create_within_limits()
        _STAGE.mkdir(exist_ok=True)
        linux.unshare_mounts()
        linux.mount(program, _STAGE, "", linux.MS_BIND)
        linux.mount("tmpfs", state := _STAGE / ganesha.STATE, "tmpfs", linux.MS_NODEV, "size=1m")
        port, read_only = self.mount.port, self.mount.read_only
        (state / "ganesha.conf").write_text(ganesha.settings(port, read_only=read_only))
        (state / "filter").write_bytes(ganesha.seccomp_filter())
        attributes = linux.MOUNT_NOSUID | linux.MOUNT_READ_ONLY * read_only
        with self.image.new_mount(attributes) as tree, linux.opened(_STAGE / ganesha.VOLUME) as at:
            linux.attach(tree, at)
        apart = ("unshare", "--mount", "--pid", "--ipc", "--fork", f"--wd={_STAGE}")
        command = self._cgroup.wrap(sys.executable, "-ISc", _DETACH, *apart, "sh", ganesha.START)
        with self.machine.network.entered(), (state / "log").open("wb") as log:
            options = programs.detached(stdout=log.fileno(), stderr=log.fileno())
            subprocess.run(command, timeout=timeout, check=False, **options)
        return (state / "log").open("rb")

    def _is_listening(self) -> bool:
        tables = Path(f"/proc/{self.machine.pid}/net").glob("tcp*")
        rows = (line.split() for table in tables for line in table.read_text().splitlines())
        return any(row[1].endswith(f":{self.mount.port:04X}") and row[3] == "0A" for row in rows)
