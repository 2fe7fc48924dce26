"""The one place where the engine's parts are wired together, on a single machine or a node."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import logging
import socket
from collections.abc import AsyncIterator, Iterator

from starlette.responses import Response

from core.admin import nodes, setup
from core.admin.keys import operator_key
from core.api import scrape
from core.api.routes.operator import Deployment
from core.attachments.egress.audit import AuditLog
from core.attachments.egress.policy import OperatorRules
from core.attachments.egress.supervisor import Supervisor
from core.builds.builder import Tools
from core.builds.layers import Layers
from core.builds.public import not_built
from core.builds.public.interpreter import template as interpreter
from core.builds.service import Builds
from core.builds.uploads import Uploads
from core.console.site import Console
from core.host import checks, linux, progress
from core.host.cgroups import Limits
from core.host.periodic import Chore
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.store import CheckpointStore
from core.machines.container.runtime import ContainerRuntime
from core.machines.firecracker.runtime import FirecrackerRuntime
from core.machines.footprint import Footprints
from core.machines.runtime import Runtime
from core.model.errors import HostError, NotFound
from core.model.sandbox import Size
from core.model.settings import MIN_MEMORY_MB, Settings
from core.model.tokens import TokenKeys
from core.sandboxes.clones import Clones
from core.sandboxes.engine import Engine
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal
from core.sandboxes.locks import Locks
from core.sandboxes.metrics import Metrics
from core.sandboxes.node import Node
from core.sandboxes.records import Records
from core.sandboxes.roster import Roster
from core.sandboxes.traffic import Traffic
from core.sandboxes.transcripts import Transcripts
from core.sandboxes.transitions import Transitions
from core.secrets.store import Secrets
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.store import Store
from core.teams.store import Teams
from core.templates.catalog import Catalog
from core.templates.listing import Listing
from core.templates.registry import Registry
from core.web.access import Access
from core.web.dispatch import Services
from core.web.routing import Domain
from e2b_compat import environment
from e2b_compat.envd.plane import EnvdPlane
from e2b_compat.ingress.plane import IngressPlane
from space import port
from space.app import Apis, App
from space.records import keys_of

log = logging.getLogger(__name__)

_BLOCKING_THREADS = 96


@dataclasses.dataclass(frozen=True)
class Machine:
    """This one, checked and set up."""

    settings: Settings
    runtime: str
    listener: socket.socket
    data: DataDir
    images: setup.Images
    store: Store


@dataclasses.dataclass(frozen=True)
class Parts:
    engine: Engine
    builds: Builds
    teams: Teams
    secrets: Secrets
    traffic: Traffic
    runtime: str
    console: Console

    def app(self, domain: str, cluster: Database | None = None) -> App:
        engine, traffic, builds, secrets = self.engine, self.traffic, self.builds, self.secrets
        access = Access(self.teams, operator_key(engine.settings, engine.token_keys))

        async def report() -> list[nodes.Node]:
            return await (nodes.in_cluster(cluster) if cluster else nodes.this_machine(engine))

        async def metrics() -> Response:
            if cluster:
                raise NotFound("in a cluster, scrape each process on its --status-listen")
            return await scrape.of_node(engine)

        # A route's handler asks for any of these by annotating a parameter with the key.
        services: Services = {
            Access: access,
            AuditLog: engine.audit,
            Builds: builds,
            Catalog: engine.catalog,
            Clones: Clones(engine),
            Console: self.console,
            Deployment: Deployment(self.runtime, report, metrics),
            Domain: domain,
            Engine: engine,
            Events: engine.events,
            Journal: engine.journal,
            Locks: engine.locks,
            Metrics: engine.metrics,
            Secrets: secrets,
            Settings: engine.settings,
            Teams: self.teams,
            TokenKeys: engine.token_keys,
            Traffic: traffic,
            Transcripts: engine.transcripts,
        }
        return App(Apis(access), services, EnvdPlane(traffic), IngressPlane(traffic, self.teams))

    @contextlib.asynccontextmanager
    async def running(self, *chores: Chore) -> AsyncIterator[None]:
        """In the block, sandboxes can be created."""
        engine, settings = self.engine, self.engine.settings
        try:
            await engine.open(await self.builds.open(), *self.builds.chores(), *chores)
            default_size = Size(settings.cpus, settings.memory, settings.disk)
            await engine.node.runtime.prepare(engine.catalog.base, default_size)
            yield
        finally:
            await self.builds.close()
            await engine.close()
            await asyncio.gather(engine.audit.close(), engine.journal.close())
            if running := len(engine.node.awake):
                log.warning(
                    "%d sandboxes keep running, with no network and no expiry, until the next "
                    "start. `space destroy` ends them.",
                    running,
                )


@contextlib.contextmanager
def prepared(settings: Settings) -> Iterator[Machine]:
    checks.require_root()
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
            store.keep(images.base.image)
            store.keep(images.puller.image)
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
        yield Machine(settings, runtime, listener, data, images, store)


async def connect(
    machine: Machine,
    database: Database,
    checkpoints: CheckpointStore,
    uploads: Uploads,
    node_id: str | None = None,
) -> Parts:
    threads = concurrent.futures.ThreadPoolExecutor(_BLOCKING_THREADS)
    asyncio.get_running_loop().set_default_executor(threads)
    settings, images = machine.settings, machine.images
    keys = await asyncio.to_thread(keys_of, settings)
    secrets, audit, journal = Secrets(database, keys.vault), AuditLog(database), Journal(database)
    for each in (audit, journal):
        await each.open(machine.data.path / "backlog", node_id)
    gateway = Supervisor(
        OperatorRules(
            settings.egress_private_allow,
            settings.egress_ceiling,
            settings.egress_tls_exempt,
            settings.egress_proxy,
            settings.egress_max_connections,
        ),
        keys.gateway,
        secrets,
        audit,
        uid_owner=machine.data.path / "gateway",
        patience=settings.start_timeout,
    )
    node = await asyncio.to_thread(_node, machine, checkpoints, gateway, journal)
    can_suspend = node.runtime.saves_memory
    transitions = Transitions(
        settings,
        Records(database, node_id, can_suspend=can_suspend),
        Roster(keys.tokens, settings.pause_grace if can_suspend else None),
        node,
        journal,
        Events(database),
        Metrics(node),
        environment.for_sandbox,
    )
    advice = {**not_built.TEMPLATES, interpreter.NAME: interpreter.ADVICE}
    catalog = Catalog(
        images.base, Registry(database), Listing(database), checkpoints.remove, advice
    )
    engine = Engine(transitions, catalog, keys.tokens, audit)
    builds = Builds(Tools(engine, images.puller, Layers(database), uploads), database)
    console = await asyncio.to_thread(Console.load, images.xterm)
    return Parts(
        engine, builds, Teams(database), secrets, Traffic(engine), machine.runtime, console
    )


def _node(
    machine: Machine, checkpoints: CheckpointStore, gateway: Supervisor, journal: Journal
) -> Node:
    settings, store, images = machine.settings, machine.store, machine.images
    footprints, origins = Footprints(store, machine.data.cgroup), BootCache(store)
    runtime: Runtime = (
        FirecrackerRuntime(settings, store, footprints, origins, images.microvm)
        if images.microvm
        else ContainerRuntime(settings, store, origins, images.tools)
    )
    return Node(settings, runtime, store, footprints, origins, checkpoints, gateway, journal)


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
