"""A simulation of a large cluster, to see what its database has to do.

PostgreSQL, placement and the records are real. The nodes have no machines and no API: they make
the calls to the database that a create and a kill would. One real node is there too, to show what
a node costs while it is idle.
"""

import asyncio
import contextlib
import dataclasses
import shlex
import time
import uuid
from collections.abc import Awaitable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.comparison import Result, Target
from benchmarks.rig import Rig
from core.admin import keys
from core.model.clock import Clock
from core.model.errors import Unavailable
from core.model.sandbox import Size
from core.model.states import State, Trigger
from core.sandboxes.cluster.directory import Directory
from core.sandboxes.cluster.members import Member, Members, Phase
from core.sandboxes.cluster.ownership import LeasedRecords
from core.sandboxes.events import Events
from core.sandboxes.journal import Journal
from core.sandboxes.meter import Meter
from core.storage.postgres import Postgres
from core.teams.credentials import Credentials
from core.teams.keyring import Keyring
from core.teams.store import Teams
from core.templates.model import Build, Status
from core.templates.names import DEFAULT_TAG, Name
from core.templates.registry import Registry
from space import settings
from tests.harness import cluster as clusters
from tests.harness import records as examples

_NODES, _REPLICAS, _TEAMS, _SANDBOXES = 200, 4, 20, 100_000
_LIVES, _AT_ONCE = 1000, 32
_RATE = 1000  # Creates a second, and as many kills.
_IDLE_SECONDS = 10
_TEMPLATE = "popular"
_MULTIPLY = """
INSERT INTO sandboxes SELECT (jsonb_populate_record(one, jsonb_build_object(
    'id', 'i' || substr(md5(n::text), 1, 20), 'team_id', teams[1 + n %% cardinality(teams)],
    'node_id', nodes[1 + n %% cardinality(nodes)], 'started_at', n))).*
FROM sandboxes one, generate_series(2, %s) n, CAST(%s AS text[]) teams, CAST(%s AS text[]) nodes
"""


def simulation(rig: Rig) -> Iterator[Result]:
    with contextlib.ExitStack() as stack:
        running = clusters.running(rig.outside, "container", replicas=1, nodes=(None,))
        cluster = stack.enter_context(running)
        cluster.replicas[0].stop()
        database = Postgres(cluster.postgres.url, connections=_AT_ONCE)
        stack.callback(database.close)
        results = asyncio.run(_Simulation(cluster, database).run())
        with contextlib.redirect_stdout(None):  # A cluster prints its logs when it ends.
            stack.close()
    yield from results


