"""Launches microVMs, and finds the ones that an earlier server left running."""

import asyncio
import contextlib
import dataclasses
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from core.guest.agent import wire
from core.guest.client import PROTOCOLS
from core.guest.model import Command
from core.host import ext4, files, linux, progress
from core.host.shares import Share
from core.machines.allocation import Allocation
from core.machines.checkpoints import checkpoint
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.checkpoint import MANIFEST, MEMORY, STATE, Checkpoint, Manifest, Vm
from core.machines.firecracker import vmm
from core.machines.firecracker.api import Refused
from core.machines.firecracker.boot import KERNEL_ARGUMENTS, TOOLS, boot
from core.machines.firecracker.boot_files import BootFiles
from core.machines.firecracker.machine import FIRECRACKER, JAILER, MicroVm
from core.machines.launcher import Preparation
from core.model.errors import Busy, GuestError, HostError, Unrestorable
from core.model.sandbox import Size
from core.model.settings import Settings
from core.network.namespace import NetworkNamespace
from core.storage.store import Store, clone
from core.templates.model import Template


class FirecrackerRuntime:
    saves_memory = prepares_ahead = True

    def __init__(
        self,
        settings: Settings,
        store: Store,
        boot_cache: BootCache,
        boot_files: BootFiles,
        preparations: Sequence[Preparation],
    ) -> None:
        self._preparations = preparations
        self._timeout = settings.start_timeout
        self._store = store
        self._boot_cache = boot_cache
        firecracker, jailer, kernel, initrd, tools = map(store.keep, boot_files)
        self._for_boot = {"kernel": kernel, "initrd": initrd, TOOLS: tools}
        # A memory image contains the kernel, but still needs these.
        self._for_restore = {FIRECRACKER: firecracker, JAILER: jailer, TOOLS: tools}
        self._arguments = f"{KERNEL_ARGUMENTS} max_processes={settings.max_processes}"
        self._cpu_model = linux.cpu_model()
        # The recipe lists everything that could make one boot differ from another.
        self.recipe = [
            *(artifact.digest for artifact in boot_files),
            *(self._cpu_model, linux.cpuinfo()["flags"], platform.release(), self._arguments),
        ]
        self._preparing = Share(3)  # Two first boots for one team, and one for any other.

    async def prepare(self, template: Template, size: Size) -> Checkpoint:
        recipe = [*self.recipe, template.image.digest, dataclasses.asdict(size)]
        recipe += [each.recipe for each in self._preparations]
        return await self._boot_cache.get(
            recipe, lambda path: self._make_boot_checkpoint(path, template, size)
        )

    def lay_out(self, allocation: Allocation) -> NetworkNamespace:
        return vmm.lay_out(allocation)

    async def launch(self, allocation: Allocation, manifest: Manifest, size: Size) -> MicroVm:
        if manifest.vm:
            return await self._restore(allocation, manifest.vm)
        await asyncio.to_thread(self._add_vm_files, allocation.directory, manifest, size)
        vm = await vmm.start(allocation, size, self._for_boot, self._timeout)
        with _closed_on_failure(vm):
            await boot(vm.api, size, self._arguments)
            await vm.wait_until(vm.agent.hello, self._timeout)
            await vm.wait_until(lambda: _reseed_and_set_clock(vm), self._timeout)
        return vm

    def find(self, allocation: Allocation) -> MicroVm | None:
        for pid in allocation.cgroup.pids():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                network = NetworkNamespace.of_process(pid)
                allocation.descriptors.callback(network.close)
                vm = MicroVm(allocation, pid, network, None, self._timeout)
                vm.remove_drafts()
                return vm
        return None

    def _add_vm_files(self, home: Path, manifest: Manifest, size: Size) -> None:
        vm = Vm(size, self._cpu_model, wire.VERSION, checkpoint.link_blobs(home, self._for_restore))
        with (home / MEMORY).open("xb") as untouched:  # The first dump is a diff against this.
            untouched.truncate(size.memory_mb * 2**20)
        files.write(home / MANIFEST, msgspec.json.encode(msgspec.structs.replace(manifest, vm=vm)))

    async def _restore(self, allocation: Allocation, saved: Vm) -> MicroVm:
        if saved.cpu_model != (ours := self._cpu_model):
            raise Unrestorable(f"it was saved on another CPU ({saved.cpu_model}, not {ours})")
        if saved.agent_protocol not in PROTOCOLS:
            raise Unrestorable("a later release of SPACE saved it")
        shared = {name: allocation.directory / name for name in (STATE, MEMORY, TOOLS)}
        vm = await vmm.start(allocation, saved.size, shared, self._timeout)
        with _closed_on_failure(vm):
            try:
                await vm.api.put(
                    "/snapshot/load",
                    snapshot_path=STATE,
                    mem_backend={"backend_type": "File", "backend_path": MEMORY},
                    enable_diff_snapshots=True,
                    resume_vm=True,
                )
                await vm.wait_until(vm.agent.drop_connections, self._timeout)
                await vm.wait_until(lambda: _reseed_and_set_clock(vm), self._timeout)
            except (HostError, GuestError) as error:
                is_hopeless = isinstance(error, Refused) or vm.has_exited()
                raise (Unrestorable if is_hopeless else Busy)(str(error)) from None
        return vm

    async def _make_boot_checkpoint(self, path: Path, template: Template, size: Size) -> None:
        title = f"Booting {template.id} once, with {size.cpus} CPUs and {size.memory_mb} MiB"
        allocation = Allocation(f"boot{path.name}", self._store)
        with await self._preparing.wait(), progress.step(title):
            try:
                disk = await asyncio.to_thread(self._first_disk, allocation, template, size)
                vm = await self.launch(allocation, disk.manifest, size)
                with contextlib.closing(vm):
                    await self._warm_up(vm, template)
                await vm.halt()
                await vm.dump_memory(size)
                await asyncio.to_thread(allocation.save, path, memory=True)
            finally:
                await asyncio.to_thread(allocation.remove)

    def _first_disk(self, allocation: Allocation, template: Template, size: Size) -> Checkpoint:
        allocation.directory.mkdir(mode=0o700, parents=True)
        clone(self._store.keep(template.image), allocation.disk)
        ext4.grow(allocation.disk, size.disk_mb)
        return Checkpoint.create(allocation.directory, {})

    async def _warm_up(self, vm: MicroVm, template: Template) -> None:
        """Loads what every first command needs into the memory that all clones share."""
        for each in self._preparations:
            if warning := await each.prepare(vm):
                raise HostError(warning)
        await vm.agent.configure(template.defaults.user, None, template.defaults.env)
        async with asyncio.timeout(self._timeout):
            async for _ in vm.agent.start(Command(["/bin/bash", "-l", "-c", "sync"])):
                pass


async def _reseed_and_set_clock(vm: MicroVm) -> None:
    """A clone starts with its checkpoint's random state and time of day, so replace both."""
    await vm.agent.reseed()
    await vm.agent.set_clock()


@contextlib.contextmanager
def _closed_on_failure(vm: MicroVm) -> Iterator[None]:
    try:
        yield
    except BaseException:
        vm.close()
        raise
