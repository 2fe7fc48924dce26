"""Rescuing the files of a sandbox whose machine has stopped by itself."""

import dataclasses
import logging

from core.model.sandbox import Pause, Sandbox
from core.model.states import State, Trigger
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.delete import delete


async def current(ctx: Context, sandbox_id: str) -> Sandbox | None:
    """The sandbox's record, once that accounts for any death of its machine."""
    if (sandbox := await ctx.records.get(sandbox_id)) is None:
        return None
    ctx.ownership.check(sandbox)
    if sandbox.state.has_machine and not ctx.node.is_alive(sandbox_id):
        return await _salvage(ctx, sandbox)
    return await _catch_up(ctx, sandbox) if ctx.ownership.was_left_behind(sandbox) else sandbox


async def _salvage(ctx: Context, sandbox: Sandbox) -> Sandbox | None:
    kills = sandbox.state is State.RUNNING and sandbox.lifecycle.on_timeout == "kill"
    if kills and sandbox.ends_at <= ctx.clock.now():
        await delete(ctx, sandbox, "It reached its deadline.", "timeout")
        return None
    if await ctx.node.salvage(sandbox):
        sandbox, kept = await ctx.send(sandbox), "its files"
    elif sandbox.stored:
        kept = "the files that were last stored, since its disk is missing"
    else:
        await delete(ctx, sandbox, "Its machine stopped, and its disk is missing.")
        return None
    sandbox = await ctx.record_pause(sandbox, Trigger.LOSE_MACHINE, Pause(memory=False))
    message = (
        "Its machine stopped: it died, or the host restarted. Its processes have ended. "
        f"It is paused with {kept}, and connecting boots it again."
    )
    ctx.journal.say(sandbox, message, logging.ERROR)
    await ctx.try_to_release(sandbox)
    return sandbox


async def _catch_up(ctx: Context, sandbox: Sandbox) -> Sandbox:
    """This node is back after it counted as lost, and may have the sandbox's latest files."""
    assert sandbox.pause
    as_before = dataclasses.replace(sandbox.pause, left_on=None)
    if await ctx.node.salvage(sandbox):
        sandbox = await ctx.record(await ctx.send(sandbox), pause=Pause(memory=False))
        ctx.journal.say(sandbox, "Its node is back, so it has its latest files again.")
    else:
        sandbox = await ctx.record(sandbox, pause=as_before)
    await ctx.try_to_release(sandbox)
    return sandbox