class _Simulation:
    def __init__(self, cluster: Any, database: Postgres) -> None:
        self._cluster, self._database, self._clock = cluster, database, Clock()
        self._members = [_member(number) for number in range(_NODES)]
        self._failures = 0

    async def run(self) -> list[Result]:
        await self._populate()
        idle_node = await self._cpu_for(asyncio.sleep(_IDLE_SECONDS)) / _IDLE_SECONDS
        await asyncio.to_thread(self._cluster.nodes[0].stop)
        beats = await self._cpu_for(self._beat(self._members * 5)) / (5 * _NODES)

        retries, began = self._retries(), time.monotonic()
        life = await self._cpu_for(self._live_all()) / _LIVES
        rate = _LIVES / (time.monotonic() - began)
        repeated = (self._retries() - retries) / _LIVES
        needed = _NODES * idle_node + _RATE * life
        return [
            Result("CPU for one heartbeat", "ms", 5 * _NODES, 1000 * beats),
            Result(
                f"CPU for {_NODES} idle nodes, heartbeats included", "cores", 1, _NODES * idle_node
            ),
            Result("CPU for a create and its kill", "ms", _LIVES, 1000 * life),
            Result("Transactions repeated after a conflict", "for each create", _LIVES, repeated),
            Result("Creates that failed", "", _LIVES, self._failures, None, Target(most=0)),
            Result("Creates, driven by one Python process", "a second", _LIVES, rate),
            Result(
                f"CPU for {_RATE:,} creates a second", "cores", 1, needed, None, Target(most=16)
            ),
        ]

    async def _populate(self) -> None:
        variables = dict(each.split("=", 1) for each in shlex.split(self._cluster.variables))
        chosen = settings.load({}, variables, None)
        self._clients = [  # They share no query, as they would be on different nodes.
            await keys.open_credentials(chosen, self._database, self._clock)
            for _ in range(_AT_ONCE)
        ]
        keyring, query = self._clients[0].keyring, self._cluster.postgres.query
        teams = [await Teams(self._database).ensure(f"team-{n}") for n in range(_TEAMS)]
        self._team, self._registry = teams[0], Registry(self._database, keyring)
        self._key, _ = await Teams(self._database).create_key("team-0")
        build = Build(Size(1, 128, 64), Status.READY)
        entry, *_ = await self._registry.add(teams[0], Name.parse(_TEMPLATE), [DEFAULT_TAG], build)
        self._template_id = entry.id
        for member in self._members:
            await Members(self._database).join(member)
        nodes = [member.id for member in self._members]
        await LeasedRecords(self._database, keyring, nodes[0]).add(examples.sandbox(teams[0]))
        query(_MULTIPLY, _SANDBOXES, teams, nodes)
        query("VACUUM ANALYZE")
        self._replicas = [Directory(self._database, self._registry) for _ in range(_REPLICAS)]
        self._nodes = {each: self._parts_of(each, keyring) for each in nodes}

    def _parts_of(self, node_id: str, keyring: Keyring) -> tuple[LeasedRecords, Journal, Meter]:
        database, clock = self._database, self._clock
        (meter := Meter(database, clock, node_id)).is_alive = lambda _: True
        return LeasedRecords(database, keyring, node_id), Journal(database, clock, keyring), meter

    async def _beat(self, members: list[Member]) -> None:
        for member in members:
            await Members(self._database).renew(member)

    async def _live_all(self) -> None:
        """All are of one team and one template, since those have the most to conflict over."""
        numbers = iter(range(_LIVES))

        async def client(credentials: Credentials) -> None:
            for number in numbers:
                try:
                    await self._live(number, credentials)
                except Unavailable:
                    self._failures += 1

        await asyncio.gather(*map(client, self._clients))

    async def _live(self, number: int, credentials: Credentials) -> None:
        directory = self._replicas[number % _REPLICAS]
        await credentials.of_key(self._key)
        want = await directory.want_for(self._team, _TEMPLATE)
        node = await directory.place(want, self._members, ())
        assert node
        records, journal, meter = self._nodes[node.id]

        await credentials.of_key(self._key)
        await directory.want_for(self._team, _TEMPLATE)  # The node looks the name up again.
        sandbox = examples.sandbox(self._team, self._clock.now(), {"user": "a"}, State.STARTING)
        await records.add(sandbox := dataclasses.replace(sandbox, template_id=self._template_id))
        meter.note(sandbox := await records.change(sandbox, Trigger.START))
        journal.note(self._team, sandbox.id, "Started.")

        await credentials.of_key(self._key)
        await directory.locate(sandbox.id)
        await credentials.of_key(self._key)
        await records.get(sandbox.id)
        meter.note(await records.change(sandbox, Trigger.DELETE))
        journal.note(self._team, sandbox.id, "It was killed.")
        await journal.backlog.flush()
        await records.forget(sandbox.id)

        # What each node does every second, or every five, as often as it would at the full rate.
        if number % (_RATE // _NODES) == 0:
            await self._beat([dataclasses.replace(node, promised=0)])
            await meter.write()
            await records.write_spawns()
        if number % (5 * _RATE // _NODES) == 0:
            await Events(self._database).number()

    async def _cpu_for(self, work: Awaitable[None]) -> float:
        """Returns the seconds of CPU that PostgreSQL used meanwhile."""
        before = self._cpu_seconds()
        await work
        return self._cpu_seconds() - before

    def _cpu_seconds(self) -> float:
        pids = self._cluster.postgres.query(
            "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        )
        stats = (Path(f"/proc/{pid}/schedstat") for (pid,) in pids)
        return sum(int(each.read_text().split()[0]) for each in stats if each.exists()) / 1e9

    def _retries(self) -> int:
        log = self._cluster.postgres.log()
        return int(log.count("ERROR:  could not serialize") + log.count("ERROR:  deadlock"))


def _member(number: int) -> Member:
    name, builds = f"simulated-{number}", [str(uuid.uuid4()) for _ in range(50)]
    stock: dict[str, Any] = {"vacancies": 500, "load": 0.5, "warm": {"base": 2}, "cached": builds}
    return Member(name, name, "node.test", 1, "a CPU", 3600, phase=Phase.READY, **stock)
