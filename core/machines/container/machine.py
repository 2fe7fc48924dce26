"""A running container. The host's kernel freezes, flushes and measures it."""

import asyncio
import contextlib
import os
from collections.abc import Iterator

from core.guest.model import Usage
from core.host import linux
from core.machines import trimming
from core.machines.machine import Machine
from core.model.errors import SandboxGone
from core.model.sandbox import Size


class Container(Machine):
    own_kernel = False

    async def halt(self) -> None:
        self.halted = True
        await asyncio.to_thread(self._freeze_and_flush)

    async def proceed(self) -> None:
        await asyncio.to_thread(self.allocation.cgroup.thaw)
        self.halted = False

    async def usage(self, size: Size) -> Usage:
        return await asyncio.to_thread(self._usage, size)

    async def disk_used(self) -> int:
        return (await asyncio.to_thread(self._disk_usage))[0]

    async def trim(self) -> None:
        await asyncio.to_thread(trimming.trim_mounted, self.disk)

    def _freeze_and_flush(self) -> None:
        self.allocation.cgroup.freeze()
        with self._root() as root:
            linux.sync_file_system(root)

    def _usage(self, size: Size) -> Usage:
        cgroup, total = self.allocation.cgroup, size.memory_mb * 2**20
        used, cache = cgroup.memory()
        disk_used, disk_total = self._disk_usage()
        return Usage(
            cpu_seconds=cgroup.cpu_seconds(),
            memory_used=min(used, total),
            memory_cache=cache,
            memory_total=total,
            disk_used=disk_used,
            disk_total=disk_total,
            unflushed=0,
            oom_kills=cgroup.child("workload").oom_kills(),
        )

    def _disk_usage(self) -> tuple[int, int]:
        with self._root() as root:
            disk = os.statvfs(root)
        return (disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_blocks * disk.f_frsize

    @contextlib.contextmanager
    def _root(self) -> Iterator[int]:
        with linux.opened(f"/proc/{self.pid}/root") as root:
            if self.has_exited():  # The pid may belong to another process by now.
                raise SandboxGone
            yield root
