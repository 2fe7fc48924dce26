"""The two halves of a move between nodes, of which clients notice only a delay."""

from collections.abc import Awaitable, Callable

from core.machines.slot import Phase
from core.model.errors import Busy, Unrestorable
from core.model.sandbox import Pause, Sandbox
from core.model.states import Trigger
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.pause import send_files
from core.sandboxes.steps.resume import resume

# Goes to the back of a drain's queue. Returns False if the drain has ended meanwhile.
Requeue = Callable[[], Awaitable[bool]]


async def depart(ctx: Context, sandbox: Sandbox, requeue: Requeue) -> None:
    """Saves a running sandbox for another node to carry on. If this fails, it runs on here.

    The host may be shutting down, so every sandbox's files are stored before any memory is.
    """
    slot, memory = ctx.node.slot(sandbox.id), ctx.node.saves_memory
    await slot.check_room_to_save(memory=False)
    try:
        await slot.drain_clients()
        trouble = await slot.freeze(strict=False, shut_out=True)
        if memory:
            sandbox = await ctx.record(await send_files(ctx, sandbox))
            if not await requeue():
                slot.phase = Phase.LEFT
                return
            await slot.check_room_to_save(memory=True)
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
