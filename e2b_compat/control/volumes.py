"""The routes under /volumes, which take an API key, and /volumecontent, which take a token."""

import posixpath
import stat
import uuid
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.datastructures import QueryParams
from starlette.requests import Request

from core.attachments.volumes.content import Content
from core.attachments.volumes.model import Volume
from core.attachments.volumes.service import Volumes
from core.attachments.volumes.tree import Attributes, Entry, as_text
from core.model import clock
from core.model.errors import AlreadyExists, InvalidRequest, NotFound, Unauthorized
from core.teams.credentials import Caller, Credentials
from core.web import http
from core.web.exchange import Streamed
from core.web.json_lists import JsonList
from core.web.routing import Domain, Injected, Routes, TeamId, To, Who
from e2b_compat.bodies import Message, present

routes = Routes("volumes")

_PAGE = 100
_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_FILE, _DIRECTORY, _PATH = (f"/volumecontent/{{volume}}/{each}" for each in ("file", "dir", "path"))


class Create(Message):
    name: str


class Change(Message):
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


class Access(Injected):
    credentials: Credentials
    caller: Caller
    domain: Domain

    def to(self, volume: Volume) -> object:
        """The token lasts as long as the key, since the SDKs never renew it."""
        sign, caller = self.credentials.sign, self.caller
        token = "" if caller.is_read_only else sign("volume", volume.id, caller)
        return {**_listed(volume), "token": token, "domain": self.domain}


class Where(Injected):
    """The file that a request names, and its options."""

    team: TeamId
    volume: str
    params: QueryParams

    @property
    def file(self) -> tuple[str, str, str]:
        return self.team, self.volume, self.params.get("path", "")

    @property
    def attributes(self) -> Attributes:
        return Attributes(*map(self.number, Attributes._fields))

    @property
    def force(self) -> bool:
        if (text := self.params.get("force", "false").lower()) not in ("true", "false", "1", "0"):
            raise InvalidRequest("force must be true or false")
        return text in ("true", "1")

    def number(self, name: str) -> int | None:
        text = self.params.get(name)
        return None if text is None else http.parse_integer(text, name, 0, 2**32 - 1)


async def bearer(credentials: Credentials, request: Request) -> Caller:
    token = request.headers.get("authorization", "").partition(" ")[2].strip()
    if not (found := await credentials.of_bearer("volume", token)):
        raise Unauthorized("the volume's token is missing or wrong. Connect to the volume again")
    volume_id, caller = found
    if http.path_of(request).split("/")[2] != volume_id:
        raise NotFound("volume not found: the token is another volume's")
    return caller


@routes("POST /volumes", To.ANY_NODE, 201)
async def create(volumes: Volumes, access: Access, team: TeamId, body: Create) -> object:
    try:
        return access.to(await volumes.create(team, body.name))
    except AlreadyExists as error:
        raise InvalidRequest(str(error)) from None


@routes("GET /volumes", To.ANY_NODE)
async def search(volumes: Volumes, team: TeamId) -> JsonList[object]:
    async def pages() -> AsyncGenerator[list[Volume], None]:
        after = ""
        while page := await volumes.page(team, after, _PAGE):
            after = page[-1].name or ""
            yield page

    return await JsonList.of(pages(), _listed)


@routes("GET /volumes/{volume}", To.ANY_NODE)
async def get(volumes: Volumes, access: Access, team: TeamId, volume: str) -> object:
    return access.to(await volumes.get(team, _as_id(volume)))


@routes("DELETE /volumes/{volume}", To.ANY_NODE)
async def delete(volumes: Volumes, team: TeamId, volume: str) -> None:
    await volumes.delete(team, _as_id(volume))


@routes(f"GET {_FILE}", To.VOLUME, who=Who.VOLUME)
async def read_file(files: Content, where: Where) -> Streamed:
    size, chunks = await files.read(*where.file)
    return Streamed(
        {"content-type": "application/octet-stream", "content-length": str(size)}, chunks
    )


@routes(f"PUT {_FILE}", To.VOLUME, 201, who=Who.VOLUME, body_limit=None)
async def write_file(files: Content, where: Where, content: AsyncIterator[bytes]) -> object:
    return _render(await files.write(*where.file, content, where.attributes, force=where.force))


@routes(f"GET {_DIRECTORY}", To.VOLUME, who=Who.VOLUME)
async def list_directory(files: Content, where: Where) -> JsonList[object]:
    return await JsonList.of(files.walk(*where.file, where.number("depth") or 1), _render)


@routes(f"POST {_DIRECTORY}", To.VOLUME, 201, who=Who.VOLUME)
async def make_directory(files: Content, where: Where) -> object:
    return _render(await files.make_directory(*where.file, where.attributes, force=where.force))


@routes(f"GET {_PATH}", To.VOLUME, who=Who.VOLUME)
async def describe(files: Content, where: Where) -> object:
    return _render(await files.describe(*where.file))


@routes(f"PATCH {_PATH}", To.VOLUME, who=Who.VOLUME)
async def change(files: Content, where: Where, body: Change) -> object:
    return _render(await files.change(*where.file, Attributes(body.uid, body.gid, body.mode)))


@routes(f"DELETE {_PATH}", To.VOLUME, who=Who.VOLUME)
async def remove(files: Content, where: Where) -> None:
    await files.remove(*where.file)


def _as_id(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise InvalidRequest(f"{text[:200]!r} is not a volume's id. `Volume.list` has it") from None


def _listed(volume: Volume) -> dict[str, object]:
    return {"volumeID": volume.id, "name": volume.name}


def _render(entry: Entry) -> object:
    status, path = entry.status, as_text(entry.path)
    times = {n: getattr(status, f"st_{n}_ns") // 1_000_000 for n in ("atime", "mtime", "ctime")}
    return {
        "name": posixpath.basename(path) or path,
        "path": path,
        "type": _TYPES.get(stat.S_IFMT(status.st_mode), "unknown"),
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "uid": status.st_uid,
        "gid": status.st_gid,
        **{name: clock.as_datetime(time) for name, time in times.items()},
        **present(target=entry.target and as_text(entry.target)),
    }
