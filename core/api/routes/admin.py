"""Teams, API keys, quotas and public templates. These routes take the operator's key."""

import datetime
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.requests import Request

from core.admin.changes import Changes
from core.builds.service import Builds
from core.model import clock
from core.model.clock import Clock
from core.teams.keyring import Keyring, Purpose
from core.teams.quotas import MAX_LIMIT, Quota
from core.teams.store import DEFAULT_TEAM, KeyInfo, Teams
from core.templates.model import SHARED_TEAM
from core.web.paging import Logged, Page
from core.web.routing import Injected, Routes, Strict, To, Who

routes = Routes("Administration")

ACTOR_HEADER = "Space-Actor"

_Name = Annotated[str, Meta(max_length=100)]
_Lifetime = Annotated[int, Meta(ge=1, le=100 * 365 * 86400, description="Seconds from now.")]
_NewLimit = Annotated[int, Meta(ge=0, le=MAX_LIMIT)] | None | UnsetType


class Operator(Injected):
    """Writes to the log of changes. All operators have one key, so each says who they are."""

    changes: Changes
    request: Request

    async def note(self, message: str) -> None:
        headers, client = self.request.headers, self.request.client
        # Anyone can write that header, so only the last address is beyond doubt.
        claimed = ", ".join(headers.getlist("x-forwarded-for"))[-100:]
        own = client.host if client else "the command line"
        address = f"{claimed}, {own}" if claimed else own
        actor = headers.get(ACTOR_HEADER, "")[:100] or "the operator"
        await self.changes.note(f"{actor} from {address}", message)


class NewTeam(Strict):
    name: _Name


class Team(Struct):
    name: str
    deleting: Annotated[bool, Meta(description="What it owns is still being removed.")] = False
    kms_key: Annotated[str | None, Meta(description="What holds its data key.")] = None


class NewKey(Strict):
    team: Annotated[_Name, Meta(description="A new name makes a team.")] = DEFAULT_TEAM
    label: Annotated[str, Meta(max_length=200)] = ""
    expires_in: _Lifetime | None = None
    read_only: bool = False


class Key(Struct):
    id: str
    team: str
    hint: str
    label: str
    read_only: bool
    created_at: datetime.datetime
    expires_at: datetime.datetime | None
    last_used_at: Annotated[datetime.datetime | None, Meta(description="To within a minute.")]
    key: Annotated[str | None, Meta(description="Null, except when the key is created.")]


class Limits(Quota, frozen=True, forbid_unknown_fields=True, omit_defaults=False):
    """Null means no limit. A limit that is left out gets its default."""


class SomeLimits(Strict):
    """Null means no limit. A limit that is left out stays as it is."""

    running: _NewLimit = UNSET
    cpus: _NewLimit = UNSET
    memory_mb: _NewLimit = UNSET
    sandboxes: _NewLimit = UNSET
    snapshots: _NewLimit = UNSET
    templates: _NewLimit = UNSET
    builds: _NewLimit = UNSET
    disk_mb: _NewLimit = UNSET
    stored_mb: _NewLimit = UNSET
    requests: _NewLimit = UNSET
    volumes: _NewLimit = UNSET


class TeamQuota(Limits, frozen=True, kw_only=True):
    team: str


class Change(Struct):
    id: int
    time: datetime.datetime
    actor: str
    message: str


class NewPublicBuild(Strict):
    force: Annotated[bool, Meta(description="Use no cached step.")] = False


class PublicBuild(Struct):
    id: str
    team: Annotated[str, Meta(description="Act for this team to follow the build.")]


@routes("POST /v1/teams", To.ANY_NODE, 201, who=Who.OPERATOR)
async def create_team(teams: Teams, operator: Operator, body: NewTeam) -> Team:
    """Make a team. It has no key yet."""
    await teams.create(body.name)
    await operator.note(f"Made the team {body.name}.")
    return Team(body.name)


@routes("GET /v1/teams", To.ANY_NODE, who=Who.OPERATOR)
async def list_teams(teams: Teams, keyring: Keyring) -> Page[Team]:
    """List the teams."""

    def kms_key(team_id: str) -> str | None:
        return next((key.kms_key for key in reversed(keyring.series(Purpose.DATA, team_id))), None)

    return Page([Team(each.name, each.is_deleted, kms_key(each.id)) for each in await teams.all()])


