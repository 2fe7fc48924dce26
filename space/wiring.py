"""The one place where the parts in `core` are wired together, for a single server or a node."""

import asyncio
import contextlib
import functools
import logging
import socket
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.responses import Response

from core.admin import encrypting, keys, nodes
from core.admin.teams import Removal
from core.api.routes.operator import Deployment
from core.attachments.attachment import Attachment
from core.attachments.egress.attachment import Egress
from core.attachments.egress.audit import AuditLog
from core.attachments.egress.policy import OperatorRules
from core.attachments.identity.attachment import Identity
from core.attachments.identity.issuer import Issuer
from core.attachments.volumes.attachment import VolumeMounts
from core.attachments.volumes.content import Content
from core.attachments.volumes.records import VolumeRecords
from core.attachments.volumes.service import Volumes
from core.attachments.volumes.shared import SharedVolumeStore
from core.attachments.volumes.store import VolumeStore
from core.builds.builder import Dependencies
from core.builds.disk_cache import DiskCache
from core.builds.layers import Layers
from core.builds.public import catalogue
from core.builds.service import Builds
from core.builds.uploads import SharedUploads, Uploads
from core.console.site import Console
from core.host import periodic
from core.host.periodic import Job, in_bulk
from core.host.precedence import Precedence
from core.host.shares import SharedExecutor
from core.machines.admission import Admission
from core.machines.checkpoints.boot_cache import BootCache
from core.machines.checkpoints.objects import ObjectStore
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.machines.checkpoints.store import CheckpointStore
from core.machines.container.runtime import ContainerRuntime
from core.machines.firecracker.runtime import FirecrackerRuntime
from core.machines.launcher import Launcher, Runtime
from core.model.clock import Clock
from core.model.errors import DiskFull, NotFound, Unavailable
from core.model.sandbox import Size
from core.model.settings import Settings
from core.sandboxes import stored
from core.sandboxes.clones import Clones
from core.sandboxes.cluster.ownership import LeasedOwnership, LeasedRecords
from core.sandboxes.create import Creator
from core.sandboxes.drafts import Drafts
from core.sandboxes.engine import Engine
from core.sandboxes.events import Events
from core.sandboxes.history import History
from core.sandboxes.index import Index
from core.sandboxes.journal import Journal
from core.sandboxes.locks import Locks
from core.sandboxes.meter import Meter
from core.sandboxes.metrics import Metrics
from core.sandboxes.node import Node
from core.sandboxes.ownership import Ownership
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.records import Records
from core.sandboxes.scratch import Scratch
from core.sandboxes.steps.context import Context
from core.sandboxes.team_metrics import TeamMetrics
from core.sandboxes.traffic import Traffic
from core.sandboxes.transcripts import Transcripts
from core.sandboxes.weights import Weights
from core.secrets.store import Secrets
from core.storage.database import Database
from core.teams import budget
from core.teams.credentials import Credentials
from core.teams.keyring import KMS_INTERVAL, Keyring
from core.teams.usage import Ledger
from core.templates.catalog import Catalog
from core.templates.listing import Listing
from core.templates.model import SHARED_TEAM, Status
from core.templates.registry import Registry
from core.web.routing import Domain
from core.webhooks.attempts import Attempts
from core.webhooks.dispatcher import Dispatcher
from core.webhooks.sender import Sender
from core.webhooks.store import Webhooks
from e2b_compat import environment
from e2b_compat.control.events import compose
from e2b_compat.ingress.services import Services
from space import port
from space.app import Apis, App, DataPlane
from space.host import Host
from space.parts import Parts, of_records

log = logging.getLogger(__name__)


ATTACHMENTS: list[type[Attachment]] = [VolumeMounts, Identity, Egress]  # For API replicas.
_BLOCKING_THREADS = 96


class Cluster(NamedTuple):
    node_id: str
    object_store: ObjectStore


