"""The one place where the parts in `core` are wired together, for a single server or a node."""

import asyncio
import concurrent.futures
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, TypeVar, cast

from starlette.responses import Response

from core.admin import nodes
from core.admin.keys import operator_key
from core.api.routes.operator import Deployment
from core.attachments.attachment import Attachment
from core.attachments.egress.attachment import Egress
from core.attachments.egress.audit import AuditLog
from core.builds.builder import Dependencies
from core.builds.layers import Layers
from core.builds.public import not_built
from core.builds.public.interpreter import template as interpreter
from core.builds.service import Builds
from core.builds.uploads import SharedUploads, Uploads
from core.console.site import Console
from core.host import periodic
from core.host.periodic import Job
from core.machines.admission import Admission
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.objects import ObjectStore
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.machines.checkpoints.store import CheckpointStore
from core.machines.container.runtime import ContainerRuntime
from core.machines.firecracker.runtime import FirecrackerRuntime
from core.machines.launcher import Launcher, Runtime
from core.model.clock import Clock
from core.model.errors import NotFound, Unavailable
from core.model.sandbox import Size
from core.model.settings import Settings
from core.sandboxes.clones import Clones
from core.sandboxes.cluster.ownership import LeasedOwnership, LeasedRecords
from core.sandboxes.create import Creator
from core.sandboxes.drafts import Drafts
from core.sandboxes.engine import Engine
from core.sandboxes.events import Events
from core.sandboxes.index import Index
from core.sandboxes.journal import Journal
from core.sandboxes.locks import Locks
from core.sandboxes.metrics import Metrics
from core.sandboxes.node import Node
from core.sandboxes.ownership import Ownership
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.records import Records
from core.sandboxes.scratch import Scratch
from core.sandboxes.steps.context import Context
from core.sandboxes.traffic import Traffic
from core.sandboxes.transcripts import Transcripts
from core.secrets.store import Secrets
from core.storage.database import Database
from core.teams.store import Teams
from core.templates.catalog import Catalog
from core.templates.listing import Listing
from core.templates.model import Status
from core.templates.registry import Registry
from core.web.access import Access
from core.web.routing import Domain
from e2b_compat import environment
from e2b_compat.envd.plane import EnvdPlane
from e2b_compat.ingress.plane import IngressPlane
from space.app import Apis, App
from space.host import Host
from space.records import keys_of

log = logging.getLogger(__name__)

T = TypeVar("T")

ATTACHMENTS: list[type[Attachment]] = [Egress]  # The kinds that `connect` makes, for API replicas.
_BLOCKING_THREADS = 96


class Cluster(NamedTuple):
    node_id: str
    object_store: ObjectStore


class Parts(dict[Any, Any]):
    """Each part under its type. A route's handler gets one by annotating a parameter with that."""

    def add(self, part: T, kind: type[T] | None = None) -> T:
        self[kind or type(part)] = part
        return part

    def __call__(self, kind: type[T]) -> T:
        return cast(T, self[kind])


