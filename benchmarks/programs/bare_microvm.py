"""DATA_DIR: restores that server's `base` with no engine around it, and prints the milliseconds.

The time is that of the jailer, the snapshot's load and a first command. The files, user ids and
network are made before it starts.
"""

import asyncio
import sys
import time
import types
from pathlib import Path
from typing import cast

from core.machines.allocation import Allocation
from core.machines.checkpoints.checkpoint import MEMORY, STATE
from core.machines.firecracker import vmm
from core.machines.firecracker.boot import TOOLS
from core.storage.data_dir import DataDir
from core.storage.store import Store


async def restore(allocation: Allocation, origin: Path) -> float:
    saved = allocation.fill(origin, memory=True).vm
    assert saved
    vmm.lay_out(allocation)
    shared = {name: allocation.directory / name for name in (STATE, MEMORY, TOOLS)}
    began = time.perf_counter()
    vm = await vmm.start(allocation, saved.size, shared, 240)
    memory = {"backend_type": "File", "backend_path": MEMORY}
    await vm.api.put("/snapshot/load", snapshot_path=STATE, mem_backend=memory, resume_vm=True)
    await vm.wait_until(lambda: vm.agent.rehearse("user"), 240)
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    data = DataDir(Path(sys.argv[1]))
    (base,) = (data.store / "origins").iterdir()
    store = cast(Store, types.SimpleNamespace(path=data.store, data=data))
    for _ in range(2):  # The first warms this process up, as the server's is.
        time.sleep(3)
        try:
            milliseconds = asyncio.run(restore(bare := Allocation("bare", store), base))
        finally:
            bare.remove()
    print(milliseconds)
