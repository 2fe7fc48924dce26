"""The routes of forks and snapshots."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response

from core.model.sandbox import Sandbox
from core.sandboxes.clones import Clones, Fork
from core.sandboxes.engine import Engine
from core.templates.listing import Snapshot
from core.templates.names import Name
from core.web.http import json_body, json_response, while_connected
from e2b_compat.bodies import Message, error_body
from e2b_compat.control import listing, messages
from e2b_compat.control.sandboxes import SHORT_TIMEOUT, id_in
from e2b_compat.errors import classify


class NewForks(Message):
    timeout: int | None = None
    count: int | None = None


class NewSnapshot(Message):
    name: Annotated[str, Meta(max_length=512)] | None = None
    memory: bool | None = None


class CloneRoutes:
    def __init__(self, engine: Engine, domain: str) -> None:
        self._engine = engine
        self._clones = Clones(engine)
        self._domain = domain

    async def fork(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, NewForks)
        default = min(SHORT_TIMEOUT, self._engine.settings.max_lifetime)
        timeout = default if body.timeout is None else body.timeout
        count = 1 if body.count is None else body.count
        async with while_connected(request):
            forks = await self._clones.fork(team_id, id_in(request), count, timeout)
        return json_response([self._outcome(fork) for fork in forks], 201)

    async def snapshot(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, NewSnapshot)
        memory = body.memory is not False
        snapshot = await self._clones.snapshot(team_id, id_in(request), body.name, memory=memory)
        return json_response(_render(snapshot), 201)

    async def search(self, request: Request, team_id: str) -> Response:
        params = request.query_params
        size, token = listing.page_size(params), params.get("nextToken")
        after = listing.parse_token(token) if token else None
        name = Name.parse(params.get("name", ""))
        if params.get("name") and not name:
            return json_response([])
        source = params.get("sandboxID", "").partition("-")[0] or None
        found = await self._engine.catalog.listing.snapshots(team_id, name, source, after, size + 1)
        return listing.page(found, size, _render, lambda last: listing.token_at(*last.position))

    def _outcome(self, fork: Fork) -> dict[str, object]:
        if isinstance(fork, Sandbox):
            return {"sandbox": messages.connection(fork, self._engine.tokens(fork), self._domain)}
        return {"error": error_body(classify(fork))}


def _render(snapshot: Snapshot) -> dict[str, object]:
    names = [f"{snapshot.team}/{snapshot.name}"] if snapshot.name else []
    reference = names[0] if names else snapshot.template_id
    return {"snapshotID": f"{reference}:{snapshot.tag}", "names": names}
