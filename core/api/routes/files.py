"""Files in a sandbox. A relative path starts at the user's home."""

import datetime
import posixpath
import stat
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from core.api.routes.commands import Guests
from core.api.streams import Download
from core.guest import model
from core.model import clock
from core.web.json_lists import HERE, JsonList
from core.web.routing import Routes, Strict, To

routes = Routes("Files")

LATEST = 253_402_300_799_000  # The end of the year 9999. A guest can give a file a later time.

_Path = Annotated[str, Meta(min_length=1, max_length=4096, examples=["/tmp"])]
Kind = Literal["file", "directory", "symlink", "other"]
KINDS: dict[int, Kind] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
}


class Where(Strict):
    path: _Path
    user: Annotated[str, Meta(max_length=256, description="By default the template's.")] = ""


class Below(Where):
    depth: Annotated[int, Meta(ge=1, le=1000)] = 1


class Move(Where, kw_only=True):
    to: _Path


class File(Struct):
    name: str
    path: str
    type: Kind
    size: int
    mode: Annotated[str, Meta(description="In octal.")]
    owner: str
    modified_at: datetime.datetime
    target: Annotated[str | None, Meta(description="Where a symlink leads.")]


class Files(Struct):
    items: list[File]


@routes("GET /v1/sandboxes/{id}/files/content", To.OWNER)
async def read_file(guests: Guests, id: str, query: Where) -> Download:
    """Download a file."""
    async with guests.of(id) as guest:
        return Download(*await guest.read(query.user or None, query.path))


@routes("PUT /v1/sandboxes/{id}/files/content", To.OWNER, body_limit=None)
async def write_file(guests: Guests, id: str, query: Where, content: AsyncIterator[bytes]) -> File:
    """Upload a file, and make its directories. An upload that is cut short changes nothing."""
    async with guests.of(id) as guest:
        path = await guest.write(query.user or None, query.path, content, {})
        return _render(await guest.stat(query.user or None, path))


@routes("GET /v1/sandboxes/{id}/files", To.OWNER)
async def describe_file(guests: Guests, id: str, query: Where) -> File:
    """Describe a file or a directory."""
    async with guests.of(id) as guest:
        return _render(await guest.stat(query.user or None, query.path))


@routes("DELETE /v1/sandboxes/{id}/files", To.OWNER)
async def remove_file(guests: Guests, id: str, query: Where) -> None:
    """Remove a file, or a directory with all that is in it."""
    async with guests.of(id) as guest:
        await guest.remove(query.user or None, query.path)


@routes("POST /v1/sandboxes/{id}/files/move", To.OWNER)
async def move_file(guests: Guests, id: str, query: Move) -> File:
    """Move or rename a file or a directory."""
    async with guests.of(id) as guest:
        return _render(await guest.move(query.user or None, query.path, query.to))


@routes("GET /v1/sandboxes/{id}/directories", To.OWNER)
async def list_directory(guests: Guests, id: str, query: Below) -> JsonList[Files]:
    """List a directory."""
    async with guests.of(id) as guest:
        listing = guest.list_directory(query.user or None, query.path, query.depth)
        return await JsonList.of(listing, _render, {"items": HERE})


@routes("POST /v1/sandboxes/{id}/directories", To.OWNER, 201)
async def make_directory(guests: Guests, id: str, query: Where) -> File:
    """Make a directory, and those above it."""
    async with guests.of(id) as guest:
        return _render(await guest.make_directory(query.user or None, query.path))


def _render(entry: model.Entry) -> File:
    return File(
        name=posixpath.basename(entry.path) or entry.path,
        path=entry.path,
        type=KINDS.get(stat.S_IFMT(entry.mode), "other"),
        size=entry.size,
        mode=f"{stat.S_IMODE(entry.mode):04o}",
        owner=entry.owner,
        modified_at=clock.as_datetime(min(max(entry.modified // 1000, 0), LATEST)),
        target=entry.target,
    )
