"""Making a checkpoint of a sandbox that carries on, and rolling back to one."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from core.model.checkpoint_id import CheckpointId
from core.model.sandbox import Pause, Sandbox
from core.model.states import Trigger
from core.sandboxes.steps.context import Context
from core.templates.model import Build


@contextlib.asynccontextmanager
async def captured(
    ctx: Context, sandbox: Sandbox, checkpoint: CheckpointId, *, memory: bool
) -> AsyncIterator[None]:
    """Makes a checkpoint while the sandbox holds still, and removes it if the block fails."""
    slot = ctx.node.slot(sandbox.id)
    await slot.check_room_to_save(memory=memory)
    await slot.freeze(strict=True, shut_out=False)
    try:
        try:
            await slot.save(ctx.checkpoints.path(checkpoint), memory=memory)
        finally:
            await slot.thaw()
        yield
    except BaseException:
        await ctx.checkpoints.remove(checkpoint)
        raise


async def share(ctx: Context, source: Sandbox, checkpoint: CheckpointId, *, memory: bool) -> None:
    """Sends what was `captured` to where other nodes can fetch it. That backs its source up too."""
    if key := await ctx.checkpoints.send(checkpoint, source.team_id, memory=memory):
        await ctx.record(source, stored=key)


async def roll_back(ctx: Context, sandbox: Sandbox, snapshot: Build) -> Sandbox:
    """Leaves the sandbox suspended as the snapshot found it. If this fails, it stays as it is."""
    successor = dataclasses.replace(sandbox, generation=sandbox.generation + 1, size=snapshot.size)
    await ctx.checkpoints.fetch(snapshot.checkpoint)
    try:
        await ctx.checkpoints.copy(snapshot.checkpoint, successor.checkpoint)
        saved = await ctx.send(successor)
        replaced = await ctx.record_pause(saved, Trigger.ROLL_BACK, Pause(snapshot.has_memory))
    except BaseException:
        await ctx.checkpoints.remove(successor.checkpoint)
        raise
    await ctx.try_to_release(replaced)
    await ctx.checkpoints.remove(sandbox.checkpoint)
    return replaced
