"""The sandbox that a build works in, and how an action is run in it."""

import asyncio
import contextlib
import os
from pathlib import Path

from core.builds.logs import BuildLog
from core.builds.recipe import Action
from core.guest import TRUST_SCRIPT
from core.guest.client import Guest
from core.guest.model import OUT_OF_MEMORY, Command, Ended, Output
from core.machines import guest_kit
from core.model.checkpoint_id import CheckpointId
from core.model.errors import BuildFailed, HostFull, Unauthorized
from core.model.sandbox import Sandbox, Size
from core.model.template import Defaults
from core.sandboxes.drafts import Drafts
from core.sandboxes.scratch import Scratch
from core.templates.model import Entry, Template

# The server's scripts run in the tools disk's shell, so they need nothing from the image.
_SHELL = (f"{guest_kit.TOOLS}/bin/busybox", "sh", "-c")
SCRIPTS = {path.stem: path.read_text() for path in Path(__file__).with_name("scripts").iterdir()}
SCRIPTS["hand_over"] = TRUST_SCRIPT.read_text() + SCRIPTS["hand_over"]
_SYSTEM_PATH = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
_QUOTED = 1000


class BuildSandbox:
    def __init__(self, scratch: Scratch, drafts: Drafts, template: Entry, log: BuildLog) -> None:
        self._scratch, self._drafts, self._template, self._log = scratch, drafts, template, log
        self._sandbox: Sandbox | None = None
        self.last_id = ""  # Of the latest sandbox, even if it is closed.

    @property
    def is_open(self) -> bool:
        return self._sandbox is not None

    @property
    def guest(self) -> Guest:
        assert self._sandbox
        return self._scratch.guest(self._sandbox)

    async def open(self, source: Template | CheckpointId, size: Size, defaults: Defaults) -> None:
        """Starts a new sandbox in place of any current one. It waits while the host is full."""
        said = False
        while True:
            await self.close()
            self._sandbox = await self._drafts.for_build(self._template, size, defaults)
            self.last_id = self._sandbox.id
            try:
                return await self._scratch.start(self._sandbox, source)
            except HostFull as error:
                if not said:
                    self._log.say(f"Waiting for room on the host: {error}.")
                said = True
            await asyncio.sleep(1)

    async def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            await self._scratch.stop(sandbox)

    async def perform(self, action: Action) -> bool:
        """Runs an action. Returns False if a built-in script did only part of its work."""
        if is_script := action.script != "run":
            argv = [*_SHELL, SCRIPTS[action.script], action.script, *action.args]
            what, env = "", _SYSTEM_PATH
        else:
            argv = ["/bin/bash", "-l", "-c", *action.args]
            what, env = f"failed to run command '{action.args[0][:_QUOTED]}': ", dict(action.env)
        command = Command(argv, env, action.cwd or "~", action.user)
        try:
            ended, errors = await self._run(command, mark_warnings=is_script)
        except Unauthorized as error:
            raise BuildFailed(f"{what}command failed: unauthenticated: {error}") from None
        if (status := ended.status) and not (is_script and status == os.EX_TEMPFAIL):
            outcome = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            cause = f": {OUT_OF_MEMORY}" if ended.out_of_memory else ""
            raise BuildFailed((f"{what}{outcome}" if what else errors or outcome) + cause)
        return not status

    async def save(self, checkpoint: CheckpointId, *, memory: bool = False) -> None:
        assert self._sandbox
        await self._scratch.save(self._sandbox, checkpoint, memory=memory)

    async def _run(self, command: Command, *, mark_warnings: bool) -> tuple[Ended, str]:
        """Runs a command and logs its output. Returns how it ended, and the end of its stderr."""
        errors = b""
        async with contextlib.aclosing(self.guest.start(command)) as events:
            async for event in events:
                if isinstance(event, Output):
                    self._log.show(event, mark_warnings=mark_warnings)
                    if event.stream == "stderr":
                        errors = (errors + event.data)[-_QUOTED:]
                elif isinstance(event, Ended):
                    return event, errors.decode(errors="replace").strip()
        raise BuildFailed("the command's end was lost")