async def connect(
    host: Host, database: Database, clock: Clock, credentials: Credentials, cluster: Cluster | None
) -> Parts:
    asyncio.get_running_loop().set_default_executor(SharedExecutor(_BLOCKING_THREADS))
    settings, images, node_id = host.settings, host.images, cluster.node_id if cluster else None
    parts, keyring = of_records(settings, database, clock, credentials), credentials.keyring
    add = parts.add

    # What needs only the keys and the database.
    secrets, events = add(Secrets(database, keyring)), add(Events(database))
    meter = add(Meter(database, clock, node_id))
    await meter.open()
    add(await asyncio.to_thread(Console.load, images.xterm))
    journal, audit = add(Journal(database, clock, keyring)), add(AuditLog(database))
    for each in (audit, journal.backlog):
        await each.open(host.data.backlog, node_id)
    await _connect_history(parts, database)

    # The machines on this host, and whose they are.
    saves, largest_upload = images.microvm is not None, settings.max_template_size
    index = Index(
        clock, settings.pause_grace if saves else None, allows_open=settings.open_sandboxes
    )
    volume_records = VolumeRecords(database, node_id)
    if cluster:
        shared = add(SharedCheckpointStore(host.store, cluster.object_store))
        leased = add(LeasedRecords(database, keyring, cluster.node_id, can_suspend=saves))
        ownership: Ownership = LeasedOwnership(leased, shared, index, journal)
        uploads: Uploads = SharedUploads(host.store, largest_upload, cluster.object_store)
        volumes: VolumeStore = SharedVolumeStore(
            host.store, volume_records, cluster.object_store, lambda: node.is_closed
        )
    else:
        local = Records(database, keyring, can_suspend=saves)
        ownership = Ownership(local, CheckpointStore(host.store))
        uploads = Uploads(host.store, largest_upload)
        volumes = VolumeStore(host.store, volume_records)
    checkpoints, records = ownership.checkpoints, add(ownership.records, Records)
    authority = await asyncio.to_thread(keys.gateway_authority, settings, keyring)
    reports = audit, journal.note, meter.note_traffic
    url = port.client_url(settings, host.listener.getsockname()[:2])
    identity = Identity(add(Issuer(settings.identity_issuer or url, keyring)), clock)
    attachments = [
        VolumeMounts(volumes, images.file_server, settings.start_timeout, journal.note),
        identity,
        Egress(settings, clock, host.data, authority, secrets, identity.issue, *reports),
    ]
    boot_cache = BootCache(host.store)
    runtime = await asyncio.to_thread(_runtime, host, boot_cache, attachments)
    launcher = Launcher(runtime, checkpoints, boot_cache)
    admission = Admission(settings, host.store, saves)
    machines = host.store, launcher, admission, checkpoints
    has_several = functools.partial(_has_several_teams, credentials)
    node = add(Node(settings, *machines, attachments, journal, events, meter, has_several))
    stored_bytes = add(stored.StoredBytes(database, clock, ownership, credentials, attachments))
    add(Volumes(settings, clock, volumes, keyring, stored_bytes.check_quota))
    add(Content(volumes, stored_bytes.check_quota))

    # The operations on sandboxes, and the builds that use them.
    public = {name: each.start for name, each in catalogue.CATALOGUE.items()}
    registry, announce = Registry(database, keyring), environment.for_sandbox
    catalog = add(Catalog(images.base, registry, Listing(database), checkpoints.remove, public))
    ctx = add(Context(settings, clock, ownership, index, node, journal, stored_bytes, announce))
    drafts = Drafts(settings, clock, catalog, attachments)
    pool = add(Pool(settings, node, drafts))
    reconciler = add(Reconciler(ctx, pool))
    engine = add(Engine(ctx, drafts, pool, reconciler))
    add(Traffic(ctx, engine))
    add(Metrics(node, index))

    starting = Scratch(ctx, reconciler), add(ctx.locks), runtime, checkpoints, host.store
    caches = images.puller, add(Layers(database, clock)), uploads, stored_bytes
    disks = DiskCache(settings, host.runtime, images.base.image)
    deps = Dependencies(settings, catalog, drafts, *starting, *caches, disks, audit.last_trouble)
    builds = add(Builds(deps, database, node_id))
    creator = add(Creator(ctx, drafts, pool, reconciler, builds.public.provide))
    add(Clones(ctx, engine, creator, drafts, catalog, add(Transcripts(node.is_alive))))

    # What the operator sees and sets off.
    add(Removal(database, credentials, engine, builds, journal.backlog))
    sealers = [each.seal_the_plain for each in (records, registry, secrets)]
    object_store = cluster.object_store if cluster else None
    add(encrypting.Encrypting(database, keyring, sealers, object_store))
    name = settings.node_name or socket.gethostname()
    status = add(nodes.NodeStatus(database, node, pool, records, name, reports_usage=not cluster))
    if cluster:
        add(Deployment(host.runtime, lambda: nodes.in_cluster(database), _scrape_elsewhere))
    else:
        add(Deployment(host.runtime, status.report, status.metrics))
    return parts


