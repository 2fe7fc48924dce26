"""The slots on this host: making them, starting machines in them, and releasing them."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from core.attachments.attachment import Attachment
from core.machines.admission import Admission
from core.machines.allocation import Allocation, existing_ids
from core.machines.checkpoints.store import CheckpointStore
from core.machines.launcher import Launcher, Source
from core.machines.machine import Machine
from core.machines.room.supervisor import GuardSupervisor
from core.machines.slot import Phase, Slot
from core.model.checkpoint_id import CheckpointId
from core.model.errors import (
    HostError,
    HostFull,
    KeyWithdrawn,
    SandboxGone,
    SpaceError,
    Unavailable,
)
from core.model.sandbox import Sandbox, Size, new_id
from core.model.settings import Settings
from core.model.template import Defaults
from core.sandboxes import oom
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal, Kind
from core.sandboxes.meter import Meter
from core.sandboxes.startup import start_up
from core.storage.store import Store
from core.templates.model import Template

log = logging.getLogger(__name__)


@dataclasses.dataclass(eq=False)
class Node:
    settings: Settings
    store: Store
    launcher: Launcher
    admission: Admission
    checkpoints: CheckpointStore
    attachments: Sequence[Attachment]
    journal: Journal
    events: Events
    meter: Meter
    has_several_teams: Callable[[], bool]

    def __post_init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self.guard = GuardSupervisor(self.store, self.slots)
        self.saves_memory = self.launcher.runtime.saves_memory
        self.on_death: Callable[[str], object] = lambda _: None
        self.is_draining = self.is_cordoned = False
        self.meter.is_alive = self.is_alive

    def slot(self, sandbox_id: str) -> Slot:
        if sandbox_id not in self.slots:
            raise SandboxGone
        return self.slots[sandbox_id]

    def is_alive(self, sandbox_id: str) -> bool:
        return sandbox_id in self.slots and self.slots[sandbox_id].is_alive

    def is_awake(self, sandbox_id: str) -> bool:
        return sandbox_id in self.slots and self.slots[sandbox_id].is_awake

    @property
    def is_closed(self) -> bool:
        return self.is_draining or self.is_cordoned

    def vacancies(self) -> int:
        return 0 if self.is_closed else self.settings.max_sandboxes - self._taken()

    async def capacity(self) -> tuple[int, float]:
        """How many more sandboxes this host would take, and how full it is from 0 to 1."""
        fullness = await asyncio.to_thread(self.admission.fullness)
        vacancies = 0 if fullness >= 1 else self.vacancies()
        # A node that drains takes none, but is not full: an autoscaler would add one in its place.
        by_count = min(1, self._taken() / self.settings.max_sandboxes)
        return vacancies, round(max(fullness, by_count), 4)

    async def check_room(self) -> None:
        await asyncio.to_thread(self.admission.check_start)
        self._check_count()

    def add_pooled(self) -> Slot:
        """Call `lay_out` or `warm` next, and in the end `start` or `release`."""
        return self._add(new_id(), Phase.LAID_OUT)

    async def lay_out(self, slot: Slot) -> None:
        await asyncio.to_thread(self.launcher.runtime.lay_out, slot.allocation)

    async def warm(
        self, slot: Slot, source: Source, size: Size, early: Defaults | None, *, memory: bool
    ) -> None:
        """Does ahead of time all of `start` that needs no team."""
        slot.phase = Phase.WARM
        if warnings := await self._launch(slot, "", source, size, memory):
            raise HostError(warnings[0])
        await self._start_early(slot, early)
        if isinstance(source, Template):  # A login shell is the image's code, and this one is ours.
            async with asyncio.timeout(slot.step_timeout):
                await slot.machine.guest.rehearse(source.defaults.user)
        elif slot.machine.own_kernel:  # A team built that kernel's state, and no quota counts it.
            await slot.halt()

    async def start(
        self,
        sandbox: Sandbox,
        source: Source,
        env: Mapping[str, str],
        early: Defaults | None = None,
        *,
        memory: bool,
    ) -> Slot:
        """Returns a slot to thaw. Whether this succeeds or fails, `release` must follow.

        The start command of `early` runs without `env`, whether the slot is warm or not.
        """
        if (slot := self.slots.get(sandbox.id)) and not slot.is_pooled:
            await self.release(sandbox.id)  # An earlier release of it has failed.
            slot = None
        self._check_share(sandbox.team_id)
        try:
            self._check_count()  # Again, for starts that passed `check_room` together.
        finally:
            if slot:
                slot.phase = Phase.STARTING
        slot = slot or self._add(sandbox.id, Phase.STARTING)
        slot.team_id = sandbox.team_id
        if slot.has_machine:
            await slot.proceed()
        else:
            for warning in await self._launch(slot, sandbox.team_id, source, sandbox.size, memory):
                self.journal.say(sandbox, warning, logging.WARNING)
            await self._start_early(slot, early)
        configure = functools.partial(self._configure, slot, sandbox.defaults, env)
        configured = asyncio.create_task(slot.ask(configure, slot.step_timeout))
        try:
            await self._attach(sandbox, slot)
        finally:
            trouble = await configured
        if trouble:
            raise trouble
        return slot

    async def release(self, sandbox_id: str) -> None:
        if slot := self.slots.get(sandbox_id):
            await slot.release()
            self.slots.pop(sandbox_id, None)

    async def salvage(self, sandbox: Sandbox) -> bool:
        """Saves the disk of a sandbox whose machine has died. Returns False if it has no disk."""
        slot = self.slots.get(sandbox.id) or self._add(sandbox.id, Phase.STOPPED)
        return await slot.salvage(self.checkpoints.path(sandbox.checkpoint))

    async def open(self, live: Mapping[str, Sandbox], saved: Collection[CheckpointId]) -> None:
        """Adopts the `live` sandboxes, and removes every other slot and unsaved checkpoint."""
        await self.guard.open()
        for attachment in self.attachments:
            await attachment.open()
        for name in await asyncio.to_thread(existing_ids, self.store):
            slot = self._add(name, Phase.STOPPED)
            if name not in live:
                with retried_at_next_start(name):
                    await self.release(name)
            elif machine := await asyncio.to_thread(self.launcher.runtime.find, slot.allocation):
                machine.halted, slot.phase = True, Phase.FROZEN  # For all that we know.
                slot.hold(machine, live[name].size, self.on_death)
                slot.team_id, slot.lacks_attachments = live[name].team_id, True
                await self.attach_if_lacking(live[name])
        for checkpoint in await self.checkpoints.others_than(saved):
            with retried_at_next_start(checkpoint.name):
                await self.checkpoints.remove(checkpoint)

    async def attach_if_lacking(self, sandbox: Sandbox) -> None:
        """An adopted sandbox has no network for as long as its team's data key cannot be had."""
        if (slot := self.slots.get(sandbox.id)) and slot.lacks_attachments and slot.is_alive:
            with contextlib.suppress(KeyWithdrawn, Unavailable):
                await self._attach(sandbox, slot)
                slot.lacks_attachments = False

    async def close(self) -> None:
        """Lets go of every sandbox. They run on, for the next server to adopt."""
        self.guard.close()
        # The host may be shutting down, which would lose what a microVM has not flushed.
        microvms = [s for s in self.slots.values() if s.is_awake and s.machine.own_kernel]
        await asyncio.gather(*(slot.trim() for slot in microvms), return_exceptions=True)
        for slot in self.slots.values():
            slot.let_go()
        for attachment in self.attachments:
            await attachment.close()

    def _add(self, sandbox_id: str, phase: Phase) -> Slot:
        async def detach() -> None:
            for attachment in reversed(self.attachments):
                await attachment.detach(sandbox_id)
            self.meter.forget(sandbox_id)

        allocation = Allocation(sandbox_id, self.store)
        self.slots[sandbox_id] = Slot(allocation, phase, self.settings.start_timeout, detach)
        return self.slots[sandbox_id]

    async def _launch(
        self, slot: Slot, team_id: str, source: Source, size: Size, memory: bool
    ) -> list[str]:
        """Returns the warnings of attachments that could not prepare the machine."""
        warnings: list[str | None] = []

        async def set_up(machine: Machine) -> None:
            slot.hold(machine, size, self.on_death)
            if not (isinstance(source, Template) and self.launcher.runtime.prepares_ahead):
                warnings.extend([await each.prepare(machine) for each in self.attachments])

        await self.launcher.launch(slot.allocation, team_id, source, size, set_up, memory=memory)
        return list(filter(None, warnings))

    async def _configure(self, slot: Slot, defaults: Defaults, env: Mapping[str, str]) -> None:
        given = {k: v for each in self.attachments for k, v in each.env.items()}
        await slot.machine.agent.configure(defaults.user, defaults.cwd, given | {**env})

    async def _start_early(self, slot: Slot, defaults: Defaults | None) -> None:
        if defaults and defaults.startup:
            await self._configure(slot, defaults, defaults.env)
            await start_up(slot.machine.agent, defaults.startup, {}, self.settings.start_timeout)

    async def _attach(self, sandbox: Sandbox, slot: Slot) -> None:
        journal, guest, who = self.journal, slot.machine.guest, (sandbox.team_id, slot.id)
        outline = dataclasses.replace(sandbox, metadata={}, env={}, attachments={})  # It is kept.
        slot.warn = functools.partial(journal.say, outline, level=logging.WARNING)
        slot.report_peak_memory = lambda n: journal.note(*who, "", kind=Kind.PEAK_MEMORY, amount=n)
        guest.report = functools.partial(journal.note, *who, kind=Kind.PROCESS)
        guest.report_failure = functools.partial(journal.note_failure, *who)
        for each in (guest, slot.machine.agent):
            each.report_oom_kills = functools.partial(oom.report, journal, self.events, outline)
        for attachment in self.attachments:
            await attachment.attach(sandbox, slot.machine)

    def _taken(self) -> int:
        return sum(not slot.is_pooled for slot in self.slots.values())

    def _check_share(self, team_id: str) -> None:
        """Where there are several teams, the last tenth of the places is for those who have few."""
        reserve = self.settings.max_sandboxes // 10
        if 0 < self.vacancies() <= reserve and self.has_several_teams():
            own = sum(slot.team_id == team_id for slot in self.slots.values())
            if own >= reserve:
                raise HostFull(f"your team has {own}, and the last {reserve} are for other teams")

    def _check_count(self) -> None:
        if self.is_cordoned:
            raise HostFull("the operator has cordoned its machine")
        if self.is_draining:
            raise HostFull("its node is shutting down")
        if self.vacancies() <= 0:
            raise HostFull(f"its limit is {self.settings.max_sandboxes} (--max-sandboxes)")


@contextlib.contextmanager
def retried_at_next_start(name: str) -> Iterator[None]:
    try:
        yield
    except (SpaceError, OSError) as error:  # One stuck sandbox must not keep the server down.
        log.error("Cannot remove %s; the next start retries: %s", name, error)
