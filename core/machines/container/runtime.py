"""Launches containers, and finds the ones that an earlier server left running."""

import asyncio
import concurrent.futures
import contextlib
import json
import resource
import uuid
from pathlib import Path

from core.guest.agent.cgroup import COMMANDS
from core.host import cgroups, linux, uids
from core.host.cache import Artifact
from core.host.cgroups import Cgroup, Limits
from core.host.periodic import in_own_thread
from core.machines.allocation import Allocation
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.checkpoint import TEMPLATE, Checkpoint, Manifest
from core.machines.container import keeper, nesting, own_size, rootfs, spec
from core.machines.container.machine import Container
from core.machines.machine import Console
from core.model.sandbox import Size
from core.model.settings import Settings
from core.network.namespace import NetworkNamespace
from core.storage.store import Store
from core.templates.model import Template

# The agent may use this much on top of the workload. Each command, call and watcher has a thread.
_AGENT_MEMORY_MB = 128
_AGENT_THREADS = 3000
_OPEN_FILES = 65536
_STAGE = uids.RUN_DIRECTORY / "stage"


class ContainerRuntime:
    saves_memory = prepares_ahead = False

    def __init__(
        self, settings: Settings, store: Store, boot_cache: BootCache, tools: Artifact
    ) -> None:
        self._settings = settings
        self._store = store
        self._boot_cache = boot_cache
        self.recipe: list[str] = []
        store.keep(tools)
        self._tools = store.mounted(tools.digest)

    async def prepare(self, template: Template, size: Size) -> Checkpoint:
        def build(path: Path) -> None:
            rootfs.make_boot_checkpoint(path, self._store.keep(template.image), size.disk_mb)
            self._store.mounted(template.image.digest)

        recipe = [template.image.digest, size.disk_mb]
        return await self._boot_cache.get(recipe, lambda path: asyncio.to_thread(build, path))

    def lay_out(self, allocation: Allocation) -> NetworkNamespace:
        if not allocation.network:
            keeper.connect(allocation, network := keeper.start(allocation, allocation.claim()))
            allocation.network = network
        return allocation.network

    async def launch(self, allocation: Allocation, manifest: Manifest, size: Size) -> Container:
        def launch() -> Container:
            if allocation.network:
                return self._launch(allocation, allocation.network, manifest, size)
            network = allocation.network = keeper.start(allocation, allocation.claim())
            with concurrent.futures.ThreadPoolExecutor(1) as aside:  # runc needs no link yet.
                connecting = aside.submit(keeper.connect, allocation, network)
                machine = self._launch(allocation, network, manifest, size)
                connecting.result()
            return machine

        machine = await in_own_thread(launch)
        await machine.wait_until(machine.agent.hello, self._settings.start_timeout)
        return machine

    def find(self, allocation: Allocation) -> Container | None:
        if (keeper_pid := keeper.pid_in(allocation)) is None:
            return None
        if (pid := agent_pid(allocation.cgroup)) is None:
            return None
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            network = keeper.host_side_network(keeper_pid)
            allocation.descriptors.callback(network.close)
            return Container(allocation, pid, network, None)
        return None

    def _launch(
        self, allocation: Allocation, network: NetworkNamespace, manifest: Manifest, size: Size
    ) -> Container:
        template = self._store.mounted(manifest.files[TEMPLATE])
        processes = self._settings.max_processes
        uid = allocation.claim(
            Limits(size.cpus, size.memory_mb + _AGENT_MEMORY_MB, processes + _AGENT_THREADS)
        )
        workload, agent = allocation.cgroup.child("workload"), allocation.cgroup.child("agent")
        workload.create(Limits(size.cpus, size.memory_mb, processes))
        agent.create()
        commands = workload.delegate(uid, COMMANDS) if cgroups.is_v2() else workload
        keeper_pid = keeper.required_pid_in(allocation)

        # runc looks the root up as the sandbox's user, who cannot enter the data directory.
        _STAGE.mkdir(exist_ok=True)
        linux.unshare_mounts()
        linux.mount("tmpfs", _STAGE, "tmpfs", options="mode=755")
        rootfs.assemble(_STAGE, template, allocation.disk, self._tools, keeper_pid, uid)
        entry_files = [*commands.entry_files(), *agent.entry_files()]
        cpus = own_size.prepare(_STAGE, size.cpus, uid)
        (_STAGE / "boot_id").write_text(f"{uuid.uuid4()}\n")  # Programs detect reboots by it.
        (_STAGE / "boot_id").chmod(0o444)
        if nested := self._settings.container_nesting:
            nesting.prepare(_STAGE)
        config = spec.build(
            _STAGE, workload, size, cpus, keeper_pid, uid, len(entry_files), nested=nested
        )
        (_STAGE / "config.json").write_text(json.dumps(config))

        console = Console(allocation)
        console.run("runc", _runc(allocation.id, entry_files), self._settings.start_timeout)
        return Container(allocation, int((_STAGE / "pid").read_text()), network, console)


def _runc(container_id: str, entry_files: list[Path]) -> list[str]:
    # A shell opens the cgroups' files as descriptors 3 and up, where runc wants them. It also sets
    # the limits, which runc could do only with CAP_SYS_RESOURCE.
    redirections = " ".join(f'{n}>"{file}"' for n, file in enumerate(entry_files, start=3))
    open_files = min(_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    script = f'ulimit -n {open_files} && ulimit -c 0 && exec runc "$@" {redirections}'
    return [
        *("sh", "-c", script, "sh", "--root", f"{_STAGE}/state", "run", "--detach"),
        *("--bundle", str(_STAGE), "--pid-file", f"{_STAGE}/pid"),
        *("--preserve-fds", str(len(entry_files)), container_id),
    ]


def agent_pid(cgroup: Cgroup) -> int | None:
    """Finds the outermost PID 1 in the agent's cgroup, which also has the user's PID 1."""
    depths = {}
    for pid in cgroup.child("agent").pids():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{pid}/status").read_bytes()
            pids = status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
            if pids[-1:] == [b"1"]:
                depths[pid] = len(pids)
    return min(depths, key=depths.__getitem__, default=None)
