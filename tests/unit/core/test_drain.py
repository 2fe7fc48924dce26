"""The order of a drain's work, with steps that only note that they ran."""

import asyncio
import os
from types import SimpleNamespace

from core.sandboxes.cluster.handover import Handover
from core.sandboxes.locks import Locks


def drain(count, timeout, files_take):
    left, steps = {number: SimpleNamespace(id=number, pause=None) for number in range(count)}, []

    async def own():
        return list(left.values())

    async def reconcile(number, leaving):
        await files_take(number)
        steps.append("files")
        if await leaving():
            steps.append("memory")
            del left[number]

    async def run():
        records, locks = SimpleNamespace(own=own), Locks()
        ctx = SimpleNamespace(node=SimpleNamespace(), records=records, locks=locks)
        await Handover(ctx, SimpleNamespace(reconcile=reconcile), None).drain(timeout)
        await locks.drain()

    asyncio.run(run())
    return steps


def test_every_sandboxs_files_are_begun_before_any_memory():
    steps = drain(2000, 600, lambda number: asyncio.sleep(0))
    assert steps.count("files") == steps.count("memory") == 2000
    # Only those whose files were already on their way can end after the first memory.
    assert steps.index("memory") >= 2000 - 4 * os.cpu_count()


def test_no_memory_is_begun_once_the_time_is_up():
    assert drain(3, 0.01, lambda number: asyncio.sleep(0.05 * (number + 1))) == ["files"] * 3
