"""The sandbox's contexts. Each queues cells, interrupts them, and replaces a dead kernel."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Iterator

from . import events, languages, limits
from .cell import Cell
from .errors import KernelFailed, NoSuchContext, TooMany
from .kernel import Kernel
from .languages import Language

HOME = "/home/user"
_LOOK_SECONDS = 0.1
_REMOVED = "Its context was removed."


class Context:
    def __init__(self, language: Language, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._kernel: Kernel | None = None
        self._turn = asyncio.Lock()
        self._runs: dict[asyncio.Task[None], Cell] = {}
        self._is_closed = False

    async def start(self) -> None:
        async with self._turn:
            await self._running_kernel()

    async def restart(self) -> None:
        self._drop_kernel("Its context was restarted.")
        await self.start()

    def close(self) -> None:
        self._is_closed = True
        self._drop_kernel(_REMOVED)

    def submit(self, cell: Cell) -> None:
        if len(self._runs) >= limits.QUEUED_CELLS:
            raise TooMany(
                f"This context already has {limits.QUEUED_CELLS} cells running or waiting. "
                "Wait for them, or create another context."
            )
        # Use a separate task, because the kernel must become idle even if the client disconnects.
        run = asyncio.create_task(self._run(cell))
        self._runs[run] = cell
        run.add_done_callback(self._runs.pop)

    async def _run(self, cell: Cell) -> None:
        try:
            async with self._turn:
                if self._kernel and self._kernel.fate:
                    notice = f"The kernel was replaced and its state is lost. {self._kernel.fate}\n"
                    cell.emit(events.output("stderr", notice))
                kernel = await self._running_kernel()
                if not cell.is_abandoned:
                    kernel.submit(cell)
                    await self._see_through(kernel, cell)
        except KernelFailed as error:
            cell.emit(events.error("KernelDied", str(error)))
        finally:
            cell.end()

    async def _see_through(self, kernel: Kernel, cell: Cell) -> None:
        deadline = None
        while not kernel.idle.is_set():
            if deadline is None:
                if cell.is_abandoned:
                    deadline = await self._interrupt(kernel)
            elif time.monotonic() > deadline and self._is_awaited():
                kernel.kill("An abandoned cell did not stop when it was interrupted.")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(kernel.idle.wait(), _LOOK_SECONDS)
        if kernel.fate and not cell.is_abandoned:  # Otherwise the next cell reports the loss.
            self._kernel = None
            raise KernelFailed(
                f"The kernel ended during this cell; its state is lost. {kernel.fate}"
            )

    async def _interrupt(self, kernel: Kernel) -> float:
        """Interrupts the running cell, and returns the time by which it should have stopped."""
        deadline = time.monotonic() + limits.INTERRUPT_SECONDS
        while not kernel.idle.is_set() and time.monotonic() < deadline:
            if kernel.is_executing:
                kernel.interrupt()
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return deadline

    def _is_awaited(self) -> bool:
        return any(not cell.is_abandoned for cell in self._runs.values())

    async def _running_kernel(self) -> Kernel:
        if self._is_closed:
            raise KernelFailed(f"The kernel has ended. {_REMOVED}")
        kernel = self._kernel
        if kernel is None or kernel.fate:
            kernel = self._kernel = Kernel(self.language, self.cwd)
            try:
                await kernel.start()
            except BaseException:
                self._kernel = None
                raise
        return kernel

    def _drop_kernel(self, reason: str) -> None:
        if self._kernel:
            self._kernel.kill(reason)
            self._kernel = None


class Contexts:
    """Keeps the contexts, including the default context of each language."""

    def __init__(self) -> None:
        self._by_id: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        for language in languages.FAMILIES.values():
            self.default(language)

    def __iter__(self) -> Iterator[Context]:
        return iter(self._by_id.values())

    def default(self, language: Language) -> Context:
        """Returns the language's default context, whose kernel starts when its first cell runs."""
        if language.family not in self._defaults:
            context = Context(languages.FAMILIES[language.family], HOME)
            self._defaults[language.family] = self._by_id[context.id] = context
        return self._defaults[language.family]

    def get(self, context_id: str) -> Context:
        if context_id not in self._by_id:
            raise NoSuchContext(f"Context {context_id:.100} not found. List or create contexts.")
        return self._by_id[context_id]

    async def create(self, language: Language, cwd: str) -> Context:
        if len(self._by_id) - len(self._defaults) >= limits.CONTEXTS:
            raise TooMany(f"A sandbox may create {limits.CONTEXTS} contexts. Remove one first.")
        context = Context(language, cwd)
        self._by_id[context.id] = context
        try:
            await context.start()
        except BaseException:
            self.remove(context)
            raise
        return context

    def remove(self, context: Context) -> None:
        context.close()
        self._by_id.pop(context.id, None)
        if self._defaults.get(context.language.family) is context:
            del self._defaults[context.language.family]
