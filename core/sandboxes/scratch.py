"""Sandboxes with no record, in which templates are built. The next server would remove them."""

from core.guest.client import Guest
from core.machines.launcher import Source
from core.model.checkpoint_id import CheckpointId
from core.model.sandbox import Sandbox
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.steps import snapshot
from core.sandboxes.steps.context import Context
from core.templates.model import Template


class Scratch:
    """Each change runs to its end, even if the caller is cancelled."""

    def __init__(self, ctx: Context, reconciler: Reconciler) -> None:
        self._ctx, self._reconciler = ctx, reconciler

    async def start(self, sandbox: Sandbox, source: Source) -> None:
        """Whether this succeeds or fails, `stop` must follow."""

        async def start() -> None:
            await self._reconciler.make_room()
            env, memory = self._ctx.environment(sandbox), isinstance(source, Template)
            await (await self._ctx.node.start(sandbox, source, env, memory=memory)).thaw()
            slot = self._ctx.node.slot(sandbox.id)  # It has no log and no events.
            (machine := slot.machine).guest.report = lambda _: None
            machine.guest.report_failure = slot.report_peak_memory = None
            machine.guest.report_oom_kills = machine.agent.report_oom_kills = None

        await self._ctx.locks.finish(start())

    def guest(self, sandbox: Sandbox) -> Guest:
        return self._ctx.node.slot(sandbox.id).machine.guest

    async def save(self, sandbox: Sandbox, checkpoint: CheckpointId, *, memory: bool) -> None:
        async def save() -> None:
            async with snapshot.captured(self._ctx, sandbox, checkpoint, memory=memory):
                pass

        await self._ctx.locks.finish(save())

    async def stop(self, sandbox: Sandbox) -> None:
        await self._ctx.locks.finish(self._ctx.node.release(sandbox.id))
