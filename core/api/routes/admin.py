"""Keys, quotas and public templates. These routes take the operator's key."""

import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from core.builds.service import Builds
from core.model import clock
from core.sandboxes.locks import Locks
from core.teams.quotas import Quota
from core.teams.store import DEFAULT_TEAM, KeyInfo, Teams
from core.templates.model import SHARED_TEAM
from core.web.paging import Page
from core.web.routing import Routes, Strict, To, Who

routes = Routes("Administration")


class NewKey(Strict):
    team: Annotated[str, Meta(description="A new name makes a team.")] = DEFAULT_TEAM


class Key(Struct):
    id: str
    team: str
    hint: str
    created_at: datetime.datetime
    key: Annotated[str | None, Meta(description="Null, except when the key is created.")]


class Limits(Quota, frozen=True, forbid_unknown_fields=True, omit_defaults=False):
    """Null means no limit. A limit that is left out gets its default."""


class TeamQuota(Limits, frozen=True, kw_only=True):
    team: str


class NewPublicBuild(Strict):
    force: Annotated[bool, Meta(description="Use no cached step.")] = False


class PublicBuild(Struct):
    id: str
    team: Annotated[str, Meta(description="Act for this team to follow the build.")]


@routes("POST /v1/keys", To.ANY_NODE, 201, who=Who.OPERATOR)
async def create_key(teams: Teams, body: NewKey) -> Key:
    """Make an API key. It cannot be shown again."""
    key, info = await teams.create_key(body.team)
    return _key(info, key)


@routes("GET /v1/keys", To.ANY_NODE, who=Who.OPERATOR)
async def list_keys(teams: Teams) -> Page[Key]:
    """List every team's keys."""
    return Page([_key(info) for info in await teams.keys()])


@routes("DELETE /v1/keys/{key_id}", To.ANY_NODE, who=Who.OPERATOR)
async def revoke_key(teams: Teams, key_id: str) -> None:
    """Stop a key from working. The team's sandboxes keep running."""
    await teams.revoke(key_id)


@routes("GET /v1/quotas", To.ANY_NODE, who=Who.OPERATOR)
async def list_quotas(teams: Teams) -> Page[TeamQuota]:
    """List every team's quota."""
    return Page([_quota(*each) for each in (await teams.quotas()).items()])


@routes("PUT /v1/quotas/{team}", To.ANY_NODE, who=Who.OPERATOR)
async def set_quota(teams: Teams, team: str, body: Limits) -> TeamQuota:
    """Replace a team's limits. The team keeps what it has beyond them."""
    return _quota(team, await teams.change_quota(team, msgspec.structs.asdict(body)))


@routes("POST /v1/public-templates/{name}/builds", To.BUILDER, 202, who=Who.OPERATOR)
async def build_public_template(
    builds: Builds, locks: Locks, name: str, body: NewPublicBuild
) -> PublicBuild:
    """Start to build a template that SPACE provides, such as code-interpreter-v1."""
    build = await locks.finish(builds.start_public(name, force=body.force))
    return PublicBuild(build.id, SHARED_TEAM)


def _key(info: KeyInfo, key: str | None = None) -> Key:
    return Key(info.id, info.team, info.hint, clock.as_datetime(info.created_at), key)


def _quota(team: str, quota: Quota) -> TeamQuota:
    return TeamQuota(team=team, **msgspec.structs.asdict(quota))
