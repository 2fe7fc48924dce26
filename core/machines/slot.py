"""All that this host has of one sandbox. Releasing the slot releases everything."""

import asyncio
import contextlib
import enum
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from core.host.files import full_disk_named
from core.machines.allocation import Allocation
from core.machines.machine import Machine
from core.machines.trimming import Trimmer
from core.model.errors import Busy, DiskFull, SandboxGone, SpaceError
from core.model.sandbox import Size
from core.storage.room import Verdict, no_room

log = logging.getLogger(__name__)

_DISK_TO_SAVE = 32 * 2**20  # On top of a memory image.

Call = Callable[[], Awaitable[object]]


class Phase(enum.Enum):
    LAID_OUT = enum.auto()  # In the warm pool, with a cgroup, user ids and network but no machine.
    WARM = enum.auto()  # In the warm pool, with a machine in which no user's code has run.
    STARTING = enum.auto()
    RUNNING = enum.auto()
    FROZEN = enum.auto()  # Clients are kept out. It may be on its way to being frozen.
    LEFT = enum.auto()  # Frozen by a drain that ran out of time. Only the next server thaws it.
    THAWING = enum.auto()  # It should run, but clients are not let in yet.
    STALLED = enum.auto()  # Clients are let in, but its agent has not confirmed the thaw.
    STOPPED = enum.auto()  # Its machine has ended, and its disk may be all that is left.


