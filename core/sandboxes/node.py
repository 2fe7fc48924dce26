"""The sandboxes that run on this machine. The engine reaches them through a `Node` alone."""

import asyncio
import collections
import contextlib
import dataclasses
import errno
import functools
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from core.attachments.egress.policy import Policy
from core.attachments.egress.supervisor import Supervisor
from core.guest.agent import trust
from core.guest.client import Guest
from core.guest.model import Usage
from core.machines.admission import Admission
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.store import CheckpointStore
from core.machines.footprint import Footprint, Footprints
from core.machines.machine import Machine
from core.machines.ports import Ports
from core.machines.room.supervisor import GuardSupervisor, no_room
from core.machines.runtime import Runtime
from core.model.checkpoint_id import CheckpointId
from core.model.errors import (
    Busy,
    DiskFull,
    HostError,
    HostFull,
    NotFound,
    SandboxGone,
    SpaceError,
    Unrestorable,
)
from core.model.sandbox import Sandbox, Size
from core.model.settings import Settings
from core.sandboxes.asking import ask, proceed
from core.sandboxes.journal import Journal
from core.storage.store import Store
from core.templates.model import Template

log = logging.getLogger(__name__)


@dataclasses.dataclass(eq=False)
class Node:
    settings: Settings
    runtime: Runtime
    store: Store
    footprints: Footprints
    origins: BootCache
    checkpoints: CheckpointStore
    egress: Supervisor
    journal: Journal

    def __post_init__(self) -> None:
        self.on_death: Callable[[str], None] = lambda _: None
        self.is_draining = False
        self.awake: set[str] = set()  # Those that clients may reach.
        self.unthawed: set[str] = set()  # Those that should run, and may still be frozen.
        self.unowned: set[str] = set()  # Those that were made ahead of a request.
        self.admission = Admission(
            self.settings, self.store, self.footprints.tree, self.runtime.saves_memory
        )
        self._claimed: dict[str, Footprint] = {}
        self._machines: dict[str, Machine] = {}
        self._sizes: dict[str, Size] = {}
        self._guard = GuardSupervisor(self.store, self._machines, self.awake)
        # A guest can drag out its own start, so no team gets all the slots.
        slots = 2 * (os.cpu_count() or 1)
        self._launching = asyncio.Semaphore(slots + 2)
        self._launching_for: dict[str, asyncio.Semaphore] = collections.defaultdict(
            lambda: asyncio.Semaphore(slots)
        )
        self._to_work = self.settings.start_timeout
        self._to_answer = self._to_work / 5

    # Starting and stopping

    async def check_room(self) -> None:
        await asyncio.to_thread(self.admission.check_start)
        self._check_count()

    def vacancies(self) -> int:
        if self.is_draining:
            return 0
        return self.settings.max_sandboxes - len(self._claimed) + len(self.unowned)

    async def capacity(self) -> tuple[int, float]:
        """How many more sandboxes it would take, and how full it is from 0 to 1."""
        fullness = await asyncio.to_thread(self.admission.fullness)
        vacancies = 0 if fullness >= 1 else self.vacancies()
        return vacancies, round(max(fullness, 1 - vacancies / self.settings.max_sandboxes), 4)

    async def lay_out(self, sandbox_id: str) -> None:
        """The first steps of `start`, ahead of time. `stop` must follow, as for that."""
        self.unowned.add(sandbox_id)
        await asyncio.to_thread(self.runtime.lay_out, self._claim(sandbox_id))

    async def warm(
        self, sandbox_id: str, origin: Template | CheckpointId, size: Size, *, memory: bool
    ) -> None:
        """All of `start` that needs no owner, ahead of time."""
        self.unowned.add(sandbox_id)
        if trouble := await self._boot(sandbox_id, "", origin, size, memory):
            raise trouble
        machine = self._machine(sandbox_id)
        if isinstance(origin, Template):  # A login shell is the image's code, and this one is ours.
            async with asyncio.timeout(self._to_work):
                await machine.guest.rehearse(origin.defaults.user)
        elif machine.own_kernel:  # A team built that kernel's state, and no quota counts it yet.
            await machine.halt()

    async def start(
        self,
        sandbox: Sandbox,
        origin: Template | CheckpointId,
        env: Mapping[str, str],
        *,
        memory: bool,
    ) -> None:
        """Sets a sandbox up for `thaw`. Whether this succeeds or fails, `stop` must follow."""
        if sandbox.id not in self.unowned:
            await self.stop(sandbox.id)  # Does nothing, unless an earlier one failed.
        try:
            self._check_count()  # Again, for starts that passed `check_room` together.
        finally:
            self.unowned.discard(sandbox.id)
        if sandbox.id in self._machines:
            await self.rouse(sandbox.id)
        elif error := await self._boot(sandbox.id, sandbox.team_id, origin, sandbox.size, memory):
            # A full disk must not lock its owner out.
            message = f"The gateway's certificate could not be installed: {str(error)[:200]!r}"
            self.journal.say(sandbox, message, logging.WARNING)
        machine, defaults = self._machine(sandbox.id), sandbox.defaults
        identity = defaults.user, defaults.cwd, {**trust.ENV, **env}
        configure = functools.partial(machine.agent.configure, *identity)
        configured = asyncio.create_task(ask(machine, configure, self._to_work))
        try:
            await self._give_to(sandbox, machine)
        finally:
            trouble = await configured
        if trouble:
            raise trouble

    async def stop(self, sandbox_id: str) -> None:
        await self._let_go(sandbox_id)
        if footprint := self._claimed.get(sandbox_id):
            await asyncio.to_thread(footprint.remove)
            self._claimed.pop(sandbox_id, None)
        self.unowned.discard(sandbox_id)

    def is_alive(self, sandbox_id: str) -> bool:
        return sandbox_id in self._machines and not self._machines[sandbox_id].has_exited()

    # Freezing and thawing

    def is_thawed(self, sandbox_id: str) -> bool:
        return sandbox_id in self.awake and sandbox_id not in self.unthawed

    async def see_clients_out(self, sandbox_id: str) -> None:
        """Before a move: new requests wait, and those under way get a moment to end."""
        machine = self._machine(sandbox_id)
        self.awake.discard(sandbox_id)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._to_answer / 4):
                await asyncio.sleep(0.05)  # For one that was let in, and has yet to make its call.
                while machine.has_clients():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        machine.shut_out_clients(lambda: Busy("the sandbox is moving to another node"))

    async def freeze(self, sandbox_id: str, *, strict: bool, shut_out: bool) -> SpaceError | None:
        """Returns what kept the agent from flushing the files. With `strict`, raises it instead."""
        machine = self._machine(sandbox_id)
        trouble = await ask(machine, machine.agent.hello, self._to_answer)
        if strict and trouble:
            raise trouble
        self.awake.discard(sandbox_id)
        self.unthawed.discard(sandbox_id)
        if shut_out:  # Before the flush, so that no write is acknowledged after it.
            machine.shut_out_clients()
        try:
            if not trouble:
                if machine.own_kernel:  # It takes the agent, so it cannot wait for `save`.
                    await self._trim(machine)
                trouble = await ask(machine, machine.freeze_workload, self._to_work)
            if strict and trouble:
                raise trouble
            await self.halt(sandbox_id)
        except (SpaceError, OSError):
            await self.thaw(sandbox_id)
            raise
        return trouble

    async def halt(self, sandbox_id: str) -> None:
        with _full_disk_named():
            await self._machine(sandbox_id).halt()

    async def rouse(self, sandbox_id: str) -> None:
        """Lets a halted machine's agent run, and waits for it to answer."""
        if trouble := await proceed(self._machine(sandbox_id), self._to_work):
            raise trouble

    async def thaw(self, sandbox_id: str) -> None:
        """Lets the user's processes run, and clients in. Until that works, it is `unthawed`."""
        machine = self._machine(sandbox_id)
        self.unthawed.add(sandbox_id)
        await proceed(machine, self._to_answer)
        if not await ask(machine, machine.thaw_workload, self._to_answer):
            self.unthawed.discard(sandbox_id)
        if machine.has_exited():
            raise SandboxGone
        machine.admit_clients()
        self.awake.add(sandbox_id)

    # Checkpoints

    async def check_room_to_save(self, sandbox_id: str, *, memory: bool) -> None:
        machine, size = self._machine(sandbox_id), self._sizes[sandbox_id]
        if machine.is_held and memory and machine.own_kernel:
            raise no_room()
        needed = await asyncio.to_thread(machine.dump_size, size) if memory else 0
        if machine.own_kernel and not machine.halted:
            with contextlib.suppress(SpaceError, TimeoutError):  # `freeze` will find that out.
                async with asyncio.timeout(self._to_answer):
                    needed += min((await machine.agent.usage()).unflushed, size.memory_mb * 2**20)
        await asyncio.to_thread(self.admission.check_save, needed)

    async def save(self, sandbox_id: str, place: CheckpointId, *, memory: bool) -> None:
        """Makes a checkpoint of a frozen sandbox, which stays as it is."""
        machine = self._machine(sandbox_id)
        if not machine.own_kernel:
            await self._trim(machine)
        with _full_disk_named():
            if memory:
                await machine.dump_memory(self._sizes[sandbox_id])
            await asyncio.to_thread(
                machine.footprint.save, self.checkpoints.path(place), memory=memory
            )

    async def salvage(self, sandbox_id: str, place: CheckpointId) -> bool:
        """Makes a checkpoint of a dead sandbox's disk. False if there is none."""
        await self._let_go(sandbox_id)
        footprint = self._claim(sandbox_id)
        await asyncio.to_thread(footprint.cgroup.destroy)
        if has_disk := await asyncio.to_thread(footprint.has_disk):
            with _full_disk_named():
                await asyncio.to_thread(footprint.save, self.checkpoints.path(place), memory=False)
        return has_disk

    async def publish(self, layer: CheckpointId, build: CheckpointId) -> None:
        with _full_disk_named():
            await self.checkpoints.publish(layer, build)

    # Reaching a sandbox

    def guest(self, sandbox_id: str) -> Guest:
        return self._machine(sandbox_id).guest

    def agent(self, sandbox_id: str) -> Guest:
        """For the server's own calls."""
        return self._machine(sandbox_id).agent

    def ports(self, sandbox_id: str) -> Ports:
        return self._machine(sandbox_id).ports

    async def set_egress(self, sandbox_id: str, policy: Policy) -> None:
        await self.egress.update(sandbox_id, policy)

    async def usage(self, sandbox_id: str) -> tuple[int, Usage]:
        """With the number of its CPUs."""
        machine, size = self._machine(sandbox_id), self._sizes[sandbox_id]
        return size.cpus, await machine.usage(size)

    async def cpu_seconds(self, sandbox_ids: Collection[str]) -> dict[str, float]:
        """As the host counts them, which wakes no guest. One that has gone is left out."""
        cgroups = {
            each: self._claimed[each].cgroup for each in sandbox_ids if each in self._claimed
        }

        def read() -> dict[str, float]:
            found = {}
            for sandbox_id, cgroup in cgroups.items():
                with contextlib.suppress(OSError):
                    found[sandbox_id] = cgroup.cpu_seconds()
            return found

        return await asyncio.to_thread(read)

    # The host as a whole

    async def open(self, live: Mapping[str, Sandbox], saved: Collection[CheckpointId]) -> None:
        """Takes over the `live` sandboxes, running or not, and removes what nobody owns."""
        await self._guard.open()
        await self.egress.open()
        for footprint in await asyncio.to_thread(self.footprints.existing):
            self._claimed[footprint.id] = footprint
            if footprint.id not in live:
                with _retried_at_next_start(footprint.id):
                    await self.stop(footprint.id)
            elif machine := await asyncio.to_thread(self.runtime.find, footprint):
                machine.halted = True  # For all that we know.
                self._hold(machine, live[footprint.id].size)
                await self._give_to(live[footprint.id], machine)
        for place in await self.checkpoints.others_than(saved):
            with _retried_at_next_start(place.name):
                await self.checkpoints.remove(place)

    async def tend(self) -> None:
        """Call often."""
        await self._guard.tend()

    async def collect(self) -> None:
        await self.origins.collect()
        await asyncio.to_thread(self.store.collect)

    async def close(self) -> None:
        """Lets go of every sandbox. They run on, for the next server to adopt."""
        await self._guard.close()
        # The host may be shutting down, which would lose what a microVM has not flushed.
        microvms = (m for name, m in self._machines.items() if m.own_kernel and name in self.awake)
        flushes = (ask(machine, machine.trim, self._to_answer) for machine in microvms)
        await asyncio.gather(*flushes, return_exceptions=True)
        while self._machines:
            self._machines.popitem()[1].close()
        await self.egress.close()

    def _machine(self, sandbox_id: str) -> Machine:
        if machine := self._machines.get(sandbox_id):
            return machine
        raise SandboxGone

    async def _trim(self, machine: Machine) -> None:
        with contextlib.suppress(OSError):  # At worst, its checkpoint is larger.
            await ask(machine, machine.trim, self._to_answer)

    def _claim(self, sandbox_id: str) -> Footprint:
        if sandbox_id not in self._claimed:
            self._claimed[sandbox_id] = self.footprints.of(sandbox_id)
        return self._claimed[sandbox_id]

    async def _boot(
        self,
        sandbox_id: str,
        team_id: str,
        origin: Template | CheckpointId,
        size: Size,
        memory: bool,
    ) -> Exception | None:
        """Returns what kept the guest from trusting the gateway."""
        footprint = self._claim(sandbox_id)
        if not isinstance(origin, Template):
            await self.checkpoints.fetch(origin)
            return await self._launch(
                footprint, team_id, self.checkpoints.path(origin), size, memory
            )
        cached = await self.runtime.prepare(origin, size)
        try:
            await self.checkpoints.prepare_origin(cached, origin)
            return await self._launch(footprint, team_id, cached.path, size, memory)
        except (Unrestorable, NotFound) as error:
            self.origins.doubt(cached.path)
            raise HostError(f"template {origin.id} did not start: {error}") from None

    async def _launch(
        self, footprint: Footprint, team_id: str, origin: Path, size: Size, memory: bool
    ) -> Exception | None:
        with _full_disk_named():
            manifest = await asyncio.to_thread(footprint.fill, origin, memory=memory)
            async with self._launching_for[team_id], self._launching:
                flushed = asyncio.create_task(asyncio.to_thread(footprint.flush, manifest))
                try:
                    machine = await self.runtime.launch(footprint, manifest, size)
                    self._hold(machine, size)
                    return await self._introduce_the_gateway(machine)
                finally:
                    await flushed

    def _hold(self, machine: Machine, size: Size) -> None:
        def died() -> None:
            log.warning("Sandbox %s died. It last said: %s", sandbox_id, machine.last_words())
            self.awake.discard(sandbox_id)
            self.on_death(sandbox_id)

        sandbox_id = machine.footprint.id
        self._machines[sandbox_id], self._sizes[sandbox_id] = machine, size
        machine.on_exit(died)

    async def _introduce_the_gateway(self, machine: Machine) -> Exception | None:
        try:
            async with asyncio.timeout(self._to_answer):
                await machine.agent.trust(self.egress.authority.certificate)
        except (SpaceError, TimeoutError) as error:
            return error
        return None

    async def _give_to(self, sandbox: Sandbox, machine: Machine) -> None:
        team_id, sandbox_id = sandbox.team_id, sandbox.id
        machine.guest.report = lambda message: self.journal.note(team_id, sandbox_id, message)
        machine.warn = lambda message: self.journal.say(sandbox, message, logging.WARNING)
        await self.egress.attach(sandbox.audience, machine.network, sandbox.egress)

    async def _let_go(self, sandbox_id: str) -> None:
        self.awake.discard(sandbox_id)
        self.unthawed.discard(sandbox_id)
        self._sizes.pop(sandbox_id, None)
        if machine := self._machines.pop(sandbox_id, None):
            machine.close()
        await self.egress.detach(sandbox_id)

    def _check_count(self) -> None:
        if self.is_draining:
            raise HostFull("its node is shutting down")
        if self.vacancies() <= 0:
            raise HostFull(f"its limit is {self.settings.max_sandboxes} (--max-sandboxes)")


@contextlib.contextmanager
def _full_disk_named() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull("the host's disk is full") from None
        raise


@contextlib.contextmanager
def _retried_at_next_start(name: str) -> Iterator[None]:
    try:
        yield
    except (HostError, OSError) as error:  # One stuck sandbox must not keep the server down.
        log.error("Cannot remove %s; the next start retries: %s", name, error)