async def connect(host: Host, database: Database, clock: Clock, cluster: Cluster | None) -> Parts:
    threads = concurrent.futures.ThreadPoolExecutor(_BLOCKING_THREADS)
    asyncio.get_running_loop().set_default_executor(threads)
    parts, images, node_id = Parts(), host.images, cluster.node_id if cluster else None
    add = parts.add

    # What needs only the keys and the database.
    settings, keys = add(host.settings), await asyncio.to_thread(keys_of, host.settings)
    add(Access(add(Teams(database)), operator_key(settings, add(keys.tokens))))
    secrets = add(Secrets(database, keys.vault))
    events = add(Events(database))
    add(await asyncio.to_thread(Console.load, images.xterm))
    journal, audit = add(Journal(database, clock)), add(AuditLog(database))
    for each in (audit, journal.backlog):
        await each.open(host.data.backlog, node_id)

    # The machines on this host, and whose they are.
    boot_cache = BootCache(host.store)
    runtime = await asyncio.to_thread(_runtime, host, boot_cache)
    saves, largest_upload = runtime.saves_memory, settings.max_template_size
    index = Index(clock, keys.tokens, settings.pause_grace if saves else None)
    if cluster:
        shared = add(SharedCheckpointStore(host.store, cluster.object_store))
        leased = LeasedRecords(database, node_id, can_suspend=saves)
        ownership: Ownership = LeasedOwnership(leased, shared, index, journal)
        uploads: Uploads = SharedUploads(host.store, largest_upload, cluster.object_store)
    else:
        ownership = Ownership(Records(database, can_suspend=saves), CheckpointStore(host.store))
        uploads = Uploads(host.store, largest_upload)
    checkpoints, records = ownership.checkpoints, add(ownership.records, Records)
    attachments = [Egress(settings, clock, host.data, keys.gateway, secrets, audit, journal.note)]
    launcher = Launcher(runtime, checkpoints, boot_cache)
    admission = Admission(settings, host.store, saves)
    machines = host.store, launcher, admission, checkpoints
    node = add(Node(settings, *machines, attachments, journal, events))

    # The operations on sandboxes, and the builds that use them.
    advice = {**not_built.TEMPLATES, interpreter.NAME: interpreter.ADVICE}
    listing = Listing(database)
    catalog = add(Catalog(images.base, Registry(database), listing, checkpoints.remove, advice))
    ctx = add(Context(settings, clock, ownership, index, node, journal, environment.for_sandbox))
    drafts = Drafts(settings, clock, keys.tokens, catalog, attachments)
    pool = add(Pool(settings, node, drafts))
    reconciler = add(Reconciler(ctx, pool))
    creator = add(Creator(ctx, drafts, pool, reconciler))
    engine = add(Engine(ctx, drafts, pool, reconciler))
    add(Clones(ctx, engine, creator, drafts, catalog, add(Transcripts(node.is_alive))))
    add(Traffic(ctx, engine))
    add(Metrics(node, index))

    starting = Scratch(ctx, reconciler), add(ctx.locks), runtime, checkpoints, host.store
    caches = images.puller, add(Layers(database, clock)), uploads
    add(Builds(Dependencies(settings, catalog, drafts, *starting, *caches), database, node_id))

    status = add(nodes.NodeStatus(node, pool, records, listing))
    if cluster:
        add(Deployment(host.runtime, lambda: nodes.in_cluster(database), _scrape_elsewhere))
    else:
        add(Deployment(host.runtime, status.report, status.metrics))
    return parts


def app(parts: Parts, domain: str) -> App:
    traffic, services = parts(Traffic), {**parts, Domain: domain}
    ingress = IngressPlane(traffic, parts(Teams))
    return App(Apis(parts(Access)), services, EnvdPlane(traffic), ingress)


@contextlib.asynccontextmanager
async def running(parts: Parts, *more_jobs: Job) -> AsyncIterator[None]:
    """Adopts the sandboxes that still run. After the block they run on, for the next server."""
    settings, node, pool, builds = parts(Settings), parts(Node), parts(Pool), parts(Builds)
    reconciler, journal, catalog = parts(Reconciler), parts(Journal), parts(Catalog)
    jobs: list[Job] = [
        *reconciler.jobs(),
        *builds.jobs(),
        *(job for attachment in node.attachments for job in attachment.jobs()),
        (node.guard.tend, 0.25),
        (pool.plan, 1),
        (parts(Metrics).tick, 1),
        (parts(Transcripts).prune, 1),
        (journal.backlog.flush, 1),
        (parts(Events).number, 5),
        (journal.prune, 600),
        (node.launcher.collect, 600),
    ]
    try:
        layers, ready = await builds.open(), await catalog.registry.with_status(Status.READY)
        await reconciler.recover([*layers, *(build.checkpoint for build in ready)])
        async with periodic.running(*jobs, *more_jobs), contextlib.aclosing(builds):
            default_size = Size(settings.cpus, settings.memory, settings.disk)
            await node.launcher.runtime.prepare(catalog.base, default_size)
            yield
    finally:
        await parts(Locks).drain()
        await pool.empty()
        await node.close()
        with contextlib.suppress(Unavailable):
            await journal.backlog.flush()
        await journal.backlog.close()
        if left := sum(slot.is_awake for slot in node.slots.values()):
            log.warning(
                "%d sandboxes keep running, with no network and no expiry, until the next "
                "start. `space destroy` ends them.",
                left,
            )


def _runtime(host: Host, cache: BootCache) -> Runtime:
    if microvm := host.images.microvm:
        return FirecrackerRuntime(host.settings, host.store, cache, microvm)
    return ContainerRuntime(host.settings, host.store, cache, host.images.tools)


async def _scrape_elsewhere() -> Response:
    raise NotFound("in a cluster, scrape each process on its --status-listen")
