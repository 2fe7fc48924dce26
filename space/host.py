"""Checking this machine and getting it ready, before a server or a node runs on it."""

import contextlib
import dataclasses
import logging
import socket
from collections.abc import Iterator

from core.admin import setup
from core.builds.public import catalogue
from core.host import checks, linux, progress
from core.host.cgroups import Limits
from core.model.errors import HostError
from core.model.settings import MIN_MEMORY_MB, Settings
from core.storage.data_dir import DataDir
from core.storage.store import Store
from space import port

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Host:
    """This machine, once it has been checked and set up."""

    settings: Settings
    runtime: str
    listener: socket.socket
    data: DataDir
    images: setup.Images
    store: Store


@contextlib.contextmanager
def prepared(settings: Settings) -> Iterator[Host]:
    checks.require_root()
    catalogue.check(settings.prebuild)
    runtime = _choose_runtime(settings)
    checks.require_all(settings, runtime)
    linux.reset_reserved_signals()
    port.allow_many_files()
    data = DataDir(settings.data_dir)
    with port.bind(settings.listen) as listener, data.locked():
        data.adopt(runtime, as_node=settings.role == "node")
        images = setup.build_images(settings, runtime)
        with progress.step(f"Opening {data.path}"):
            containers = data.cgroup if runtime == "container" else None
            store = Store(data, dedicated_disk=settings.dedicated_disk, containers=containers)
            for image in filter(None, (images.base.image, images.puller.image, images.file_server)):
                store.keep(image)
        if not (store.is_image or settings.dedicated_disk):
            log.warning(
                "Sandboxes' disks lie directly in %s, where another program could take their room. "
                "Move them with `space backup` and `space restore`, or if nothing else writes to "
                "that file system, say --dedicated-disk on.",
                data.store,
            )
        # Together, too, sandboxes must leave the host its reserve.
        spare_mb = linux.meminfo_mb("MemTotal") - settings.reserved_memory
        data.cgroup.create(Limits(memory_mb=max(spare_mb, MIN_MEMORY_MB)))
        data.cgroup.share_disks()
        yield Host(settings, runtime, listener, data, images, store)


def _choose_runtime(settings: Settings) -> str:
    runtime, why_containers = setup.choose_runtime(settings)
    if why_containers:
        log.warning(
            "Using the container runtime, because %s. Sandboxes share this machine's kernel: "
            "run only code that you trust.",
            why_containers,
        )
        if not settings.listen.is_loopback:
            raise HostError(
                f"Not serving {settings.listen} from a shared kernel. Listen on 127.0.0.1, or "
                "accept the risk with --runtime container."
            )
    return runtime
