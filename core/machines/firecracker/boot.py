"""Boots a microVM from its disk, with this release's Firecracker, kernel and agent."""

import asyncio
import contextlib
import platform

import msgspec

from core.guest.agent import wire
from core.host import files, linux
from core.machines.allocation import Allocation
from core.machines.checkpoints import checkpoint
from core.machines.checkpoints.checkpoint import DISK, MANIFEST, MEMORY, Manifest, Vm
from core.machines.firecracker import vmm
from core.machines.firecracker.api import Api, Refused
from core.machines.firecracker.boot_files import BootFiles
from core.machines.firecracker.machine import FIRECRACKER, JAILER, MicroVm
from core.model.sandbox import Size
from core.model.settings import Settings
from core.network import link
from core.storage.store import Store

TOOLS = "tools.ext4"

_KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet reboot=k panic=1 pci=off i8042.noaux i8042.nokbd "
    # Either would make every clone touch, and so copy, memory that it has no use for.
    "transparent_hugepage=madvise nowatchdog"
)


class Booter:
    def __init__(self, settings: Settings, store: Store, boot_files: BootFiles) -> None:
        self._timeout = settings.start_timeout
        self._arguments = f"{_KERNEL_ARGUMENTS} max_processes={settings.max_processes}"
        self._for_restore = {  # A memory image contains the kernel, but still needs these.
            FIRECRACKER: store.keep(boot_files.firecracker),
            JAILER: store.keep(boot_files.jailer),
            TOOLS: store.keep(boot_files.tools),
        }
        self._shared = {
            "kernel": store.keep(boot_files.kernel),
            "initrd": store.keep(boot_files.initrd),
            TOOLS: self._for_restore[TOOLS],
        }
        self.cpu_model = linux.cpu_model()
        # The recipe lists everything that could make one boot differ from another.
        self.recipe = [
            *(artifact.digest for artifact in boot_files),
            *(self.cpu_model, linux.cpuinfo()["flags"], platform.release(), self._arguments),
        ]

    async def boot(self, allocation: Allocation, manifest: Manifest, size: Size) -> MicroVm:
        """Starts the kernel. The caller must then wait for the agent to answer."""
        await asyncio.to_thread(self._add_vm_files, allocation, manifest, size)
        vm = await vmm.start(allocation, size, self._shared, self._timeout)
        await self._configure(vm.api, size)
        await vm.api.put("/actions", action_type="InstanceStart")
        return vm

    def _add_vm_files(self, allocation: Allocation, manifest: Manifest, size: Size) -> None:
        home = allocation.directory
        vm = Vm(size, self.cpu_model, wire.VERSION, checkpoint.link_blobs(home, self._for_restore))
        with (home / MEMORY).open("xb") as untouched:  # The first dump is a diff against this.
            untouched.truncate(size.memory_mb * 2**20)
        files.write(home / MANIFEST, msgspec.json.encode(msgspec.structs.replace(manifest, vm=vm)))

    async def _configure(self, api: Api, size: Size) -> None:
        await api.put(
            "/machine-config",
            vcpu_count=size.cpus,
            mem_size_mib=size.memory_mb,
            track_dirty_pages=True,
        )
        await api.put(
            "/boot-source",
            kernel_image_path="kernel",
            initrd_path="initrd",
            boot_args=self._arguments,
        )
        for name, file, read_only in (("root", DISK, False), ("tools", TOOLS, True)):
            await api.put(
                f"/drives/{name}",
                drive_id=name,
                path_on_host=file,
                is_root_device=False,
                is_read_only=read_only,
                cache_type="Writeback",  # The default ignores the guest's fsync.
            )
        await api.put(
            f"/network-interfaces/{link.GUEST_DEVICE}",
            iface_id=link.GUEST_DEVICE,
            host_dev_name=link.HOST_DEVICE,
            guest_mac=link.GUEST_MAC,
        )
        # The balloon is never inflated. The guest uses it only to report the pages that it frees.
        with contextlib.suppress(Refused):  # Firecracker before 1.14 has no such reporting.
            await api.put("/balloon", amount_mib=0, deflate_on_oom=True, free_page_reporting=True)
