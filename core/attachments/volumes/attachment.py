"""Volumes in a sandbox's life.

A microVM's locks are held by its file servers, and end with them. A process must never carry on
in the belief that it has a lock that another has had meanwhile. So whenever a file server starts,
the guest takes its locks again only if no other sandbox has had the volume since. Otherwise the
processes that held them are killed, which is an event that every user of locks is ready for.
"""

import asyncio
import contextlib
import dataclasses
import logging
import random
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from core.attachments.attachment import Attachment, Heir
from core.attachments.volumes import bind, file_server, model
from core.attachments.volumes.file_server import FileServer
from core.attachments.volumes.image import MountedImage
from core.attachments.volumes.model import Mount, Wanted
from core.attachments.volumes.store import VolumeStore
from core.host.cache import Artifact
from core.host.periodic import Job
from core.machines.machine import Machine
from core.model.errors import InvalidRequest, SpaceError, Unrestorable
from core.model.sandbox import Sandbox
from core.network import link

log = logging.getLogger(__name__)

_MARKER = "has-volumes"  # In a sandbox's directory, it tells the next server that they are mounted.
_FIRST_PROTOCOL = 2


@dataclasses.dataclass
class _Attached:
    team_id: str
    user: str  # Names the sandbox, and changes with a rollback.
    machine: Machine
    mounts: list[tuple[Mount, MountedImage]] = dataclasses.field(default_factory=list)
    servers: list[FileServer] = dataclasses.field(default_factory=list)  # Once they have started.
    changing: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)

    def has(self, volume_id: str) -> bool:
        return any(mount.volume_id == volume_id for mount, _ in self.mounts)

    def dead_servers(self) -> list[FileServer]:
        """Blocks."""
        return [server for server in self.servers if not server.is_running()]


class VolumeMounts(Attachment):
    name = model.ATTACHMENT

    def __init__(
        self,
        store: VolumeStore,
        program: Artifact | None,
        timeout: float,
        note: Callable[[str, str, str, int], None],
    ) -> None:
        """Only microVMs need `program`, the file server. `note` writes to a sandbox's log."""
        self._store, self._program, self._timeout, self._note = store, program, timeout, note
        self._attached: dict[str, _Attached] = {}
        self._noting = asyncio.Lock()
        self._restarts: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await self._store.close()

    def jobs(self) -> list[Job]:
        return [*self._store.jobs(), (self._restart_dead_servers, 0.5)]

    async def reserve(
        self, team_id: str, requested: Sequence[Wanted] | None, inherited: Any
    ) -> Any:
        if not requested:
            return None
        model.check_paths(requested)
        found = await self._store.records.among(team_id, [each.name for each in requested])
        by_name = {volume.name: volume for volume in found}
        # New ports keep these apart from any that the guest's kernel remembers from a snapshot.
        ports, mounts = random.sample(link.DIRECT_PORTS, len(requested)), []
        for wanted, port in zip(requested, ports, strict=True):
            if (volume := by_name.get(wanted.name)) is None:
                raise InvalidRequest(f"volume {wanted.name[:200]!r} not found. Create it first")
            read_only = wanted.read_only or volume.is_snapshot
            mounts.append(
                Mount(wanted.name, wanted.path, read_only, volume_id=volume.id, port=port)
            )
        return msgspec.to_builtins(mounts)

    def inherit(self, kept: Any, heir: Heir) -> Any:
        return kept if heir == "fork" else None

    async def fetch(self, sandbox: Sandbox) -> None:
        async with contextlib.AsyncExitStack() as together:
            for volume_id in sorted(m.volume_id for m in model.mounts_in(sandbox.attachments)):
                await together.enter_async_context(self._store.using(volume_id))

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        if not (mounts := model.mounts_in(sandbox.attachments)):
            return
        new = _Attached(sandbox.team_id, sandbox.checkpoint.name, machine)
        attached = self._attached.setdefault(sandbox.id, new)
        for mount in mounts[len(attached.mounts) :]:
            attached.mounts.append((mount, await self._store.acquire(mount.volume_id)))
        servers = [FileServer(machine, *each) for each in attached.mounts if machine.own_kernel]
        marker = machine.allocation.directory / _MARKER
        if not await asyncio.to_thread(marker.exists):
            if servers:
                await self._serve(attached, servers)
            else:
                await bind.mount(machine, attached.mounts)
            await asyncio.to_thread(marker.touch)
        attached.servers = servers

    async def flush(self, sandbox_id: str) -> None:
        if attached := self._attached.get(sandbox_id):
            for mount, _ in attached.mounts:
                await self._store.flush(mount.volume_id)
            for server in attached.servers:
                await self._note_user(attached, server.mount)

    async def detach(self, sandbox_id: str) -> None:
        if attached := self._attached.get(sandbox_id):
            attached.servers = []
            async with attached.changing:
                # The machine would be killed next, but no write of its may follow the last flush.
                await asyncio.to_thread(attached.machine.allocation.cgroup.destroy)
                while attached.mounts:
                    self._store.release(attached.mounts.pop()[0].volume_id)
                self._attached.pop(sandbox_id, None)

    async def stored(self, team_id: str | None) -> list[tuple[str, int]]:
        return await self._store.records.used_bytes(team_id)

    async def _serve(self, attached: _Attached, servers: Sequence[FileServer]) -> None:
        machine = attached.machine
        if await machine.agent.protocol() < _FIRST_PROTOCOL:
            raise Unrestorable("an earlier release saved it, whose guests cannot mount volumes")
        await asyncio.to_thread(file_server.make_room, machine, len(servers))
        await self._start(attached, servers)
        wanted = [(each.mount.port, each.mount.path, each.mount.read_only) for each in servers]
        await machine.agent.mount_volumes(link.HOST_ADDRESS, wanted, self._timeout)

    async def _start(self, attached: _Attached, servers: Sequence[FileServer]) -> None:
        lost = [s.mount.port for s in servers if not await self._note_user(attached, s.mount)]
        if lost and (count := await attached.machine.agent.end_lock_holders(lost)):
            message = (
                f"Killed {count} of its processes, which held locks on a volume that another "
                "sandbox may have locked since."
            )
            self._note(attached.team_id, attached.machine.allocation.id, message, logging.WARNING)
        assert self._program
        store = attached.machine.allocation.store
        program = await asyncio.to_thread(store.mounted, self._program.digest)
        for server in servers:
            await server.start(program, self._timeout)

    async def _note_user(self, attached: _Attached, mount: Mount) -> bool:
        """Returns whether the sandbox has had the volume to itself, since it was last noted."""
        async with self._noting:
            users = sum(each.has(mount.volume_id) for each in self._attached.values())
            sole_user = attached.user if users == 1 else None
            before = await self._store.records.note_user(mount.volume_id, sole_user)
        return before == sole_user == attached.user

    async def _restart_dead_servers(self) -> None:
        if not (watched := [each for each in self._attached.values() if each.servers]):
            return
        for attached in await asyncio.to_thread(list, filter(_Attached.dead_servers, watched)):
            if not (attached.machine.halted or attached.changing.locked()):
                self._restarts.add(task := asyncio.create_task(self._restart(attached)))
                task.add_done_callback(self._restarts.discard)

    async def _restart(self, attached: _Attached) -> None:
        async with attached.changing:
            dead = await asyncio.to_thread(attached.dead_servers)
            try:
                if dead:
                    log.warning("Restarting a file server of %s.", attached.machine.allocation.id)
                    await self._start(attached, dead)
            except (SpaceError, OSError) as error:
                log.warning("The file server did not start: %r", error)
