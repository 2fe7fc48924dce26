"""Templates, their builds, and the builds' logs."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from core.api.routes.reports import LogLine
from core.api.routes.sandboxes import Reference
from core.builds.public.catalogue import CATALOGUE
from core.builds.recipe import MAX_STEPS, Recipe, Step
from core.builds.service import Builds
from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.sandboxes.locks import Locks
from core.teams.credentials import Caller
from core.templates import model
from core.templates.base import BASE
from core.templates.catalog import Catalog
from core.templates.names import Name
from core.web.paging import Page, Paged
from core.web.routing import Routes, Strict, TeamId, To

routes = Routes("Templates")


class Build(Struct):
    id: str
    status: model.Status
    tags: list[str]
    cpus: int
    memory_mb: int
    created_at: datetime.datetime
    finished_at: datetime.datetime | None
    error: str | None


class Template(Struct):
    id: str
    name: str
    own: Annotated[bool, Meta(description="False for those that every team can use.")]
    builds: Annotated[list[Build], Meta(description="Newest first.")]


class PublicTemplate(Struct):
    name: str
    summary: str
    status: Annotated[model.Status | None, Meta(description="Null if it has never been built.")]


class NewBuild(Strict):
    """Starts from an image or a template; by default, from base."""

    from_image: str | None = None
    from_template: Reference | None = None
    run: Annotated[list[str], Meta(max_length=MAX_STEPS, description="Scripts, run as root.")] = []
    start: Annotated[str | None, Meta(description="A command that each sandbox has running.")] = (
        None
    )
    ready: Annotated[str | None, Meta(description="One that succeeds once that is ready.")] = None
    cpus: int | None = None
    memory_mb: int | None = None


@routes("GET /v1/templates", To.ANY_NODE)
async def list_templates(catalog: Catalog, caller: Caller, query: Paged) -> Page[Template]:
    """List the team's templates, newest first. The last page adds those of every team."""
    page = query.page(
        await catalog.listing.templates(caller.team_id, query.position, query.limit + 1),
        lambda each: _render(caller, each),
        lambda last: f"{last.entry.created_at}.{last.entry.id}",
    )
    if page.next is None:
        shared = (_render(caller, each) for each in await catalog.listing.shared())
        page.items += [*(each for each in shared if not each.own), _BASE]
    return page


@routes("GET /v1/public-templates", To.ANY_NODE)
async def list_public_templates(builds: Builds, query: Paged) -> Page[PublicTemplate]:
    """List the templates that the server builds for every team, at their first use."""
    listed, offset = [], query.number or 0
    for number, each in enumerate([*CATALOGUE.values()][offset:], offset + 1):
        latest = await builds.public.latest(each.name)
        status = latest.status if latest else None
        listed.append((number, PublicTemplate(each.name, each.summary, status)))
    return query.page(listed, lambda each: each[1], lambda last: last[0])


@routes("GET /v1/templates/{name}", To.ANY_NODE)
async def get_template(catalog: Catalog, caller: Caller, name: str) -> Template:
    """Describe a template."""
    if (parsed := Name.parse(name)) == Name(None, BASE, None):
        return _BASE
    if not (parsed and (found := await catalog.registry.find(caller.team_id, parsed))):
        raise NotFound(f"template {name[:300]!r} not found")
    return _render(caller, found)


@routes("DELETE /v1/templates/{name}", To.ANY_NODE)
async def delete_template(builds: Builds, team: TeamId, name: str) -> None:
    """Delete a template or a snapshot; with a :tag, that one build. Its sandboxes carry on."""
    await builds.delete(team, name)


@routes("POST /v1/templates/{name}/builds", To.BUILDER, 202)
async def start_build(
    builds: Builds, catalog: Catalog, locks: Locks, caller: Caller, name: str, body: NewBuild
) -> Build:
    """Start to build a template. The SDK can also copy files into one."""
    if "\0" in (body.start or "") + (body.ready or ""):
        raise InvalidRequest("the start or ready command contains a NUL character")
    recipe = Recipe(
        image=body.from_image,
        parent=body.from_template or (None if body.from_image else BASE),
        steps=[Step("RUN", [script, "root"]) for script in body.run],
        start=body.start or None,
        ready=body.ready or None,
    )

    async def begin() -> tuple[model.Entry, model.Build]:
        entry, build = await builds.register(caller.team_id, name, body.cpus, body.memory_mb)
        await builds.start(entry, build, recipe)
        return entry, build

    entry, build = await locks.finish(begin())
    return await get_build(catalog, caller, entry.id, build.id)


@routes("GET /v1/templates/{name}/builds/{build}", To.ANY_NODE)
async def get_build(catalog: Catalog, caller: Caller, name: str, build: str) -> Build:
    """Describe a build of the team's own."""
    template = await catalog.registry.own(caller.team_id, name)
    return _build(template, template.build(build), caller)


@routes("GET /v1/templates/{name}/builds/{build}/logs", To.ANY_NODE, shows_content=True)
async def read_build_log(
    builds: Builds, team: TeamId, name: str, build: str, query: Paged
) -> Page[LogLine]:
    """Read a build's log. A line's id is a cursor too."""
    offset = query.number or 0
    _, found = await builds.find(team, name, build)
    lines = await builds.log_of(found).read(offset, query.limit + 1)
    numbered = [LogLine.of(number, line) for number, line in enumerate(lines, offset + 1)]
    return query.page(numbered, lambda line: line, lambda last: last.id)


_BASE = Template(BASE, BASE, False, [])


def _render(caller: Caller, template: model.Overview) -> Template:
    """For another team's template, this shows only the builds that can be started."""
    entry, is_own = template.entry, template.entry.team_id == caller.team_id
    usable = [b for b in template.builds if b.status is model.Status.READY and not b.inheritance]
    shown = [_build(template, each, caller) for each in (template.builds if is_own else usable)]
    return Template(entry.id, entry.alias, is_own, shown)


def _build(template: model.Overview, build: model.Build, caller: Caller) -> Build:
    return Build(
        *(build.id, build.status, template.tags_of(build), build.size.cpus, build.size.memory_mb),
        created_at=clock.as_datetime(build.created_at),
        finished_at=clock.as_datetime(build.finished_at) if build.finished_at else None,
        error=build.failure.shown_message(read_only=caller.is_read_only) if build.failure else None,
    )
