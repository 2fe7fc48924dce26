"""The routes that describe, tag, publish and delete templates."""

from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response

from core.builds.service import Builds
from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.sandboxes.engine import Engine
from core.templates.model import Build, Entry, Overview, Status
from core.templates.names import DEFAULT_TAG, Name
from core.web.http import json_body, json_response
from e2b_compat.bodies import Message, present
from e2b_compat.control import listing
from e2b_compat.control.messages import ENVD_VERSION

_Tags = Annotated[list[str], Meta(max_length=1000)]


class Assign(Message):
    target: str
    tags: _Tags


class Remove(Message):
    name: str
    tags: _Tags


class Update(Message):
    public: bool | None = None


class TemplateRoutes:
    def __init__(self, engine: Engine, builds: Builds) -> None:
        self._engine = engine
        self._builds = builds
        self._catalog = engine.catalog

    async def search(self, request: Request, team_id: str) -> Response:
        size, token = listing.page_size(request.query_params), request.query_params.get("nextToken")
        after = listing.parse_token(token) if token else None
        found = await self._catalog.listing.templates(team_id, after, size + 1)
        return listing.page(
            found,
            size,
            _listed,
            lambda last: listing.token_at(last.entry.created_at, last.entry.id),
        )

    async def search_v1(self, _: Request, team_id: str) -> Response:
        found = await self._catalog.listing.templates(team_id, None, None)
        return json_response(list(map(_listed, found)))

    async def get(self, request: Request, team_id: str) -> Response:
        template = await self._own(request, team_id)
        default = template.tagged(DEFAULT_TAG)
        return json_response(
            {**_listed(template), **present(defaultBuild=default and _build(default))}
        )

    async def get_v1(self, request: Request, team_id: str) -> Response:
        template = await self._own(request, team_id)
        return json_response({**_listed(template), "builds": list(map(_build, template.builds))})

    async def exists(self, request: Request, team_id: str) -> Response:
        name, base = Name.parse(_reference(request)), self._catalog.base.id
        if name == Name(None, base, None):
            return json_response({"templateID": base, "public": True})
        found = name and await self._catalog.registry.find(team_id, name)
        if not (name and found and (name.tag is None or found.tagged(name.tag))):
            raise NotFound(f"template {_reference(request)[:300]!r} not found")
        return json_response({"templateID": found.entry.id, "public": found.entry.public})

    async def builds(self, request: Request, team_id: str) -> Response:
        params, template = request.query_params, await self._own(request, team_id)
        statuses, tags = (
            {each.lower() for some in params.getlist(key) for each in some.split(",") if each}
            for key in ("statuses", "tags")
        )
        if not statuses <= set(Status):
            raise InvalidRequest(f"statuses must be among {', '.join(Status)}")
        after = listing.parse_token(params["nextToken"]) if params.get("nextToken") else None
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

    async def tags(self, request: Request, team_id: str) -> Response:
        template = await self._own(request, team_id)
        ready = {build.id for build in template.builds if build.status is Status.READY}
        in_use_first = sorted(template.tags, key=lambda each: each.build_id not in ready)
        newest = {each.tag: each for each in reversed(in_use_first)}
        return json_response(
            [
                {
                    "tag": tag,
                    "buildID": each.build_id,
                    "createdAt": clock.as_datetime(each.created_at),
                }
                for tag, each in newest.items()
            ]
        )

    async def assign_tags(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, Assign)
        build, tags = await self._catalog.tag(team_id, body.target, body.tags)
        return json_response({"tags": tags, "buildID": build.id}, 201)

    async def remove_tags(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, Remove)
        await self._catalog.untag(team_id, body.name, body.tags)
        return Response(status_code=204)

    async def update(self, request: Request, team_id: str) -> Response:
        entry = (await self._own(request, team_id)).entry
        if (public := (await json_body(request, Update)).public) is not None:
            await self._catalog.registry.publish(entry, public)
        return json_response({"names": names_of(entry)["names"]})

    async def delete(self, request: Request, team_id: str) -> Response:
        await self._builds.delete(team_id, _reference(request))
        return Response(status_code=204)

    async def _own(self, request: Request, team_id: str) -> Overview:
        return await self._catalog.registry.own(team_id, _reference(request))


def names_of(entry: Entry) -> dict[str, object]:
    aliases = [entry.name] if entry.name else []
    names = [f"{entry.team}/{alias}" for alias in aliases]
    return {"templateID": entry.id, "public": entry.public, "aliases": aliases, "names": names}


def _reference(request: Request) -> str:
    return unquote(request.path_params["name"])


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
