"""The routes that describe, tag, publish and delete templates."""

from typing import Annotated

from msgspec import Meta
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from core.builds.service import Builds
from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.templates.catalog import Catalog
from core.templates.model import Build, Entry, Overview, Status
from core.templates.names import DEFAULT_TAG, Name
from core.web.http import json_body
from core.web.json_lists import JsonList
from core.web.routing import Routes, TeamId, To
from e2b_compat.bodies import Message, present
from e2b_compat.control import listing
from e2b_compat.control.messages import ENVD_VERSION

routes = Routes("templates")

_Tags = Annotated[list[str], Meta(max_length=1000)]


class Assign(Message):
    target: str
    tags: _Tags


class Remove(Message):
    name: str
    tags: _Tags


class Update(Message):
    public: bool | None = None


@routes("GET /v2/templates", To.ANY_NODE)
async def search(catalog: Catalog, team: TeamId, params: QueryParams) -> Response:
    check_team(team, params.get("teamID"))
    size, after = listing.page_size(params), listing.page_start(params)
    found = await catalog.listing.templates(team, after, size + 1)
    return listing.page(
        found, size, _listed, lambda t: listing.token_at(t.entry.created_at, t.entry.id)
    )


@routes("GET /templates", To.ANY_NODE)
async def search_v1(catalog: Catalog, team: TeamId, params: QueryParams) -> JsonList[object]:
    check_team(team, params.get("teamID"))
    return await JsonList.of(catalog.listing.all_templates(team), _listed)


@routes("POST /templates/tags", To.ANY_NODE, 201)
async def assign_tags(catalog: Catalog, team: TeamId, body: Assign) -> object:
    build, tags = await catalog.tag(team, body.target, body.tags)
    return {"tags": tags, "buildID": build.id}


@routes("DELETE /templates/tags", To.ANY_NODE)
async def remove_tags(catalog: Catalog, team: TeamId, body: Remove) -> None:
    await catalog.untag(team, body.name, body.tags)


@routes("GET /templates/aliases/{name:path}", To.ANY_NODE)
async def exists(catalog: Catalog, team: TeamId, name: str) -> object:
    if (parsed := Name.parse(name)) == Name(None, catalog.base.id, None):
        return {"templateID": catalog.base.id, "public": True}
    found = parsed and await catalog.registry.find(team, parsed)
    if parsed and not found and catalog.is_public(parsed):
        return {"templateID": parsed.name, "public": True}
    if not (parsed and found and (parsed.tag is None or found.tagged(parsed.tag))):
        raise NotFound(f"template {name[:300]!r} not found")
    return {"templateID": found.entry.id, "public": found.entry.public}


@routes("GET /templates/{name}/tags", To.ANY_NODE)
async def list_tags(catalog: Catalog, team: TeamId, name: str) -> object:
    template = await catalog.registry.own(team, name)
    ready = {build.id for build in template.builds if build.status is Status.READY}
    in_use_first = sorted(template.tags, key=lambda each: each.build_id not in ready)
    newest = {each.tag: each for each in reversed(in_use_first)}
    return [
        {"tag": tag, "buildID": each.build_id, "createdAt": clock.as_datetime(each.created_at)}
        for tag, each in newest.items()
    ]


@routes("GET /templates/{name}/builds", To.ANY_NODE)
async def list_builds(catalog: Catalog, team: TeamId, params: QueryParams, name: str) -> Response:
    template = await catalog.registry.own(team, name)
    statuses, tags = (set(map(str.lower, listing.each(params, k))) for k in ("statuses", "tags"))
    if not statuses <= set(Status):
        raise InvalidRequest(f"statuses must be among {', '.join(Status)}")
    after = listing.page_start(params)
    found = [
        build
        for build in template.builds
        if build.status in (statuses or Status)
        and (not tags or tags & set(template.tags_of(build)))
        and (after is None or _position(build) < after)
    ]
    return listing.page(
        found,
        listing.page_size(params),
        lambda build: {**_build(build), "tags": template.tags_of(build)},
        lambda last: listing.token_at(*_position(last)),
    )


@routes("GET /v2/templates/{name}", To.ANY_NODE)
async def get(catalog: Catalog, team: TeamId, name: str) -> object:
    template = await catalog.registry.own(team, name)
    default = template.tagged(DEFAULT_TAG)
    return {**_listed(template), **present(defaultBuild=default and _build(default))}


@routes("GET /templates/{name}", To.ANY_NODE)
async def get_v1(catalog: Catalog, team: TeamId, name: str) -> object:
    template = await catalog.registry.own(team, name)
    return {**_listed(template), "builds": list(map(_build, template.builds))}


@routes("PATCH /v2/templates/{name}", To.ANY_NODE)
@routes("PATCH /templates/{name}", To.ANY_NODE)
async def update(catalog: Catalog, team: TeamId, request: Request, name: str) -> object:
    entry = (await catalog.registry.own(team, name)).entry  # A 404 comes before a bad body's 400.
    if (public := (await json_body(request, Update)).public) is not None:
        await catalog.registry.publish(entry, public)
    return {"names": names_of(entry)["names"]}


@routes("DELETE /templates/{name:path}", To.ANY_NODE)
async def delete(builds: Builds, team: TeamId, name: str) -> None:
    await builds.delete(team, name)


def names_of(entry: Entry) -> dict[str, object]:
    aliases = [entry.name] if entry.name else []
    names = [f"{entry.team}/{alias}" for alias in aliases]
    return {"templateID": entry.id, "public": entry.public, "aliases": aliases, "names": names}


def check_team(team: TeamId, named: str | None) -> None:
    if named and named != team:
        raise InvalidRequest("teamID is not the id of the API key's team. GET /teams shows that")


def _position(build: Build) -> tuple[int, str]:
    return build.created_at, build.id.replace("-", "")


def _build(build: Build) -> dict[str, object]:
    return present(
        buildID=build.id,
        status=build.status,
        createdAt=clock.as_datetime(build.created_at),
        updatedAt=clock.as_datetime(build.finished_at or build.created_at),
        finishedAt=build.finished_at and clock.as_datetime(build.finished_at),
        cpuCount=build.size.cpus,
        memoryMB=build.size.memory_mb,
        diskSizeMB=build.size.disk_mb,
        envdVersion=ENVD_VERSION,
    )


def _listed(template: Overview) -> dict[str, object]:
    entry, latest = template.entry, template.builds[0]
    shown = _build(template.tagged(DEFAULT_TAG) or latest)
    return {
        **names_of(entry),
        **{key: shown[key] for key in ("buildID", "cpuCount", "memoryMB", "diskSizeMB")},
        "envdVersion": ENVD_VERSION,
        "buildStatus": latest.status,
        "buildCount": len(template.builds),
        "isDefault": False,
        "createdAt": clock.as_datetime(entry.created_at),
        "updatedAt": clock.as_datetime(latest.finished_at or latest.created_at),
        "createdBy": None,
        "spawnCount": entry.spawn_count,
        "lastSpawnedAt": entry.last_spawned_at and clock.as_datetime(entry.last_spawned_at),
    }
