"""`--role node`."""

import asyncio
import contextlib
import functools
import logging
import socket

import uvloop

from core.admin import keys
from core.admin.nodes import Mode, NodeStatus
from core.builds.layers import Layers
from core.builds.service import Builds
from core.host import cgroups, linux, scheduler
from core.host.periodic import Job
from core.machines.checkpoints.objects import Objects, ObjectStore
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.model.checkpoint_id import CheckpointKind
from core.model.clock import Clock
from core.model.errors import HostError
from core.model.settings import Settings, required
from core.network.streams import together
from core.sandboxes.cluster import members, watch
from core.sandboxes.cluster.handover import Handover
from core.sandboxes.cluster.members import Member, Members, Phase
from core.sandboxes.cluster.membership import Fence, Membership
from core.sandboxes.cluster.ownership import LeasedRecords
from core.sandboxes.node import Node
from core.sandboxes.pool import Pool
from core.sandboxes.reconciler import Reconciler
from core.sandboxes.steps.context import Context
from core.sandboxes.traffic import Traffic
from core.storage.bucket import Bucket
from core.storage.postgres import Postgres
from core.storage.store import Store
from core.templates.catalog import Catalog
from core.templates.model import Status
from core.templates.registry import Registry
from e2b_compat import environment
from space import links, port, tls, wiring
from space.cluster import status
from space.host import Host, prepared
from space.workers import supervisor

log = logging.getLogger(__name__)

_UNRECORDED = 3600  # A checkpoint may be in the store for so long before its record is written.
_UNUSED, _UNUSED_IF_CRAMPED, _AMPLE_ROOM = 86400, 1800, 10 * 2**30


def serve(settings: Settings) -> None:
    address, url = settings.advertise or settings.listen.host, required(settings, "database_url")
    if address in ("0.0.0.0", "::"):
        raise HostError("Say where API replicas reach this node, with --advertise.")
    required(settings, "public_url")  # Clients are told their sandboxes' domain by the node.
    with (
        contextlib.closing(Postgres(url)) as database,
        contextlib.closing(Postgres(url, connections=1)) as for_heartbeats,
        prepared(settings) as host,
    ):
        if host.runtime == "firecracker" and not cgroups.is_v2():
            raise HostError("A Firecracker node needs cgroup v2, to freeze all its microVMs.")
        me = Member(
            id=host.data.node_id.read_text(),
            name=settings.node_name or socket.gethostname(),
            host=address,
            port=host.listener.getsockname()[1],
            cpu_model=linux.cpu_model(),
            lease=settings.node_lease,
            cluster_key=keys.fingerprint_of(settings),
        )
        bucket = Bucket(required(settings, "bucket"), settings.s3_endpoint)
        bucket.check(f"checks/{me.id}", has_worked=host.data.reached_bucket.exists())
        host.data.reached_bucket.touch()
        uvloop.run(_run(host, me, database, Members(for_heartbeats), bucket))


async def _run(host: Host, me: Member, database: Postgres, table: Members, bucket: Bucket) -> None:
    settings, clock = host.settings, Clock()
    scheduler.install()
    credentials = await keys.open_credentials(settings, database, clock)
    # The first node sets each fact, and one that differs is refused before it does harm.
    facts = {"--runtime": host.runtime, "--bucket": required(settings, "bucket")}
    await database.run(lambda db: members.agree(db, facts))
    await (identity := links.Identity(settings, credentials.keyring, me.id)).follow()
    object_store = ObjectStore(host.store, Objects(database, clock), bucket, credentials.keyring)
    cluster = wiring.Cluster(me.id, object_store)
    parts = await wiring.connect(host, database, clock, credentials, cluster)
    reconciler, checkpoints = parts(Reconciler), parts(SharedCheckpointStore)
    fence, registry = Fence(host.data), parts(Catalog).registry
    membership = Membership(me, table, fence, parts(Node), parts(Pool), reconciler, checkpoints)
    handover = Handover(parts(Context), reconciler, database)
    sweep = functools.partial(_sweep, host.store, checkpoints, registry, parts(Layers))
    domain = environment.domain(settings.public_url or "")
    app = links.ForwardedRequests(wiring.app(parts, domain), parts(Traffic))
    reports = {"/metrics": parts(NodeStatus).metrics}
    greet = functools.partial(tls.greet_strictly, identity.context)

    async def drain_if_asked() -> None:
        if parts(NodeStatus).mode is Mode.DRAINED:
            await handover.give_up_all()

    jobs: list[Job] = [(membership.take_stock, 1), (handover.take_up, 0.5), (identity.follow, 1)]
    jobs += [(sweep, 60), (object_store.collect, 60), (drain_if_asked, 5)]
    jobs += [(parts(LeasedRecords).write_spawns, 1)]
    async with membership.held(), wiring.running(parts, *jobs):
        signals = port.Signals()
        async with (
            supervisor.serving(app, parts, host.listener, greet, me.id),
            status.serving(settings, reports),
        ):
            await membership.enter(Phase.READY)
            log.info("Node %s is ready.", me.name)
            await signals.next()
            await membership.enter(Phase.DRAINING)
            await parts(Builds).aclose()
            draining = handover.drain(settings.drain_timeout)
            await together(draining, signals.next(), until=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(2 * watch.INTERVAL)  # Until every replica has heard of the drain.


async def _sweep(
    store: Store, checkpoints: SharedCheckpointStore, registry: Registry, layers: Layers
) -> None:
    """Removes unused checkpoints. A node that deletes a record removes its own copy alone."""
    ready = {build.checkpoint for build in await registry.with_status(Status.READY)}
    await checkpoints.evict(CheckpointKind.BUILDS, _UNRECORDED, but=ready)
    await checkpoints.evict(CheckpointKind.LAYERS, _UNRECORDED, but=set(await layers.checkpoints()))
    is_cramped = await asyncio.to_thread(store.room.left) < _AMPLE_ROOM
    await checkpoints.evict(CheckpointKind.BUILDS, _UNUSED_IF_CRAMPED if is_cramped else _UNUSED)
