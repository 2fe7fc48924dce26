"""What keeps a sandbox from running on a node that the cluster has given up on. All blocks.

The server cannot see to that, since it may be the part that has died. So a small process of its
own, the `deadman`, freezes all the node's sandboxes when the lease runs out. API replicas wait for
longer than the lease before they let another node have them.
"""

import os
import subprocess
import sys

from core.host import linux, programs
from core.sandboxes.cluster import deadman
from core.storage.data_dir import DataDir


class Fence:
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
