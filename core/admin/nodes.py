"""The machines of a deployment, whether that is one or a cluster."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from core.host import linux, telemetry
from core.model.errors import Unavailable
from core.sandboxes import node, pool
from core.sandboxes.cluster.members import Members, Phase
from core.sandboxes.records import Records
from core.storage.database import Database
from core.templates.listing import Listing


class Pool(Struct):
    template: str
    ready: int


class Node(Struct):
    name: str
    phase: Phase
    cpu_model: str
    sandboxes: int
    vacancies: int
    load: Annotated[float, Meta(description="How full it is, from 0 to 1.")]
    pools: list[Pool]


class NodeStatus:
    """What this machine can say of itself."""

    def __init__(self, node: node.Node, pool: pool.Pool, records: Records, names: Listing) -> None:
        self._node, self._pool, self._records, self._names = node, pool, records, names

    async def report(self) -> list[Node]:
        census, cpu_model = await self._records.census(), await asyncio.to_thread(linux.cpu_model)
        (vacancies, load), warm = await self._node.capacity(), self._pool.stock()
        held = census["running"] + census["paused"]
        pools = _pools(warm, await self._names.names_of(warm))
        return [Node(socket.gethostname(), Phase.READY, cpu_model, held, vacancies, load, pools)]

    async def metrics(self) -> Response:
        reading, (vacancies, load) = telemetry.Reading(), await self._node.capacity()
        reading.add("space_vacancies", "How many more sandboxes it would take.", vacancies)
        reading.add("space_load", "How full it is, from 0 to 1.", load)
        reading.add("space_pool_ready", "Warm machines.", sum(self._pool.stock().values()))
        with contextlib.suppress(Unavailable):  # The other gauges matter most in an outage.
            census = await self._records.census()
            reading.add_each("space_sandboxes", "Its sandboxes.", "state", census)
        return await reading.page()


async def in_cluster(database: Database) -> list[Node]:
    members, counts = await Members(database).all(), await Members(database).sandbox_counts()
    names = await Listing(database).names_of({key for each in members for key in each.warm})
    return [
        Node(
            *(each.name, each.phase, each.cpu_model, counts.get(each.id, 0)),
            *(each.vacancies, each.load, _pools(each.warm, names)),
        )
        for each in members
    ]


def _pools(warm: Mapping[str, int], names: Mapping[str, str]) -> list[Pool]:
    return [Pool(names.get(key, key), ready) for key, ready in warm.items()]