class Slot:
    size: Size  # Once it has a machine.

    def __init__(self, allocation: Allocation, phase: Phase, timeout: float, on_stop: Call) -> None:
        """A guest gets `timeout` seconds for a step that is work, and a fifth of that to answer."""
        self.id, self.allocation, self.phase = allocation.id, allocation, phase
        self.step_timeout, self.answer_timeout = timeout, timeout / 5
        self.team_id = ""  # A slot in the warm pool has none.
        self.warn: Callable[[str], None] = lambda _: None  # Writes to the sandbox's own log.
        self.report_peak_memory: Callable[[int], None] | None = None  # As its machine ends.
        self.lacks_attachments = False  # It was adopted while its record could not be decrypted.
        self.announced = Verdict.FREE  # The guard's last verdict that its clients were told of.
        self.trimmer = Trimmer()
        self.background: dict[str, asyncio.Task[None]] = {}  # By what each task does.
        self._machine: Machine | None = None
        self._on_stop = on_stop

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            raise SandboxGone
        return self._machine

    @property
    def has_machine(self) -> bool:
        return self._machine is not None

    @property
    def is_alive(self) -> bool:
        return self._machine is not None and not self._machine.has_exited()

    @property
    def is_pooled(self) -> bool:
        return self.phase in (Phase.LAID_OUT, Phase.WARM)

    @property
    def is_awake(self) -> bool:
        """Whether clients may reach it."""
        return self.phase in (Phase.RUNNING, Phase.STALLED)

    def hold(self, machine: Machine, size: Size, on_death: Callable[[str], object]) -> None:
        def died() -> None:
            log.warning("Sandbox %s died. It last said: %s", self.id, machine.console_tail())
            self._mark_stopped()
            on_death(self.id)

        self._machine, self.size = machine, size
        machine.on_exit(died)

    def let_go(self) -> None:
        """Ends the server's calls and tasks. The machine runs on, for the next server to adopt."""
        for task in self.background.values():
            task.cancel()
        if machine := self._machine:
            self._machine = None
            machine.close()

    async def release(self) -> None:
        """Kills the machine, and frees whichever parts exist. May be repeated."""
        await self._detach()
        await asyncio.to_thread(self.allocation.remove)

    async def ask(self, call: Call, timeout: float | None = None) -> SpaceError | None:
        """Makes a call that a guest could leave unanswered for ever. Returns what went wrong."""
        machine, timeout = self.machine, timeout or self.answer_timeout
        try:
            async with asyncio.timeout(min(timeout, 1) if machine.is_held else timeout):
                await call()
        except DiskFull as error:
            return error
        except (TimeoutError, SpaceError):
            return no_room() if machine.is_held else Busy("the sandbox's agent does not answer")
        return None

    async def peak_memory(self) -> int:
        """The most bytes that its machine has used, with the cache of its files. 0 if unknown."""
        with contextlib.suppress(OSError):
            peak = await asyncio.to_thread(self.allocation.cgroup.peak_memory)
            return min(peak or 0, self.size.memory_mb * 2**20)
        return 0

    async def drain_clients(self) -> None:
        """Before a move: new requests wait, and those under way get a moment to end."""
        machine, self.phase = self.machine, Phase.FROZEN
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.answer_timeout / 4):
                await machine.loans.hold_back()
                await asyncio.sleep(0.05)  # A request that was just let in has yet to make a call.
                while machine.has_clients() or await machine.loans.hold_back():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        machine.shut_out_clients(lambda: Busy("the sandbox is moving to another node"))

    async def freeze(self, *, strict: bool, shut_out: bool) -> SpaceError | None:
        """Returns what kept the agent from flushing the files. With `strict`, raises it instead."""
        machine = self.machine
        trouble = await self.ask(machine.agent.hello)
        if strict and trouble:
            raise trouble
        self.phase = Phase.FROZEN
        if shut_out:  # Before the flush, so that no write is acknowledged after it.
            machine.shut_out_clients()
        await machine.loans.hold_back()
        try:
            if not trouble:
                if machine.own_kernel:  # Its agent does the trimming, so `save` would be too late.
                    await self.trim()
                trouble = await self.ask(machine.freeze_workload, self.step_timeout)
            if strict and trouble:
                raise trouble
            await self.halt()
        except (SpaceError, OSError):
            await self.thaw()
            raise
        return trouble

    async def halt(self) -> None:
        """Stops the whole machine, its agent included."""
        with full_disk_named():
            await self.machine.halt()

    async def proceed(self) -> None:
        """Lets a halted machine's agent run, and waits for it to answer."""
        if trouble := await self._proceed(self.step_timeout):
            raise trouble

    async def thaw(self) -> None:
        """Lets the user's processes run, and lets clients in."""
        if self.phase is Phase.LEFT:  # Or it would acknowledge writes that the bucket lacks.
            raise Busy("the sandbox's node is shutting down")
        machine, self.phase = self.machine, Phase.STALLED if self.is_awake else Phase.THAWING
        await self._proceed(self.answer_timeout)
        trouble = await self.ask(machine.thaw_workload)
        if not self.is_alive:
            self._mark_stopped()
            raise SandboxGone
        machine.admit_clients()
        self.phase = Phase.STALLED if trouble else Phase.RUNNING

    async def ensure_thawed(self) -> None:
        if self.phase is not Phase.RUNNING:
            await self.thaw()

    async def check_room_to_save(self, *, memory: bool) -> None:
        """Call before `freeze`, so that a save that cannot succeed disturbs nothing."""
        machine, room = self.machine, self.allocation.store.room
        if machine.is_held and memory and machine.own_kernel:
            raise no_room()
        needed = await asyncio.to_thread(machine.dump_size, self.size) if memory else 0
        if machine.own_kernel and not machine.halted:
            with contextlib.suppress(SpaceError, TimeoutError):  # `freeze` will report that.
                async with asyncio.timeout(self.answer_timeout):
                    usage = await machine.agent.usage()
                needed += min(usage.unflushed, self.size.memory_mb * 2**20)
        await asyncio.to_thread(room.require, needed + _DISK_TO_SAVE, "saving the sandbox")

    async def save(self, path: Path, *, memory: bool) -> None:
        """Makes a checkpoint of a frozen sandbox, which stays as it is."""
        if not self.machine.own_kernel:
            await self.trim()
        with full_disk_named():
            if memory:
                await self.machine.dump_memory(self.size)
            await asyncio.to_thread(self.allocation.save, path, memory=memory)

    async def salvage(self, path: Path) -> bool:
        """Makes a checkpoint of a dead sandbox's disk. Returns False if it has no disk."""
        await self._detach()
        await asyncio.to_thread(self.allocation.cgroup.destroy)
        if has_disk := await asyncio.to_thread(self.allocation.disk.exists):
            with full_disk_named():
                await asyncio.to_thread(self.allocation.save, path, memory=False)
        return has_disk

    async def trim(self) -> None:
        """Flushes the disk too. If this fails, a checkpoint is merely larger."""
        with contextlib.suppress(OSError):
            await self.ask(self.machine.trim)

    async def _proceed(self, timeout: float) -> SpaceError | None:
        if not (machine := self.machine).halted:
            return None
        await machine.proceed()
        greet = machine.agent.set_clock if machine.own_kernel else machine.agent.hello
        return await self.ask(greet, timeout)

    async def _detach(self) -> None:
        self._mark_stopped()
        self.let_go()
        report, self.report_peak_memory = self.report_peak_memory, None
        if report and (peak := await self.peak_memory()):
            report(peak)
        await self._on_stop()

    def _mark_stopped(self) -> None:
        if not self.is_pooled:  # A pooled slot must never count against --max-sandboxes.
            self.phase = Phase.STOPPED
