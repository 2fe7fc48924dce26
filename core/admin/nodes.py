"""The machines of a deployment, whether that is one or a cluster."""

import asyncio
import contextlib
import dataclasses
import enum
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from core.host import linux, telemetry
from core.model.errors import Unavailable
from core.sandboxes import node, pool
from core.sandboxes.cluster.members import Members, Phase
from core.sandboxes.records import Records
from core.storage import facts
from core.storage.database import Database
from core.teams.usage import Ledger
from core.templates.listing import Listing


class Mode(enum.StrEnum):
    OPEN = "open"
    CORDONED = "cordoned"  # It keeps its sandboxes, and takes no more.
    DRAINED = "drained"  # In a cluster, it also sends them to other nodes.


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
    mode: Mode = Mode.OPEN


@dataclasses.dataclass
class NodeStatus:
    """What this machine can say of itself."""

    _database: Database
    _node: node.Node
    _pool: pool.Pool
    _records: Records
    name: str
    reports_usage: bool  # In a cluster the replicas do, since it is not one node's.
    mode: Mode = Mode.OPEN

    async def follow_mode(self) -> None:
        """Call each second."""
        self.mode = await mode_of(self._database, self.name)
        self._node.is_cordoned = self.mode is not Mode.OPEN

    async def report(self) -> list[Node]:
        census, cpu_model = await self._records.census(), await asyncio.to_thread(linux.cpu_model)
        (vacancies, load), warm = await self._node.capacity(), self._pool.stock()
        held = census["running"] + census["paused"]
        pools = _pools(warm, await Listing(self._database).names_of(warm))
        return [Node(self.name, Phase.READY, cpu_model, held, vacancies, load, pools, self.mode)]

    async def metrics(self) -> Response:
        reading, (vacancies, load) = telemetry.Reading(), await self._node.capacity()
        reading.add("space_vacancies", "How many more sandboxes it would take.", vacancies)
        reading.add("space_load", "How full it is, from 0 to 1.", load)
        reading.add("space_pool_ready", "Warm machines.", sum(self._pool.stock().values()))
        with contextlib.suppress(Unavailable):  # The other gauges matter most in an outage.
            census = await self._records.census()
            reading.add_each("space_sandboxes", "Its sandboxes.", "state", census)
            if self.reports_usage:
                reading.add_usage(await Ledger(self._database).totals())
        return await reading.page()


async def in_cluster(database: Database) -> list[Node]:
    members, counts = await Members(database).all(), await Members(database).sandbox_counts()
    names = await Listing(database).names_of({key for each in members for key in each.warm})
    return [
        Node(
            *(each.name, each.phase, each.cpu_model, counts.get(each.id, 0)),
            *(each.vacancies, each.load, _pools(each.warm, names)),
            await mode_of(database, each.name),
        )
        for each in members
    ]


async def mode_of(database: Database, name: str) -> Mode:
    mode = await database.read(lambda db: facts.get(db, f"mode of {name}"))
    return Mode(mode or Mode.OPEN)


async def set_mode(database: Database, name: str, mode: Mode) -> None:
    """It stays with the name, through restarts."""
    await database.run(lambda db: facts.put(db, f"mode of {name}", mode.value))


def _pools(warm: Mapping[str, int], names: Mapping[str, str]) -> list[Pool]:
    return [Pool(names.get(key, key), ready) for key, ready in warm.items()]
