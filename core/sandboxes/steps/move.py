"""The two halves of a move between nodes, of which clients notice only a delay."""

from core.model.errors import Busy, Unrestorable
from core.model.sandbox import Pause, Sandbox
from core.model.states import Trigger
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.resume import resume


async def depart(ctx: Context, sandbox: Sandbox) -> None:
    """Saves a running sandbox for another node to carry on. If this fails, it runs on here."""
    slot, memory = ctx.node.slot(sandbox.id), ctx.node.saves_memory
    await slot.check_room_to_save(memory=memory)
    try:
        await slot.drain_clients()
        trouble = await ctx.freeze(slot, strict=False, shut_out=True)
        pause = Pause(memory, isinstance(trouble, Busy))
        await ctx.record(await ctx.save(sandbox, memory=memory), Trigger.MOVE, pause=pause)
    except BaseException:
        await slot.thaw()
        await ctx.checkpoints.remove(sandbox.checkpoint)
        raise
    carried = "memory and processes" if memory else "files alone"
    ctx.journal.say(sandbox, f"Moving to another node, with its {carried}.")
    await ctx.try_to_release(sandbox)


async def arrive(ctx: Context, moving: Sandbox) -> Sandbox:
    """A sandbox that cannot be restored is left suspended, so that its team can decide."""
    assert moving.pause
    try:
        return await resume(ctx, moving, None, memory=moving.pause.memory)
    except Unrestorable:
        return await ctx.record_pause(moving, Trigger.SUSPEND, moving.pause)
