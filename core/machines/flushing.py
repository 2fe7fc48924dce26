"""Flushing sandboxes' writes to their disks from outside the server, as a backup has to."""

import asyncio
import contextlib
import io
import logging
from collections.abc import Mapping
from pathlib import Path

from core.guest.agent import wire
from core.guest.client import Guest
from core.guest.connection import Pool
from core.host.cgroups import Cgroup
from core.machines import trimming
from core.machines.checkpoints.checkpoint import DISK
from core.model.errors import SpaceError
from core.model.states import State
from core.network import link
from core.network.namespace import NetworkNamespace
from core.storage.data_dir import DataDir

log = logging.getLogger(__name__)

_AT_ONCE, _TIMEOUT = 16, 60


async def flush(data: DataDir, states: Mapping[str, str]) -> None:
    """Takes each sandbox's state by its id, and flushes and trims the disks that need it."""
    limit, containers = asyncio.Semaphore(_AT_ONCE), data.runtime() == "container"
    # A paused microVM cannot answer, and it flushed its disk when it was paused.
    unflushed = (State.RUNNING, State.PAUSED) if containers else (State.RUNNING,)

    async def flush_one(sandbox_id: str) -> None:
        disk = data.store / "sandboxes" / sandbox_id / DISK
        try:
            async with limit:
                if containers:
                    await asyncio.to_thread(trimming.trim_mounted, disk)
                else:
                    async with asyncio.timeout(_TIMEOUT):
                        await _flush_microvm(disk, data.cgroup.child(sandbox_id))
        except FileNotFoundError:  # It is no longer running.
            pass
        except (SpaceError, OSError) as error:  # One sandbox must not stop the whole backup.
            message = "Sandbox %s did not flush its disk, so its latest writes may be missing: %r"
            log.warning(message, sandbox_id, error)

    await asyncio.gather(*(flush_one(each) for each in states if states[each] in unflushed))


async def _flush_microvm(path: Path, cgroup: Cgroup) -> None:
    with contextlib.ExitStack() as opened:
        disk = opened.enter_context(io.FileIO(path, "r+"))
        if not (pids := cgroup.pids()):
            return
        network = opened.enter_context(contextlib.closing(NetworkNamespace.of_process(pids[0])))
        pool = Pool(network.tcp_socket, (link.GUEST_ADDRESS, wire.PORT))
        agent = Guest(opened.enter_context(contextlib.closing(pool)))
        await trimming.trim_through(agent, disk)
