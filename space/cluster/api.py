"""The server of `--role api`, an API replica. It needs no privilege, and writes no file."""

import asyncio
import contextlib
import functools
import logging
import socket

import uvloop
from starlette.responses import Response

from core.admin import keys
from core.attachments.volumes.records import VolumeRecords
from core.host import periodic, scheduler, telemetry
from core.model.clock import Clock
from core.model.errors import HostError
from core.model.settings import Settings, required
from core.sandboxes.cluster import watch
from core.sandboxes.cluster.directory import Directory
from core.sandboxes.cluster.members import Members, Phase
from core.sandboxes.records import Records
from core.storage.database import Database
from core.storage.postgres import Postgres
from core.teams import budget
from core.teams.usage import Ledger
from core.templates.registry import Registry
from core.web.http import json_response
from space import port, tls
from space.app import Apis
from space.cluster import status
from space.cluster.destinations import Destinations
from space.cluster.router import Router
from space.links import Identity, Links
from space.wiring import ATTACHMENTS

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    if settings.tls == "local":
        raise HostError("Replicas cannot share --tls local. Use --tls-cert, or a load balancer's.")
    port.allow_many_files()
    with (
        port.bind(settings.listen) as listener,
        contextlib.closing(Postgres(required(settings, "database_url"))) as database,
    ):
        uvloop.run(_run(settings, database, listener))


async def _run(settings: Settings, database: Database, listener: socket.socket) -> None:
    scheduler.install()
    credentials = await keys.open_credentials(settings, database, Clock())
    await (identity := Identity(settings, keyring := credentials.keyring, None)).follow()
    links = Links(identity)
    nodes = watch.Watch(database, Clock(), ATTACHMENTS, on_gone=links.cut)
    await nodes.look()
    directory = Directory(database, Registry(database, keyring))
    destinations = Destinations(nodes, directory, credentials, VolumeRecords(database))
    router = Router(Apis(credentials), nodes, destinations, links, settings.busy_timeout)
    greet = tls.greeter(await asyncio.to_thread(tls.own_context, settings))
    reports = {
        "/capacity": functools.partial(_capacity, Members(database)),
        "/metrics": functools.partial(_metrics, database, Records(database, keyring)),
    }

    jobs = [(identity.follow, 1), *budget.jobs(), *credentials.jobs()]
    signals = port.Signals()
    async with (
        periodic.running((nodes.judge, watch.INTERVAL), *jobs),
        status.serving(settings, reports),
        port.serving(router, port.accepted(listener), greet, settings.drain_timeout, signals),
    ):
        log.info("This API replica is ready. `space env` prints your program's variables.")
        await signals.next()


async def _capacity(table: Members) -> Response:
    """`load` is a number of full nodes. It includes draining ones, whose sandboxes must move."""
    nodes, counts = await table.all(), await table.sandbox_counts()
    ready = [node for node in nodes if node.phase is Phase.READY]
    report = {
        "nodes": len(ready),
        "sandboxes": sum(counts.values()),
        "vacancies": sum(node.vacancies for node in ready),
        "load": round(sum(node.load for node in nodes), 3),
    }
    return json_response(report)


async def _metrics(database: Database, records: Records) -> Response:
    """Reports the figures of the whole cluster, so every replica gives the same answer."""
    reading, members = telemetry.Reading(), await Members(database).all()
    census = await records.census(everywhere=True)
    phases = {phase.value: sum(each.phase is phase for each in members) for phase in Phase}
    reading.add_each("space_cluster_sandboxes", "All sandboxes.", "state", census)
    reading.add_each("space_cluster_nodes", "All nodes.", "phase", phases)
    reading.add_usage(await Ledger(database).totals())
    return await reading.page()
