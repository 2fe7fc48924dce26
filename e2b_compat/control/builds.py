"""The routes that build a template: registering, uploading, starting, and following the log."""

from typing import Annotated, Literal
from urllib.parse import unquote

from msgspec import Meta, field
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from core.builds import recipe
from core.builds.logs import MAX_PAGE, Line
from core.builds.service import LONGEST_WAIT, Builds
from core.model import clock
from core.model.errors import Forbidden, InvalidRequest
from core.model.tokens import matches
from core.sandboxes.engine import Engine
from core.templates.model import Build, Entry
from core.web.http import body_chunks, json_body, json_response, parse_integer
from e2b_compat.bodies import Message, present
from e2b_compat.control.reports import LEVEL_NAMES, parse_level
from e2b_compat.control.templates import names_of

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


class Credentials(Message):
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
    from_image_registry: Credentials | None = None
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


class BuildRoutes:
    def __init__(self, engine: Engine, builds: Builds) -> None:
        self._builds = builds
        self._registry = engine.catalog.registry
        self._keys = engine.token_keys
        self._public_url = engine.settings.public_url

    async def register(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, Register)
        sizes = body.cpu_count, body.memory_mb, body.min_free_disk_mb
        name = body.name or body.alias or ""
        entry, build = await self._builds.register(team_id, name, body.tags or (), *sizes)
        tags = (await self._registry.own(team_id, entry.id)).tags_of(build)
        return json_response({**names_of(entry), "buildID": build.id, "tags": tags}, 202)

    async def link(self, request: Request, team_id: str) -> Response:
        """The SDKs upload with no key, so the link itself is the permission."""
        await self._registry.own(team_id, unquote(request.path_params["name"]))
        digest = request.path_params["hash"]
        is_present = await self._builds.uploads.has(team_id, digest)
        grant = f"{team_id}/{digest}/{clock.now() // 1000 + LONGEST_WAIT}"
        origin = (
            self._public_url or f"{request.scope['scheme']}://{request.headers.get('host', '')}"
        )
        url = f"{origin}{UPLOAD_PATH}{grant}/{self._keys.sign_upload(grant)}"
        return json_response({"present": is_present, "url": url}, 201)

    async def upload(self, request: Request, path: str) -> Response:
        grant, _, signature = path.removeprefix(UPLOAD_PATH).rpartition("/")
        if not matches(signature, self._keys.sign_upload(grant)):
            raise Forbidden("the upload link is not one that this server gave out")
        team_id, digest, expiry = grant.split("/")
        if int(expiry) < clock.now() // 1000:
            raise Forbidden("the upload link has expired")
        self._builds.uploads.check_size(int(request.headers.get("content-length", 0)))
        await self._builds.uploads.write(team_id, digest, body_chunks(request))
        return Response(status_code=200)

    async def start(self, request: Request, team_id: str) -> Response:
        wanted = (await json_body(request, Start)).for_engine()
        await self._builds.start(*await self._find(request, team_id), wanted)
        return Response(status_code=202)

    async def status(self, request: Request, team_id: str) -> Response:
        params = request.query_params
        offset = parse_integer(params.get("logsOffset") or "0", "logsOffset", 0, 2**31)
        entry, build = await self._find(request, team_id)
        lines = await self._builds.log_of(build).read(offset, _limit(params), parse_level(params))
        reason = build.failure and present(message=build.failure.message, step=build.failure.step)
        ids = {"templateID": entry.id, "buildID": build.id}
        logs = {"logs": [], "logEntries": list(map(_entry, lines))}
        return json_response({**ids, "status": build.status, **logs, **present(reason=reason)})

    async def logs(self, request: Request, team_id: str) -> Response:
        params = request.query_params
        if (direction := params.get("direction") or "forward") not in ("forward", "backward"):
            raise InvalidRequest("direction must be forward or backward")
        cursor = parse_integer(params.get("cursor") or "0", "cursor", 0, 2**62) or None
        _, build = await self._find(request, team_id)
        lines = await self._builds.log_of(build).read(
            0, _limit(params), parse_level(params), cursor, newest_first=direction == "backward"
        )
        return json_response({"logs": list(map(_entry, lines))})

    async def _find(self, request: Request, team_id: str) -> tuple[Entry, Build]:
        params = request.path_params
        return await self._builds.find(team_id, unquote(params["name"]), params["build"])


def _limit(params: QueryParams) -> int:
    return parse_integer(params.get("limit") or str(MAX_PAGE), "limit", 0, MAX_PAGE)


def _entry(line: Line) -> dict[str, object]:
    timestamp, level = clock.as_datetime(line.time), LEVEL_NAMES[line.level]
    return present(timestamp=timestamp, message=line.message, level=level, step=line.step)
