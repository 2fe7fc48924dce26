"""Volumes, with their snapshots and clones. `{volume}` is a name or an id."""

import contextlib
import datetime
import posixpath
import stat
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct

from core.api.routes.files import KINDS, LATEST, Kind
from core.api.streams import Download
from core.attachments.volumes import model
from core.attachments.volumes.content import Content
from core.attachments.volumes.service import Volumes
from core.attachments.volumes.tree import Attributes, Entry, as_text
from core.model import clock
from core.web.json_lists import HERE, JsonList
from core.web.paging import Page, Searched
from core.web.routing import Routes, Strict, TeamId, To

routes = Routes("Volumes")

_Name = Annotated[str, Meta(description="Letters, digits, _ and -.", examples=["data"])]


class Mount(Strict):
    name: _Name
    path: Annotated[str, Meta(examples=["/mnt/data"])]
    read_only: Annotated[bool, Meta(description="A snapshot always is.")] = False


class Volume(Struct):
    id: str
    name: str
    is_snapshot: bool
    size_mb: Annotated[int, Meta(description="The most that it can hold.")]
    used_bytes: Annotated[int, Meta(description="A sandbox's writes show within 15 seconds.")]
    created_at: datetime.datetime


class NewVolume(Strict):
    name: _Name
    size_mb: Annotated[int | None, Meta(description="By default the server's own.")] = None


class Copy(Strict):
    name: _Name


class InVolume(Strict):
    path: Annotated[str, Meta(min_length=1, max_length=4096, examples=["/notes.txt"])]


class Listed(InVolume):
    limit: Annotated[int, Meta(ge=1, le=100_000, description="The most entries to list.")] = 10_000


class VolumeFile(Struct):
    name: str
    path: str
    type: Kind
    size: int
    modified_at: datetime.datetime
    target: Annotated[str | None, Meta(description="Where a symlink leads.")]


class VolumeFiles(Struct):
    items: list[VolumeFile]


@routes("POST /v1/volumes", To.ANY_NODE, 201)
async def create_volume(volumes: Volumes, team: TeamId, body: NewVolume) -> Volume:
    """Create an empty volume."""
    return _render(await volumes.create(team, body.name, body.size_mb))


@routes("GET /v1/volumes", To.ANY_NODE)
async def list_volumes(volumes: Volumes, team: TeamId, query: Searched) -> Page[Volume]:
    """List the team's volumes and their snapshots, by name."""
    found = await volumes.page(team, query.cursor, query.limit + 1, query.search)
    return query.page(found, _render, lambda last: last.name)


@routes("GET /v1/volumes/{volume}", To.ANY_NODE)
async def get_volume(volumes: Volumes, team: TeamId, volume: str) -> Volume:
    """Describe a volume."""
    return _render(await volumes.get(team, volume))


@routes("DELETE /v1/volumes/{volume}", To.ANY_NODE)
async def delete_volume(volumes: Volumes, team: TeamId, volume: str) -> None:
    """Delete a volume. Sandboxes that have mounted it keep it until they end."""
    await volumes.delete(team, volume)


@routes("POST /v1/volumes/{volume}/snapshots", To.VOLUME, 201)
async def snapshot_volume(volumes: Volumes, team: TeamId, volume: str, body: Copy) -> Volume:
    """Make a copy that nothing can change. It can be mounted, read and cloned."""
    return _render(await volumes.copy(team, volume, body.name, as_snapshot=True))


@routes("POST /v1/volumes/{volume}/clones", To.VOLUME, 201)
async def clone_volume(volumes: Volumes, team: TeamId, volume: str, body: Copy) -> Volume:
    """Make a new volume with the files of a volume or a snapshot."""
    return _render(await volumes.copy(team, volume, body.name, as_snapshot=False))


@routes("GET /v1/volumes/{volume}/content", To.VOLUME, shows_content=True)
async def read_from_volume(files: Content, team: TeamId, volume: str, query: InVolume) -> Download:
    """Download a file."""
    return Download(*await files.read(team, volume, query.path))


@routes("PUT /v1/volumes/{volume}/content", To.VOLUME, body_limit=None)
async def write_to_volume(
    files: Content, team: TeamId, volume: str, query: InVolume, content: AsyncIterator[bytes]
) -> None:
    """Upload a file, and make its directories. An upload that is cut short changes no file."""
    await files.write(team, volume, query.path, content, Attributes(), force=True)


@routes("GET /v1/volumes/{volume}/directories", To.VOLUME, shows_content=True)
async def list_in_volume(
    files: Content, team: TeamId, volume: str, query: Listed
) -> JsonList[VolumeFiles]:
    """List a directory."""

    async def first_entries() -> AsyncGenerator[list[Entry], None]:
        left = query.limit
        async with contextlib.aclosing(files.walk(team, volume, query.path, 1)) as walk:
            async for batch in walk:
                yield batch[:left]
                if (left := left - len(batch)) <= 0:
                    return

    return await JsonList.of(first_entries(), _file, {"items": HERE})


@routes("POST /v1/volumes/{volume}/directories", To.VOLUME, 201)
async def make_directory_in_volume(
    files: Content, team: TeamId, volume: str, query: InVolume
) -> VolumeFile:
    """Make a directory, and those above it."""
    return _file(await files.make_directory(team, volume, query.path, Attributes(), force=True))


@routes("GET /v1/volumes/{volume}/files", To.VOLUME, shows_content=True)
async def describe_in_volume(
    files: Content, team: TeamId, volume: str, query: InVolume
) -> VolumeFile:
    """Describe a file or a directory."""
    return _file(await files.describe(team, volume, query.path))


@routes("DELETE /v1/volumes/{volume}/files", To.VOLUME)
async def remove_from_volume(files: Content, team: TeamId, volume: str, query: InVolume) -> None:
    """Remove a file, or a directory with all that is in it."""
    await files.remove(team, volume, query.path)


def _file(entry: Entry) -> VolumeFile:
    path, status = as_text(entry.path), entry.status
    return VolumeFile(
        *(posixpath.basename(path) or path, path, KINDS.get(stat.S_IFMT(status.st_mode), "other")),
        size=status.st_size,
        modified_at=clock.as_datetime(min(max(status.st_mtime_ns // 10**6, 0), LATEST)),
        target=entry.target and as_text(entry.target),
    )


def _render(volume: model.Volume) -> Volume:
    return Volume(
        *(volume.id, volume.name or "", volume.is_snapshot, volume.size_mb, volume.used_bytes),
        clock.as_datetime(volume.created_at),
    )
