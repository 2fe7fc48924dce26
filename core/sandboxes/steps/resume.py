"""Letting a sandbox run again, from memory or from its checkpoint."""

import contextlib
import logging

from core.model.errors import (
    Busy,
    NotFound,
    SavedUnresponsive,
    SpaceError,
    Unavailable,
    Unrestorable,
)
from core.model.sandbox import Sandbox
from core.model.states import State, Trigger
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.start import after_boot


async def resume(ctx: Context, sandbox: Sandbox, timeout: int | None, *, memory: bool) -> Sandbox:
    """`sandbox` may have a new size and lifecycle. If this fails, it stays as it is."""
    try:
        if sandbox.state is State.PAUSED:
            running = await _unfreeze(ctx, sandbox, timeout)
        else:
            running = await _restore(ctx, sandbox, timeout, memory)
    except Unavailable:
        raise
    except (Unrestorable, NotFound, Busy) as error:
        was_silent = memory and sandbox.pause is not None and sandbox.pause.unresponsive
        if isinstance(error, Busy) and not was_silent:  # The host may merely be slow.
            raise
        ctx.journal.say(sandbox, f"It cannot be restored: {error}", logging.ERROR)
        if not memory or isinstance(error, NotFound):
            raise Unrestorable(f"the sandbox cannot be restored: {error}") from None
        kind = SavedUnresponsive if was_silent else Unrestorable
        raise kind(
            f"the sandbox's memory cannot be restored: {error}. Its files are kept: "
            'resume with on_resume="reboot" (memory: false)'
        ) from None
    # Its processes were frozen until the record was written, so no crash can repeat their work.
    await ctx.node.slot(sandbox.id).thaw()
    await ctx.checkpoints.remove(sandbox.checkpoint)
    ctx.journal.say(running, "Resumed." if memory else "Booted again from its disk.")
    return running


async def _unfreeze(ctx: Context, sandbox: Sandbox, timeout: int | None) -> Sandbox:
    slot = ctx.node.slot(sandbox.id)
    try:
        await slot.proceed()
        return await ctx.record_running(sandbox, Trigger.RESUME, timeout)
    except BaseException:
        with contextlib.suppress(SpaceError, OSError):  # It may have died.
            await slot.halt()
        raise


async def _restore(ctx: Context, sandbox: Sandbox, timeout: int | None, memory: bool) -> Sandbox:
    await ctx.fetch_attachments(sandbox)
    await ctx.ownership.claim(sandbox)
    try:
        await ctx.checkpoints.fetch(sandbox.checkpoint, sandbox.stored)
        await ctx.ownership.claim(sandbox)  # Again, since a download can outlast a lease.
        await ctx.node.start(sandbox, sandbox.checkpoint, ctx.environment(sandbox), memory=memory)
        if not memory:
            await after_boot(ctx, sandbox, must_pass=False)
        return await ctx.record_running(sandbox, Trigger.RESUME, timeout)
    except BaseException:
        await ctx.try_to_release(sandbox)
        raise
