"""For an API replica: who has a sandbox, and who should get one."""

import random
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from core.host.periodic import Coalesced
from core.model.checkpoint_id import CheckpointKind
from core.model.states import State
from core.sandboxes.cluster import members
from core.sandboxes.cluster.members import Member, Phase
from core.sandboxes.records import as_outline
from core.storage.database import Database
from core.storage.schema import nodes, objects, sandboxes
from core.templates.base import BASE
from core.templates.names import DEFAULT_TAG, FILES_ONLY, Name
from core.templates.registry import Registry

_SAVED_ON = objects.c.manifest["vm", "cpu_model"].as_string().label("cpu_model")
_LOCATE = select(sandboxes, _SAVED_ON).outerjoin(objects).where(sandboxes.c.id == bindparam("id"))
_WAKEABLE = sandboxes.c.lifecycle["auto_resume"].as_boolean()
_REACHABLE = select(sandboxes.c.id, sandboxes.c.team_id).where(
    (sandboxes.c.state != State.SUSPENDED) | _WAKEABLE
)

# Each as a share of a node's capacity: how much fuller a node may be for having it, and still win.
_HOME, _WARM_SLOT, _CACHED_BUILD = 0.5, 0.2, 0.1
_PER_PROMISE = 0.02  # What a start that is under way counts for, so that a burst spreads.
_BEST, _DRAWN = 2, 6


class Want(NamedTuple):
    source: str = ""  # The id of the template or build.
    cpu_model: str | None = None  # The CPU on which its memory image was saved.
    homes: Collection[str | None] = ()  # The nodes that may have copies of what it is attached to.


class Location(NamedTuple):
    team_id: str = ""
    node_id: str | None = None
    want: Want | None = None  # If it is at rest: what it takes to start it.
    wakes: bool = False  # Whether traffic would.
    attachments: Mapping[str, Any] = {}


class Directory:
    def __init__(self, database: Database, registry: Registry) -> None:
        self._database, self._registry = database, registry
        # Anyone can ask for this with a signed URL, so many requests share one query.
        self.all_reachable = Coalesced(self._all_reachable, least_interval=0.1)

    async def locate(self, sandbox_id: str) -> Location:
        row = await self._database.read(lambda db: db.execute(_LOCATE, {"id": sandbox_id}).first())
        if row is None or row.node_id:
            return Location(row.team_id, row.node_id) if row else Location()
        sandbox = as_outline(row)
        wakes = sandbox.state is State.MOVING or sandbox.wakes_on_traffic
        return Location(
            row.team_id, None, Want(cpu_model=row.cpu_model), wakes, sandbox.attachments
        )

    async def owners(self, sandbox_ids: Collection[str]) -> list[str]:
        query = select(sandboxes.c.node_id).where(sandboxes.c.id.in_(sandbox_ids)).distinct()
        return await self._database.read(lambda db: list(filter(None, db.scalars(query))))

    async def want_for(self, team_id: str, reference: str) -> Want:
        """Only a hint: the node looks the name up for itself, and explains any fault in it."""
        name = Name.parse(reference.removesuffix(FILES_ONLY))
        if name is None or name.name == BASE:
            return Want(BASE)
        template = await self._registry.find(team_id, name)
        if not (template and (build := template.tagged(name.tag or DEFAULT_TAG))):
            return Want()
        query = select(_SAVED_ON).where(
            objects.c.kind == CheckpointKind.BUILDS, objects.c.name == build.id
        )
        return Want(build.id, await self._database.read(lambda db: db.scalar(query)))

    async def builders(self, team_id: str, reference: str) -> list[str]:
        """The nodes that have built a template, and so have its steps. The latest comes first."""
        name = Name.parse(reference)
        template = await self._registry.find(team_id, name) if name else None
        return [build.node_id for build in template.builds if build.node_id] if template else []

    async def place(
        self, want: Want, among: Sequence[Member], tried: Collection[str]
    ) -> Member | None:
        """Counts the sandbox against the node at once, so that all replicas see it.

        `among` are the nodes that are ready, as they were when the replica last looked.
        """
        untried = [each for each in compatible(among, want) if each.id not in tried]
        listed = nodes.c.id.in_(each.id for each in shortlist(untried, want))

        def place(db: Connection) -> Member | None:
            while ready := members.all_in(db, listed, nodes.c.phase == Phase.READY):
                chosen = best(ready, want)
                taken: dict[str, Any] = {"promised": chosen.promised + 1}
                if slots := chosen.warm.get(want.source):
                    taken["warm"] = {**chosen.warm, want.source: slots - 1}
                as_read = nodes.c.promised == chosen.promised, nodes.c.beat == chosen.beat
                claim = nodes.update().where(nodes.c.id == chosen.id, *as_read).values(taken)
                if db.execute(claim).rowcount:
                    return chosen
            return None

        return await self._database.run_unisolated(place)

    async def _all_reachable(self) -> list[tuple[str, str]]:
        """Each sandbox's id, with its team's."""
        rows = await self._database.read(lambda db: db.execute(_REACHABLE).all())
        return [(row.id, row.team_id) for row in rows]


def compatible(candidates: Sequence[Member], want: Want) -> Sequence[Member]:
    """The nodes that can restore the memory. If none can, any may say so, or boot the disk."""
    return [each for each in candidates if each.cpu_model == want.cpu_model] or candidates


def shortlist(candidates: Sequence[Member], want: Want) -> list[Member]:
    """The few nodes whose rows are worth reading again.

    Most are drawn at random, or all replicas would fill the same few until they next looked.
    """
    ranked = sorted(candidates, key=lambda each: _merit(each, want), reverse=True)
    with_room = [each for each in ranked[_BEST:] if each.vacancies > each.promised]
    rest = with_room if len(with_room) >= _DRAWN else ranked[_BEST : _BEST + _DRAWN]
    return ranked[:_BEST] + random.sample(rest, min(_DRAWN, len(rest)))


def best(candidates: Sequence[Member], want: Want) -> Member:
    """If every node is full, one is still chosen, since it may be able to make room."""
    return max(candidates, key=lambda each: _merit(each, want))


def _merit(member: Member, want: Want) -> tuple[bool, float, float]:
    score = -member.load - _PER_PROMISE * member.promised
    score += _WARM_SLOT * (member.warm.get(want.source, 0) > 0)
    score += _CACHED_BUILD * (want.source in member.cached)
    score += _HOME * (member.id in want.homes)
    return member.vacancies > member.promised, score, random.random()
