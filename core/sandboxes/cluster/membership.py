"""A node's place in the cluster: joining, the heartbeat that renews its lease, and leaving."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import subprocess
import sys
from collections.abc import AsyncIterator

from core.host import linux, programs
from core.host.periodic import repeat
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.model.errors import Unavailable
from core.sandboxes.cluster import deadman
from core.sandboxes.cluster.members import Member, Members, Phase
from core.sandboxes.node import Node
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.storage.data_dir import DataDir

log = logging.getLogger(__name__)

_MOST_CACHED = 200


class Fence:
    """Keeps a sandbox from running on a node that the cluster has given up on. All of it blocks.

    The server cannot see to that, since it may be the part that has died. So a small process of its
    own, the `deadman`, freezes all the node's sandboxes when the lease runs out. API replicas wait
    for longer than the lease before they let another node have them.
    """

    def __init__(self, data: DataDir) -> None:
        self._data = data

    def extend(self, deadline: float) -> None:
        """Lets the sandboxes run until then, by `deadman.now`."""
        data = self._data
        data.lease.parent.mkdir(exist_ok=True)
        data.lease.touch(0o600)
        with linux.opened(data.lease, os.O_WRONLY) as lease:
            os.pwrite(lease, deadman.DEADLINE.pack(deadline), 0)
        freezer = data.cgroup.freezer()
        if not data.fence_cgroup.pids():
            data.fence_cgroup.create()
            program = [sys.executable, "-IS", deadman.__file__, str(data.lease), *map(str, freezer)]
            subprocess.run(data.fence_cgroup.wrap(*program), check=True, **programs.detached())
        if deadman.now() < deadline:
            data.cgroup.thaw()

    def kill_all(self) -> None:
        """They die without running another instruction."""
        self._data.cgroup.freezer()
        self._data.cgroup.freeze()
        self._data.cgroup.kill()

    def remove(self) -> None:
        self._data.fence_cgroup.destroy()
        self._data.lease.unlink(missing_ok=True)


@dataclasses.dataclass(eq=False)
class Membership:
    _me: Member
    _members: Members  # On a connection of its own, so that no load can delay a heartbeat.
    _fence: Fence
    _node: Node
    _pool: Pool
    _reconciler: Reconciler
    _checkpoints: SharedCheckpointStore

    def __post_init__(self) -> None:
        self._beating = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Sandboxes that are left at the end may run for one more lease."""
        await self._beat()
        heart = asyncio.create_task(repeat(self._beat, 1))
        try:
            yield
        finally:
            async with self._beating:
                heart.cancel()
            with contextlib.suppress(Unavailable):
                if await self._members.leave(self._me.id):
                    await asyncio.to_thread(self._fence.remove)

    async def enter(self, phase: Phase) -> None:
        await self.take_stock()
        self._me = dataclasses.replace(self._me, phase=phase)
        with contextlib.suppress(Unavailable):  # A later beat will say so.
            await self._beat()

    async def take_stock(self) -> None:
        """Runs apart from the heartbeat, which a slow disk must not delay."""
        cached = (await self._checkpoints.cached())[:_MOST_CACHED]
        (vacancies, load), warm = await self._node.capacity(), self._pool.stock()
        self._me = dataclasses.replace(
            self._me, vacancies=vacancies, load=load, warm=warm, cached=cached
        )

    async def _beat(self) -> None:
        async with self._beating:
            began = deadman.now()  # No replica can have seen this beat any sooner.
            if not (is_member := await self._members.renew(self._me)):
                await asyncio.to_thread(self._fence.kill_all)
                await self._members.join(self._me)
            await asyncio.to_thread(self._fence.extend, began + self._me.lease)
        if not is_member and self._me.phase is not Phase.STARTING:
            log.error("This node counted as lost. It has ended its sandboxes, and rejoined.")
            self._pool.discard()
            self._reconciler.reconcile_all()
