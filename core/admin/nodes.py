"""The machines of a deployment, whether that is one or a cluster."""

import asyncio
import socket
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from core.host import linux
from core.sandboxes.cluster.members import Members, Phase
from core.sandboxes.engine import Engine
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


async def this_machine(engine: Engine) -> list[Node]:
    census = await engine.transitions.records.census()
    cpu_model, held = await asyncio.to_thread(linux.cpu_model), census["running"] + census["paused"]
    vacancies, load = await engine.node.capacity()
    warm = engine.pool.stock()
    pools = _pools(warm, await engine.catalog.listing.names_of(warm))
    return [Node(socket.gethostname(), Phase.READY, cpu_model, held, vacancies, load, pools)]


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
