"""A running microVM, and saving its memory.

The allocation's `memory` is the last image taken, or the one that the VM was restored from.
Firecracker writes the pages that have changed since onto a reflink of it, which gives a complete
image although only the changes are written.
"""

import asyncio
import contextlib
import io
import os
import signal
from collections.abc import Coroutine
from pathlib import Path

from core.guest.model import Usage
from core.machines import trimming
from core.machines.allocation import Allocation
from core.machines.checkpoints import checkpoint
from core.machines.checkpoints.checkpoint import DISK, MEMORY, STATE
from core.machines.firecracker.api import Api
from core.machines.machine import Console, Machine
from core.model.sandbox import Size
from core.network.namespace import NetworkNamespace
from core.storage.store import clone

FIRECRACKER, JAILER = "firecracker", "jailer"
SOCKET = "api.socket"
_DUMP_SECONDS = 900


def jail_of(allocation: Allocation) -> Path:
    """Returns the VMM's root directory. The jailer dictates the path below `jail`."""
    return allocation.directory / "jail" / FIRECRACKER / allocation.id / "root"


class MicroVm(Machine):
    own_kernel = True

    def __init__(
        self,
        allocation: Allocation,
        pid: int,
        network: NetworkNamespace,
        console: Console | None,
        timeout: float,
    ) -> None:
        super().__init__(allocation, pid, network, console)
        # A socket's path may have 108 bytes, and a data directory's may be longer.
        jail = os.open(jail_of(allocation), os.O_PATH)
        allocation.descriptors.callback(os.close, jail)
        self.api = Api(f"/proc/self/fd/{jail}/{SOCKET}", timeout)

    async def halt(self) -> None:
        self.halted = True
        await self._even_if_held(self.api.patch("/vm", state="Paused"))

    async def proceed(self) -> None:
        await self._even_if_held(self.api.patch("/vm", state="Resumed"))
        self.halted = False

    async def usage(self, size: Size) -> Usage:
        return await self.agent.usage()

    async def disk_used(self) -> int:
        return (await self.agent.usage()).disk_used

    async def trim(self) -> None:
        with await asyncio.to_thread(io.FileIO, self.disk, "r+") as disk:
            await trimming.trim_through(self.agent, disk)

    def dump_size(self, size: Size) -> int:
        whole = size.memory_mb * 2**20
        if not (self.allocation.directory / MEMORY).exists():
            return whole
        # A page that the guest has given back still counts as changed.
        return min(self.allocation.cgroup.peak_memory() or whole, whole)

    async def dump_memory(self, size: Size) -> None:
        with contextlib.ExitStack() as room:
            needed = await asyncio.to_thread(self.dump_size, size)
            reservation = self.allocation.store.room.reserved(needed, "saving the sandbox")
            await asyncio.to_thread(room.enter_context, reservation)
            await self._even_if_held(self._dump_memory())

    async def _even_if_held(self, call: Coroutine[None, None, None]) -> None:
        asking = asyncio.create_task(call)
        try:
            while not (await asyncio.wait([asking], timeout=0.1))[0]:
                if self.is_held:  # The guard stops it again if the guest writes.
                    self.signal(signal.SIGCONT)
            await asking
        finally:
            asking.cancel()

    async def _dump_memory(self) -> None:
        try:
            is_diff = await asyncio.to_thread(self._offer_drafts)
            await self.api.within(_DUMP_SECONDS).put(
                "/snapshot/create",
                snapshot_type="Diff" if is_diff else "Full",
                snapshot_path=_draft(STATE),
                mem_file_path=_draft(MEMORY),
            )
            await asyncio.to_thread(self._keep_drafts)
        finally:
            await asyncio.to_thread(self.remove_drafts)

    def _offer_drafts(self) -> bool:
        """Links new files into the jail. A link stays outside, so the VMM cannot swap them."""
        home = self.allocation.directory
        self.remove_drafts()
        if has_last := (home / MEMORY).exists():
            clone(home / MEMORY, home / _draft(MEMORY))
        uid = (home / DISK).stat().st_uid
        for name in (MEMORY, STATE):
            # Firecracker forgets which pages have changed even if it fails, or the server dies.
            # With the last image gone, the next attempt writes them all.
            (home / name).unlink(missing_ok=True)
            (home / _draft(name)).touch()
            os.chown(home / _draft(name), uid, uid)
            os.link(home / _draft(name), jail_of(self.allocation) / _draft(name))
        return has_last

    def _keep_drafts(self) -> None:
        home = self.allocation.directory
        for name in (STATE, MEMORY):
            clone(home / _draft(name), copy := home / _draft(f"own-{name}"))
            checkpoint.seal(copy)
            copy.rename(home / name)

    def remove_drafts(self) -> None:
        for directory in (self.allocation.directory, jail_of(self.allocation)):
            for draft in directory.glob(_draft("*")):
                draft.unlink()


def _draft(name: str) -> str:
    return f"{name}.draft"
