"""Starting a new sandbox."""

import dataclasses
import logging

from core.model.checkpoint_id import CheckpointId
from core.model.errors import SpaceError
from core.model.sandbox import Sandbox
from core.model.states import Trigger
from core.sandboxes.drafts import Draft
from core.sandboxes.startup import start_services, start_up
from core.sandboxes.steps.context import Context
from core.sandboxes.steps.delete import delete
from core.templates.model import Template


async def start(ctx: Context, draft: Draft, timeout: int) -> Sandbox:
    """If this fails, the sandbox is deleted."""
    sandbox, source, memory, is_copy = draft.sandbox, draft.source, draft.memory, draft.is_copy
    if is_copy and isinstance(source, CheckpointId):  # So that it can outlive this node at once.
        sandbox = dataclasses.replace(sandbox, stored=await ctx.checkpoints.key_of(source))
    await ctx.fetch_attachments(sandbox)
    await ctx.records.add(sandbox)
    try:
        env = ctx.environment(sandbox)
        slot = await ctx.node.start(sandbox, source, env, draft.early, memory=memory)
        await slot.thaw()
        if not (memory or draft.early or isinstance(source, Template)):  # `base` starts nothing.
            await after_boot(ctx, sandbox, must_pass=not is_copy)
        return await ctx.record_running(sandbox, Trigger.START, timeout)
    except BaseException:
        await delete(ctx, sandbox, "It failed to start.")
        raise


async def after_boot(ctx: Context, sandbox: Sandbox, *, must_pass: bool) -> None:
    """Only a new sandbox may fail for what it starts: in any other, the files matter more."""
    agent = ctx.node.slot(sandbox.id).machine.agent
    try:
        await start_services(agent, ctx.settings.start_timeout / 2)
        if startup := sandbox.defaults.startup:
            await start_up(agent, startup, sandbox.env, ctx.settings.start_timeout)
    except SpaceError as error:
        if must_pass:
            raise
        ctx.journal.say(sandbox, f"Its template did not start: {error}", logging.WARNING)
