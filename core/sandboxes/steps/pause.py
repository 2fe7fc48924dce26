"""Freezing a running sandbox in memory, and suspending it to disk."""

import dataclasses
import logging

from core.model.errors import Busy, Unavailable
from core.model.sandbox import Pause, Sandbox
from core.model.states import Trigger
from core.sandboxes.steps.context import Context


async def pause(
    ctx: Context, sandbox: Sandbox, *, memory: bool, strict: bool, may_save: bool = True
) -> Sandbox:
    """Without its memory, it is suspended at once. If this fails, the sandbox runs on."""
    slot = ctx.node.slot(sandbox.id)
    no_grace = ctx.node.saves_memory and not ctx.settings.pause_grace
    at_once = not memory or (no_grace and may_save)
    sends_files = may_save and not at_once and ctx.ownership.sends_paused_files
    if at_once:
        await slot.check_room_to_save(memory=memory)
    trouble = await slot.freeze(strict=strict or not memory, shut_out=True)
    try:
        if may_save and not (at_once or sends_files):  # Those two flush for themselves.
            await ctx.flush_attachments(sandbox)
        saved = await ctx.save(sandbox, memory=memory) if at_once else sandbox
        saved = await send_files(ctx, saved) if sends_files else saved
        trigger = Trigger.SUSPEND if at_once else Trigger.FREEZE
        how = Pause(memory, isinstance(trouble, Busy), sends_files)
        paused = await ctx.record_pause(saved, trigger, how)
    except BaseException as error:
        await slot.thaw()
        await ctx.checkpoints.remove(sandbox.checkpoint)
        if type(error) is Unavailable:
            raise Unavailable(f"{error}, so the sandbox is not paused and runs on") from None
        raise
    ctx.journal.say(paused, _describe(at_once, memory, ctx.node.saves_memory))
    if trouble:
        message = f"Its latest writes may be in memory alone, since {trouble}."
        ctx.journal.say(paused, message, logging.WARNING)
    if at_once:
        await ctx.try_to_release(paused)
    return paused


async def finish_pause(ctx: Context, sandbox: Sandbox) -> Sandbox:
    """Sends the files of a sandbox that had to be frozen without that, if they are owed."""
    if not (sandbox.pause and ctx.has_files_to_send(sandbox)):
        return sandbox
    stored = dataclasses.replace(sandbox.pause, is_stored=True)
    return await ctx.record(await send_files(ctx, sandbox), pause=stored)


async def suspend(ctx: Context, frozen: Sandbox, *, memory: bool = True) -> Sandbox:
    """If this fails, the sandbox stays frozen."""
    assert frozen.pause
    how = frozen.pause if memory else Pause(memory=False)
    if memory or not frozen.pause.is_stored:
        await ctx.node.slot(frozen.id).check_room_to_save(memory=memory)
        frozen = await ctx.save(frozen, memory=memory)
    suspended = await ctx.record(frozen, Trigger.SUSPEND, pause=how)
    ctx.journal.say(suspended, "Suspended to disk." if memory else "Its memory was dropped.")
    await ctx.try_to_release(suspended)
    return suspended


async def send_files(ctx: Context, frozen: Sandbox) -> Sandbox:
    """This checkpoint lasts only while the disk holds still, so it needs no room."""
    try:
        return await ctx.save(frozen, memory=False)
    finally:
        await ctx.checkpoints.remove(frozen.checkpoint)


def _describe(at_once: bool, memory: bool, saves_memory: bool) -> str:
    if not memory:
        return "Paused with its files alone."
    if not saves_memory:
        return "Paused. A container stays frozen in memory, which a restart of the host loses."
    return "Paused, and suspended to disk." if at_once else "Paused."
