"""Deleting a sandbox, in whatever state."""

from core.model.sandbox import Sandbox
from core.model.states import Trigger
from core.sandboxes.journal import Kind
from core.sandboxes.steps.context import Context


async def delete(ctx: Context, sandbox: Sandbox, why: str) -> None:
    sandbox = await ctx.record(sandbox, Trigger.DELETE, request_key=None)
    ctx.journal.say(sandbox, why, kind=Kind.ENDED)
    await clear_away(ctx, sandbox)


async def clear_away(ctx: Context, deleted: Sandbox) -> None:
    await ctx.node.release(deleted.id)
    await ctx.ownership.publish_log()
    await ctx.checkpoints.remove(deleted.checkpoint)
    await ctx.records.forget(deleted.id)
    ctx.index.forget(deleted.id)