@routes("DELETE /v1/teams/{team}", To.ANY_NODE, 202, who=Who.OPERATOR)
async def delete_team(teams: Teams, operator: Operator, team: str) -> Team:
    """Delete a team with all that it owns.

    Its keys stop working at once. It stays in the list until the rest has been removed.
    """
    await teams.begin_to_delete(team)
    await operator.note(f"Deleted the team {team}.")
    return Team(team, deleting=True)


@routes("POST /v1/keys", To.ANY_NODE, 201, who=Who.OPERATOR)
async def create_key(teams: Teams, time: Clock, operator: Operator, body: NewKey) -> Key:
    """Make an API key. It cannot be shown again."""
    expires_at = time.now() + 1000 * body.expires_in if body.expires_in else None
    known = await teams.names()
    key, info = await teams.create_key(body.team, body.label, expires_at, read_only=body.read_only)
    if info.team_id not in known:
        await operator.note(f"Made the team {info.team}.")
    kind = "read-only key" if info.read_only else "key"
    await operator.note(f"Made the {kind} {info.id} for {info.team}.")
    return _key(info, key)


@routes("GET /v1/keys", To.ANY_NODE, who=Who.OPERATOR)
async def list_keys(teams: Teams) -> Page[Key]:
    """List every team's keys."""
    return Page([_key(info) for info in await teams.keys()])


@routes("DELETE /v1/keys/{key_id}", To.ANY_NODE, who=Who.OPERATOR)
async def revoke_key(teams: Teams, operator: Operator, key_id: str) -> None:
    """Stop a key from working, and all that was got with it. The team's sandboxes keep running."""
    info = await teams.revoke(key_id)
    await operator.note(f"Revoked the key {info.id} of {info.team}.")


@routes("GET /v1/quotas", To.ANY_NODE, who=Who.OPERATOR)
async def list_quotas(teams: Teams) -> Page[TeamQuota]:
    """List every team's quota."""
    return Page([_quota(each.name, each.quota) for each in await teams.all()])


@routes("PUT /v1/quotas/{team}", To.ANY_NODE, who=Who.OPERATOR)
async def set_quota(teams: Teams, operator: Operator, team: str, body: Limits) -> TeamQuota:
    """Replace a team's limits. The team keeps what it has beyond them."""
    return await _change_quota(teams, operator, team, body)


@routes("PATCH /v1/quotas/{team}", To.ANY_NODE, who=Who.OPERATOR)
async def change_quota(teams: Teams, operator: Operator, team: str, body: SomeLimits) -> TeamQuota:
    """Change some of a team's limits."""
    return await _change_quota(teams, operator, team, body)


@routes("GET /v1/changes", To.ANY_NODE, who=Who.OPERATOR)
async def list_changes(changes: Changes, query: Logged) -> Page[Change]:
    """Read the log of what operators have changed."""
    found = await changes.read(query.number, query.limit + 1, newest_first=query.order == "newest")
    return query.page(
        found,
        lambda each: Change(each.id, clock.as_datetime(each.time), each.actor, each.message),
        lambda last: last.id,
    )


@routes("POST /v1/public-templates/{name}/builds", To.BUILDER, 202, who=Who.OPERATOR)
async def build_public_template(
    builds: Builds, operator: Operator, name: str, body: NewPublicBuild
) -> PublicBuild:
    """Start to build a public template, such as desktop, unless its build is running."""
    build = await builds.public.start(name, force=body.force)
    await operator.note(f"Started a build of {name}.")
    return PublicBuild(build.id, SHARED_TEAM)


async def _change_quota(teams: Teams, operator: Operator, team: str, body: Struct) -> TeamQuota:
    limits = {name: n for name, n in msgspec.structs.asdict(body).items() if n is not UNSET}
    quota = await teams.change_quota(team, limits)
    await operator.note(f"Set the quota of {team}: {msgspec.json.encode(limits).decode()}")
    return _quota(team, quota)


def _key(info: KeyInfo, key: str | None = None) -> Key:
    def when(time: int | None) -> datetime.datetime | None:
        return clock.as_datetime(time) if time else None

    times = clock.as_datetime(info.created_at), when(info.expires_at), when(info.last_used_at)
    return Key(info.id, info.team, info.hint, info.label, info.read_only, *times, key)


def _quota(team: str, quota: Quota) -> TeamQuota:
    return TeamQuota(team=team, **msgspec.structs.asdict(quota))
