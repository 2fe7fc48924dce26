"""The routes that build a template: registering, uploading, starting, and following the log."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta, field
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from core.builds import recipe
from core.builds.logs import MAX_PAGE, Line
from core.builds.service import LONGEST_WAIT, Builds
from core.model import clock
from core.model.errors import Forbidden, InvalidRequest
from core.model.settings import Settings
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.templates.catalog import Catalog
from core.web import access, http
from core.web.routing import Routes, TeamId, To, Who
from e2b_compat.bodies import Message, present
from e2b_compat.control import listing
from e2b_compat.control.reports import LEVEL_NAMES, is_backward, parse_level
from e2b_compat.control.templates import check_team, names_of

routes = Routes("templates")

UPLOAD_PATH = "/template-uploads/"
DEFAULT_IMAGE = "e2bdev/base"

_Text = Annotated[str, Meta(max_length=512)]


class Register(Message):
    name: _Text | None = None
    alias: _Text | None = None
    tags: Annotated[list[_Text], Meta(max_length=100)] | None = None
    cpu_count: int | None = None
    memory_mb: int | None = field(default=None, name="memoryMB")
    min_free_disk_mb: int | None = None
    team_id: _Text | None = field(default=None, name="teamID")


class RegistryLogin(Message):
    type: Literal["registry", "aws", "gcp"]
    username: str = ""
    password: str = ""
    service_account_json: str = ""

    def for_engine(self) -> recipe.Login:
        if self.type == "aws":
            raise InvalidRequest(
                "AWS keys cannot be honoured. Use from_image with the username AWS and the "
                "password from `aws ecr get-login-password`"
            )
        if self.type == "gcp":
            return recipe.Login("_json_key", self.service_account_json)
        return recipe.Login(self.username, self.password)


class Step(Message):
    type: Literal["RUN", "COPY", "ADD", "ENV", "ARG", "WORKDIR", "USER"]
    args: list[str] | None = None
    files_hash: str | None = None
    force: bool | None = None

    def for_engine(self) -> recipe.Step:
        kind = "COPY" if self.type == "ADD" else "ENV" if self.type == "ARG" else self.type
        upload = self.files_hash if kind == "COPY" else None
        return recipe.Step(kind, self.args or [], upload, bool(self.force))


class Start(Message):
    from_image: str | None = None
    from_template: _Text | None = None
    from_image_registry: RegistryLogin | None = None
    force: bool | None = None
    steps: list[Step] | None = None
    start_cmd: str | None = None
    ready_cmd: str | None = None

    def for_engine(self) -> recipe.Recipe:
        image = self.from_image or (None if self.from_template else DEFAULT_IMAGE)
        return recipe.Recipe(
            image=image,
            login=self.from_image_registry.for_engine() if self.from_image_registry else None,
            stand_in=image in (DEFAULT_IMAGE, f"{DEFAULT_IMAGE}:latest"),
            parent=self.from_template or None,
            steps=[step.for_engine() for step in self.steps or ()],
            start=self.start_cmd or None,
            ready=self.ready_cmd or None,
            force=bool(self.force),
        )


@routes("POST /v3/templates", To.ANY_NODE, 202)
@routes("POST /v2/templates", To.ANY_NODE, 202)
async def register(builds: Builds, catalog: Catalog, team: TeamId, body: Register) -> object:
    check_team(team, body.team_id)
    name, sizes = body.name or body.alias, (body.cpu_count, body.memory_mb, body.min_free_disk_mb)
    entry, build = await builds.register(team, name or "", *sizes, body.tags or ())
    tags = (await catalog.registry.own(team, entry.id)).tags_of(build)
    return {**names_of(entry), "buildID": build.id, "tags": tags}


@routes("GET /templates/{name}/files/{digest}", To.ANY_NODE, 201)
async def link(
    builds: Builds,
    catalog: Catalog,
    credentials: Credentials,
    settings: Settings,
    caller: Caller,
    request: Request,
    name: str,
    digest: str,
) -> object:
    """The SDKs upload with no key, so the link itself is the permission."""
    if caller.is_read_only:
        raise Forbidden(access.READ_ONLY)
    await catalog.registry.own(team := caller.team_id, name)
    is_present = await builds.uploads.has(team, digest)
    grant = f"{team}/{digest}/{clock.now() // 1000 + LONGEST_WAIT}"
    origin = settings.public_url or f"{request.scope['scheme']}://{request.headers.get('host', '')}"
    signature = credentials.sign("upload", grant, caller)
    return {"present": is_present, "url": f"{origin}{UPLOAD_PATH}{grant}/{signature}"}


@routes(f"PUT {UPLOAD_PATH}{{link:path}}", To.ANY_NODE, who=Who.ANYONE, body_limit=None)
async def upload(
    builds: Builds,
    credentials: Credentials,
    request: Request,
    link: str,
    content: AsyncIterator[bytes],
) -> Response:
    (grant, _, token), team_id = link.rpartition("/"), link.partition("/")[0]
    if not (caller := await credentials.of_token("upload", grant, team_id, token)):
        raise Forbidden("the upload link is not one that this server gave out")
    _, digest, expiry = grant.split("/")
    if int(expiry) < clock.now() // 1000:
        raise Forbidden("the upload link has expired")
    builds.uploads.check_size(int(request.headers.get("content-length", 0)))
    async with (
        access.serving(credentials, request, caller, budget.streams),
        http.while_connected(request),
    ):
        await builds.uploads.write(team_id, digest, content)
    return Response(status_code=200)


@routes("POST /v2/templates/{name}/builds/{build}", To.BUILDER)
async def start(builds: Builds, team: TeamId, name: str, build: str, body: Start) -> Response:
    wanted = body.for_engine()
    await builds.start(*await builds.find(team, name, build), wanted)
    return Response(status_code=202)


@routes("GET /templates/{name}/builds/{build}/status", To.ANY_NODE)
async def status(
    builds: Builds, caller: Caller, params: QueryParams, name: str, build: str
) -> object:
    offset = listing.integer(params, "logsOffset", 0, 2**31)
    entry, found = await builds.find(caller.team_id, name, build)
    limit, reason = 0 if caller.is_read_only else _limit(params), None
    lines = await builds.log_of(found).read(offset, limit, parse_level(params))
    if failure := found.failure:
        message = failure.shown_message(read_only=caller.is_read_only)
        reason = present(message=message, step=failure.step)
    ids = {"templateID": entry.id, "buildID": found.id}
    logs = {"logs": [], "logEntries": list(map(_entry, lines))}
    return {**ids, "status": found.status, **logs, **present(reason=reason)}


@routes("GET /templates/{name}/builds/{build}/logs", To.ANY_NODE, shows_content=True)
async def logs(builds: Builds, team: TeamId, params: QueryParams, name: str, build: str) -> object:
    backward, cursor = is_backward(params), listing.integer(params, "cursor", 0, 2**62) or None
    _, found = await builds.find(team, name, build)
    limit, level = _limit(params), parse_level(params)
    lines = await builds.log_of(found).read(0, limit, level, cursor, newest_first=backward)
    return {"logs": list(map(_entry, lines))}


def _limit(params: QueryParams) -> int:
    return listing.integer(params, "limit", MAX_PAGE, MAX_PAGE)


def _entry(line: Line) -> dict[str, object]:
    timestamp, level = clock.as_datetime(line.time), LEVEL_NAMES[line.level]
    return present(timestamp=timestamp, message=line.message, level=level, step=line.step)
