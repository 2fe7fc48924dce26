"""`--role node`."""

import asyncio
import contextlib
import functools
import logging
import socket

import uvloop

from core.api import scrape
from core.builds.layers import Layers
from core.builds.shared_uploads import SharedUploads
from core.host import cgroups, linux
from core.machines.checkpoints.object_store import ObjectStore
from core.machines.checkpoints.objects import Objects
from core.machines.checkpoints.shared import SharedCheckpointStore
from core.model.errors import HostError
from core.model.settings import Settings, required
from core.network.streams import together
from core.sandboxes.cluster import members, watch
from core.sandboxes.cluster.fence import Fence
from core.sandboxes.cluster.handover import Handover
from core.sandboxes.cluster.members import Member, Members, Phase
from core.sandboxes.cluster.membership import Membership
from core.storage.bucket import Bucket
from core.storage.postgres import Postgres
from e2b_compat import environment
from space import port, tls, wiring
from space.cluster import links, status
from space.cluster.forwarded import ForwardedRequests
from space.cluster.sweeping import Sweeping

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    host, url = settings.advertise or settings.listen.host, required(settings, "database_url")
    if host in ("0.0.0.0", "::"):
        raise HostError("Say where API replicas reach this node, with --advertise.")
    required(settings, "public_url")  # Clients are told their sandboxes' domain by the node.
    with (
        contextlib.closing(Postgres(url)) as database,
        contextlib.closing(Postgres(url, connections=1)) as for_heartbeats,
        wiring.prepared(settings) as machine,
    ):
        if machine.runtime == "firecracker" and not cgroups.is_v2():
            raise HostError("A Firecracker node needs cgroup v2, to freeze all its microVMs.")
        me = Member(
            id=machine.data.node_id.read_text(),
            name=settings.node_name or socket.gethostname(),
            host=host,
            port=machine.listener.getsockname()[1],
            cpu_model=linux.cpu_model(),
            lease=settings.node_lease,
        )
        bucket = Bucket(required(settings, "bucket"), settings.s3_endpoint)
        bucket.check(f"checks/{me.id}")
        object_store = ObjectStore(machine.store, Objects(database), bucket)
        uvloop.run(_run(machine, me, database, Members(for_heartbeats), object_store))


async def _run(
    machine: wiring.Machine,
    me: Member,
    database: Postgres,
    table: Members,
    object_store: ObjectStore,
) -> None:
    settings, store = machine.settings, machine.store
    await members.agree(database, settings, machine.runtime)
    checkpoints = SharedCheckpointStore(store, object_store)
    uploads = SharedUploads(store, settings.max_template_size, object_store)
    parts = await wiring.connect(machine, database, checkpoints, uploads, me.id)
    membership = Membership(me, table, Fence(machine.data), parts.engine, checkpoints)
    handover = Handover(parts.engine, database)
    sweeping = Sweeping(
        store, checkpoints, object_store, parts.engine.catalog.registry, Layers(database)
    )
    domain = environment.domain(settings.public_url or "")
    app = ForwardedRequests(parts.app(domain, database), parts.traffic, parts.engine.node.awake)
    reports = {"/metrics": functools.partial(scrape.of_node, parts.engine)}
    accept = functools.partial(tls.accept_strictly, links.context_for(settings, me.id))

    chores = (*membership.chores(), *handover.chores(), *sweeping.chores())
    async with membership.held(), parts.running(*chores):
        signals = port.Signals()
        async with port.serving(app, machine.listener, accept), status.serving(settings, reports):
            await membership.enter(Phase.READY)
            log.info("Node %s is ready.", me.name)
            await signals.next()
            await membership.enter(Phase.DRAINING)
            await parts.builds.close()
            draining = handover.drain(settings.drain_timeout)
            await together(draining, signals.next(), until=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(2 * watch.INTERVAL)  # Until every replica has heard of the drain.
