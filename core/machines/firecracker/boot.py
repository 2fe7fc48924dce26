"""What Firecracker is told so that it boots a kernel: the arguments and the devices."""

import contextlib

from core.machines.checkpoints.checkpoint import DISK
from core.machines.firecracker.api import Api, Refused
from core.model.sandbox import Size
from core.network import link

TOOLS = "tools.ext4"
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet reboot=k panic=1 pci=off i8042.noaux i8042.nokbd "
    # Either would make every clone touch, and so copy, memory that it has no use for.
    "transparent_hugepage=madvise nowatchdog"
)


async def boot(api: Api, size: Size, arguments: str) -> None:
    await api.put(
        "/machine-config", vcpu_count=size.cpus, mem_size_mib=size.memory_mb, track_dirty_pages=True
    )
    await api.put(
        "/boot-source", kernel_image_path="kernel", initrd_path="initrd", boot_args=arguments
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
    await api.put("/actions", action_type="InstanceStart")
