"""Choosing the node for a request: by its route's declaration, or for traffic, by its sandbox."""

import contextlib
import dataclasses
import functools
import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from urllib.parse import unquote

import msgspec
from starlette.requests import Request

from core.attachments.volumes.model import MAX_MOUNTS, Volume, mounts_in
from core.attachments.volumes.records import VolumeRecords
from core.host import scheduler
from core.model.errors import SpaceError, Unavailable
from core.sandboxes.cluster.directory import Directory, Want
from core.sandboxes.cluster.members import Member
from core.sandboxes.cluster.watch import Watch
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.templates.base import BASE
from core.web import http
from core.web.routing import Match, Placement, To, Who
from e2b_compat.envd import signatures
from space.app import ENVD_PORT, addressee

_SMALL_BODY = 64 * 1024
_MOST_REMEMBERED = 100_000

Tried = Collection[str]  # The ids of the nodes that have just failed to take the request.


@dataclasses.dataclass(frozen=True)
class Plan:
    choose: Callable[[Tried], Awaitable[Member | None]]
    body: bytes | None  # None if it is still to be read.
    sandbox_id: str | None = None  # Set for traffic into a sandbox.
    waits_for_room: bool = True


class Destinations:
    def __init__(
        self, watch: Watch, directory: Directory, credentials: Credentials, volumes: VolumeRecords
    ) -> None:
        self._volumes = volumes
        self._watch, self._directory, self._credentials = watch, directory, credentials
        self._owners: dict[str, str] = {}  # A cache, so that traffic needs no database.
        self._teams: dict[str, str] = {}

    async def of_route(self, request: Request, match: Match, team_id: str) -> Plan:
        route, parts = match
        # The whole body is read if it can be, so that a second node can be offered the request.
        limit = None if route.who is Who.ANYONE else route.body_limit
        body = await (http.read_body(request, limit) if limit else _small_body(request))
        match route.to:
            case Placement(template_key, volumes_key):
                template, names = _wanted_in(body, template_key, volumes_key)
                want = await self._directory.want_for(team_id, template)
                place = functools.partial(self._place_new, want, team_id, names)
                return Plan(place, body, waits_for_room=False)
            case To.VOLUME:
                return Plan(
                    functools.partial(self._holder, team_id, unquote(parts["volume"])), body
                )
            case To.BUILDER:
                return Plan(functools.partial(self._builder, team_id, unquote(parts["name"])), body)
            case To.OWNER | To.OWNER_OR_PLACEMENT:
                sandbox_id = parts["id"].partition("-")[0]  # Older SDKs append a client id.
                may_start = route.to is To.OWNER_OR_PLACEMENT
                return Plan(functools.partial(self._for_sandbox, sandbox_id, may_start), body)
        return Plan(self._any, body)

    async def sandbox_of(self, request: Request) -> str | None:
        """A request for envd may carry only a token or a signed URL."""
        (port, sandbox_id), everyone = addressee(request), self._directory.all_reachable
        if sandbox_id or port != ENVD_PORT:
            return sandbox_id
        if request.headers.get("x-access-token"):
            return await signatures.holder_of(request, self._credentials, everyone)
        if signatures.is_signed(request):
            return (await signatures.signer_of(request, self._credentials, everyone))[0]
        return None

    async def caller_of(self, request: Request, sandbox_id: str | None) -> Caller:
        """Only for the budget, since the node decides who gets in.

        It has no team until this replica has looked the sandbox up.
        """
        visitor = Caller(self._teams.get(sandbox_id or "", ""))
        if sandbox_id and visitor.team_id and (token := request.headers.get("x-access-token")):
            with contextlib.suppress(SpaceError):
                found = self._credentials.of_token("access", sandbox_id, visitor.team_id, token)
                return await found or visitor
        return visitor

    async def of_traffic(self, request: Request, sandbox_id: str | None, caller: Caller) -> Plan:
        """A request that names no sandbox goes to any node, which explains what is wrong.

        A visitor's body is not read until the node has let it in, since the team would pay for it.
        """
        choose = functools.partial(self._for_traffic, sandbox_id) if sandbox_id else self._any
        most = _SMALL_BODY if caller.key_id else 0
        return Plan(choose, await _small_body(request, most), sandbox_id)

    async def anywhere(self, request: Request) -> Plan:
        return Plan(self._any, await _small_body(request))

    async def owners(self, sandbox_ids: Collection[str]) -> list[Member]:
        found = [await self._watch.find(each) for each in await self._directory.owners(sandbox_ids)]
        return list(filter(None, found))

    def must_guess(self, sandbox_id: str) -> bool:
        """While the database is down, traffic is offered to each node in turn."""
        return self._watch.is_blind and sandbox_id not in self._owners

    def remember(self, sandbox_id: str, node_id: str) -> None:
        if len(self._owners) >= _MOST_REMEMBERED:
            self._owners.clear()
            self._teams.clear()
        self._owners[sandbox_id] = node_id

    def forget(self, sandbox_id: str | None) -> None:
        self._owners.pop(sandbox_id or "", None)
        self._teams.pop(sandbox_id or "", None)

    async def _any(self, tried: Tried) -> Member | None:
        untried = self._untried(tried)
        return random.choice(untried) if untried else None

    async def _builder(self, team_id: str, template: str, tried: Tried) -> Member | None:
        builders = await self._directory.builders(team_id, template)
        untried = {member.id: member for member in self._untried(tried)}
        latest = next((untried[each] for each in builders if each in untried), None)
        return latest or await self._any(tried)

    async def _holder(self, team_id: str, reference: str, tried: Tried) -> Member | None:
        found = await self._volumes.among(team_id, [reference])
        if found and found[0].node_id:
            return await self._watch.find(found[0].node_id)
        homes = (m for m in self._untried(tried) if found and m.id == found[0].home_id)
        return next(homes, None) or await self._any(tried)

    async def _place_new(
        self, want: Want, team_id: str, names: Collection[str], tried: Tried
    ) -> Member | None:
        volumes = await self._volumes.among(team_id, names) if names else []
        return await self._place(want, volumes, tried)

    async def _place(self, want: Want, volumes: Sequence[Volume], tried: Tried) -> Member | None:
        """A sandbox can run only where its volumes are, if any node holds them."""
        among = self._watch.ready()
        if holders := {volume.node_id for volume in volumes if volume.node_id}:
            among = [member for member in among if member.id in holders]
        want = want._replace(homes={volume.home_id for volume in volumes})
        return await self._directory.place(want, among, tried)

    async def _for_traffic(self, sandbox_id: str, tried: Tried) -> Member | None:
        known = self._watch.members.get(self._owners.get(sandbox_id, ""))
        if known or not self._watch.is_blind:
            return known or await self._for_sandbox(sandbox_id, False, tried)
        if guess := await self._any(tried):
            return guess
        raise Unavailable("the database cannot be reached, and no node is running that sandbox")

    async def _for_sandbox(self, sandbox_id: str, may_start: bool, tried: Tried) -> Member | None:
        team_id, node_id, want, wakes, attachments = await self._directory.locate(sandbox_id)
        if node_id:
            self.remember(sandbox_id, node_id)
            self._teams[sandbox_id] = team_id
            if scheduler.team() in budget.STRANGERS:
                scheduler.act_for(team_id)  # As the next request to it will from the start.
            return await self._watch.find(node_id)
        if not (want and (wakes or may_start)):
            return await self._any(tried)
        ids = [mount.volume_id for mount in mounts_in(attachments)]
        return await self._place(want, await self._volumes.with_ids(ids) if ids else [], tried)

    def _untried(self, tried: Tried) -> list[Member]:
        return [member for member in self._watch.ready() if member.id not in tried]


async def _small_body(request: Request, most: int = _SMALL_BODY) -> bytes | None:
    length = int(request.headers.get("content-length", 0))
    if "transfer-encoding" in request.headers or length > most:
        return None
    return await http.read_body(request, most)


class _Named(msgspec.Struct):
    name: str


def _wanted_in(body: bytes | None, template_key: str, volumes_key: str) -> tuple[str, list[str]]:
    """The names of the template and the volumes that a create asks for."""
    with contextlib.suppress(ValueError, RecursionError):  # The node will say what is wrong.
        fields = msgspec.json.decode(body or b"", type=dict)
        mounts = msgspec.convert(fields.get(volumes_key) or [], list[_Named])[:MAX_MOUNTS]
        return msgspec.convert(fields.get(template_key) or BASE, str), [m.name for m in mounts]
    return BASE, []
