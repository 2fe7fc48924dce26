"""Volumes, with their snapshots and clones. `{volume}` is a name or an id."""

import datetime
from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct

from core.api.streams import Download
from core.attachments.volumes import model
from core.attachments.volumes.content import Content
from core.attachments.volumes.service import Volumes
from core.attachments.volumes.tree import Attributes
from core.model import clock
from core.model.errors import Forbidden
from core.teams.credentials import Caller
from core.web import access
from core.web.paging import Page, Paged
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


@routes("POST /v1/volumes", To.ANY_NODE, 201)
async def create_volume(volumes: Volumes, team: TeamId, body: NewVolume) -> Volume:
    """Create an empty volume."""
    return _render(await volumes.create(team, body.name, body.size_mb))


@routes("GET /v1/volumes", To.ANY_NODE)
async def list_volumes(volumes: Volumes, team: TeamId, query: Paged) -> Page[Volume]:
    """List the team's volumes and their snapshots, by name."""
    found = await volumes.page(team, query.cursor, query.limit + 1)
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


@routes("GET /v1/volumes/{volume}/content", To.VOLUME)
async def read_from_volume(
    files: Content, caller: Caller, volume: str, query: InVolume
) -> Download:
    """Download a file."""
    if caller.is_read_only:
        raise Forbidden(access.READ_ONLY)
    return Download(*await files.read(caller.team_id, volume, query.path))


@routes("PUT /v1/volumes/{volume}/content", To.VOLUME, body_limit=None)
async def write_to_volume(
    files: Content, team: TeamId, volume: str, query: InVolume, content: AsyncIterator[bytes]
) -> None:
    """Upload a file, and make its directories. An upload that is cut short changes no file."""
    await files.write(team, volume, query.path, content, Attributes(), force=True)


def _render(volume: model.Volume) -> Volume:
    return Volume(
        *(volume.id, volume.name or "", volume.is_snapshot, volume.size_mb, volume.used_bytes),
        clock.as_datetime(volume.created_at),
    )