async def _connect_history(parts: Parts, database: Database) -> None:
    """The events of sandboxes, and all that is made of them."""
    clock, keyring, add = parts(Clock), parts(Keyring), parts.add
    add(History(database, clock))
    add(TeamMetrics(database, clock))
    sender = await asyncio.to_thread(Sender, OperatorRules.of(parts(Settings)))
    webhooks, attempts = add(Webhooks(database, keyring, sender)), add(Attempts(database, keyring))
    add(Dispatcher(database, clock, webhooks, attempts, sender, compose))


def app(parts: Parts, domain: str) -> App:
    traffic, services = parts(Traffic), {**parts, Domain: domain}
    credentials = parts(Credentials)
    data_plane = DataPlane(traffic, credentials, parts(Metrics).now, Services())
    return App(Apis(credentials), services, data_plane)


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
        (in_bulk(journal.backlog.flush), 1),
        (parts(Events).number, 5),
        (in_bulk(parts(History).prune), 60),
        *parts(Dispatcher).jobs(),
        (in_bulk(journal.prune), 600),
        (node.launcher.collect, 600),
        *_jobs_for_teams(parts),
    ]
    try:
        layers, ready = await builds.open(), await catalog.registry.with_status(Status.READY)
        await reconciler.recover([*layers, *(build.checkpoint for build in ready)])
        async with periodic.running(*jobs, *more_jobs), contextlib.aclosing(builds):
            default_size = Size(settings.cpus, settings.memory, settings.disk)
            await node.launcher.runtime.prepare(catalog.base, default_size)
            yield
    finally:
        await parts(Dispatcher).aclose()
        await parts(Locks).drain()
        await pool.empty()
        with contextlib.suppress(Unavailable, DiskFull):
            await node.meter.write()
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


def _jobs_for_teams(parts: Parts) -> list[Job]:
    precedence = Precedence()
    return [
        *parts(Credentials).jobs(),
        (parts(Keyring).consult_kms, KMS_INTERVAL),
        *budget.jobs(),
        (Weights(parts(Node), precedence).adjust, 1),
        (precedence.check_use, 1),
        (parts(nodes.NodeStatus).follow_mode, 1),
        (parts(Meter).tick, 1),
        (in_bulk(parts(stored.StoredBytes).count), stored.INTERVAL),
        (in_bulk(lambda: parts(Ledger).prune(parts(Clock).now())), 3600),
        (in_bulk(parts(Removal).carry_on), 1),
        (in_bulk(parts(encrypting.Encrypting).carry_on), encrypting.INTERVAL),
    ]


def _has_several_teams(credentials: Credentials) -> bool:
    return sum(team.name != SHARED_TEAM for team in credentials.teams.values()) > 1


def _runtime(host: Host, cache: BootCache, attachments: list[Attachment]) -> Runtime:
    if microvm := host.images.microvm:
        return FirecrackerRuntime(host.settings, host.store, cache, microvm, attachments)
    return ContainerRuntime(host.settings, host.store, cache, host.images.tools)


async def _scrape_elsewhere() -> Response:
    raise NotFound("in a cluster, scrape each process on its --status-listen")
