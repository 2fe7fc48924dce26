"""The routes of forks and snapshots."""

from typing import Annotated

from msgspec import Meta
from starlette.datastructures import QueryParams
from starlette.requests import Request

from core.model.sandbox import Sandbox
from core.sandboxes.clones import Clones
from core.templates.catalog import Catalog
from core.templates.listing import Snapshot
from core.templates.names import Name
from core.web.http import while_connected
from core.web.routing import Routes, TeamId, To
from e2b_compat.bodies import Message
from e2b_compat.control import listing
from e2b_compat.control.sandboxes import SHORT_TIMEOUT, Connector
from e2b_compat.errors import classify, error_body

routes = Routes("snapshots")


class NewForks(Message):
    timeout: int | None = None
    count: int | None = None


class NewSnapshot(Message):
    name: Annotated[str, Meta(max_length=512)] | None = None
    memory: bool | None = None


@routes("POST /sandboxes/{id}/fork", To.OWNER_OR_PLACEMENT, 201, subject="forks")
async def fork(
    clones: Clones, connector: Connector, team: TeamId, request: Request, id: str, body: NewForks
) -> object:
    timeout = connector.capped(SHORT_TIMEOUT) if body.timeout is None else body.timeout
    count, stays_open = 1 if body.count is None else body.count, connector.settings.open_sandboxes
    async with while_connected(request):
        forks = await clones.fork(team, id, count, timeout, stays_open=stays_open)
    return [
        {"sandbox": connector.connection(each)}
        if isinstance(each, Sandbox)
        else {"error": error_body(classify(each))}
        for each in forks
    ]


@routes("POST /sandboxes/{id}/snapshots", To.OWNER_OR_PLACEMENT, 201)
async def snapshot(clones: Clones, team: TeamId, id: str, body: NewSnapshot) -> object:
    return _render(await clones.snapshot(team, id, body.name, memory=body.memory is not False))


@routes("GET /snapshots", To.ANY_NODE)
async def search(catalog: Catalog, team: TeamId, params: QueryParams) -> object:
    size, after = listing.page_size(params), listing.page_start(params)
    name = Name.parse(params.get("name", ""))
    if params.get("name") and not name:
        return []
    source = params.get("sandboxID", "").partition("-")[0] or None
    most = 1 if name else size + 1  # A name without a tag stands for its newest snapshot.
    found = await catalog.listing.snapshots(team, name, source, after, most)
    return listing.page(found, size, _render, lambda last: listing.token_at(*last.position))


def _render(snapshot: Snapshot) -> dict[str, object]:
    names = [f"{snapshot.team}/{snapshot.name}"] if snapshot.name else []
    reference = names[0] if names else snapshot.template_id
    return {"snapshotID": f"{reference}:{snapshot.tag}", "names": names}
