"""Deleting a sandbox, in whatever state."""

from core.model.sandbox import Sandbox
from core.model.states import Trigger
from core.sandboxes.history import Details, KillReason
from core.sandboxes.journal import Kind
from core.sandboxes.steps.context import Context


async def delete(ctx: Context, sandbox: Sandbox, why: str, reason: KillReason = "unknown") -> None:
    """`why` is for the sandbox's log, and `reason` for its event."""
    details = Details(kill_reason=reason)
    sandbox = await ctx.record(sandbox, Trigger.DELETE, details=details, request_key=None)
    ctx.journal.say(sandbox, why, kind=Kind.ENDED)
    await clear_away(ctx, sandbox)


async def clear_away(ctx: Context, deleted: Sandbox) -> None:
    await ctx.node.release(deleted.id)
    await ctx.ownership.publish_log()
    await ctx.checkpoints.remove(deleted.checkpoint)
    await ctx.records.forget(deleted.id)
    ctx.index.forget(deleted.id)
