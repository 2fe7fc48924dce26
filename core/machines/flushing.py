"""Getting running sandboxes' writes onto their disks, from a process that is not their server."""

import asyncio
import contextlib
import io
import logging
from collections.abc import Iterable
from pathlib import Path

from core.guest.agent import wire
from core.guest.client import Guest
from core.guest.connection import Pool
from core.host.cgroups import Cgroup
from core.machines import trimming
from core.machines.checkpoints.checkpoint import DISK
from core.model.errors import SpaceError
from core.network import link
from core.network.namespace import NetworkNamespace
from core.storage.data_dir import DataDir

log = logging.getLogger(__name__)

_AT_ONCE, _PATIENCE = 16, 60


async def flush(data: DataDir, sandbox_ids: Iterable[str]) -> None:
    """Trims them too. One that does not answer gets a warning, so that it stops no backup."""
    turns, containers = asyncio.Semaphore(_AT_ONCE), data.runtime() == "container"

    async def flush_one(sandbox_id: str) -> None:
        disk = data.store / "sandboxes" / sandbox_id / DISK
        try:
            async with turns:
                if containers:
                    await asyncio.to_thread(trimming.trim_mounted, disk)
                else:
                    async with asyncio.timeout(_PATIENCE):
                        await _flush_microvm(disk, data.cgroup.child(sandbox_id))
        except FileNotFoundError:  # It is no longer running.
            pass
        except (SpaceError, OSError) as error:
            message = "Sandbox %s did not flush its disk, so its latest writes may be missing: %r"
            log.warning(message, sandbox_id, error)

    await asyncio.gather(*map(flush_one, sandbox_ids))


async def _flush_microvm(path: Path, cgroup: Cgroup) -> None:
    with contextlib.ExitStack() as opened:
        disk = opened.enter_context(io.FileIO(path, "r+"))
        if not (pids := cgroup.pids()):
            return
        network = opened.enter_context(contextlib.closing(NetworkNamespace.of_process(pids[0])))
        pool = Pool(network.tcp_socket, (link.GUEST_ADDRESS, wire.PORT))
        agent = Guest(opened.enter_context(contextlib.closing(pool)))
        await trimming.trim_through(agent, disk)
