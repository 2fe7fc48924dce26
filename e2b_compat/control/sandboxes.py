"""The routes that create, find, change and kill sandboxes."""

import dataclasses

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from core.attachments.egress import policy
from core.model.errors import InvalidRequest
from core.model.sandbox import Sandbox
from core.model.settings import Settings
from core.model.states import RUNNING_TO_CLIENTS
from core.sandboxes.create import Creator
from core.sandboxes.engine import Engine
from core.sandboxes.requests import Query, Resume
from core.teams.credentials import Caller, Credentials
from core.web import paging
from core.web.http import idempotency_key, json_response, while_connected
from core.web.json_lists import JsonList
from core.web.routing import Domain, Injected, Placement, Routes, TeamId, To
from e2b_compat.control import listing, messages, network

routes = Routes("sandboxes")

_DEFAULT_TIMEOUT, SHORT_TIMEOUT = 300, 15
_PLACEMENT = Placement("templateID", "volumeMounts")
PAUSING, NETWORK = "pause and resume", "network policies"


class Connector(Injected):
    """Starts sandboxes while the client waits, and tells it how to connect to them."""

    creator: Creator
    engine: Engine
    settings: Settings
    domain: Domain
    credentials: Credentials
    caller: Caller
    team: TeamId
    request: Request

    def capped(self, default: int) -> int:
        """A timeout that the caller did not choose must not be refused as too long."""
        return min(default, self.settings.max_lifetime)

    async def create(
        self, body: messages.Create, default_timeout: int, *, is_open: bool = False
    ) -> object:
        wanted = body.for_engine(self.capped(default_timeout), self.domain)
        if is_open:
            wanted = dataclasses.replace(wanted, opened_by=self.caller.key_id)
        key = idempotency_key(self.request)
        async with while_connected(self.request):
            answer = self.connection(await self.creator.create(self.team, wanted, key))
        if is_open:  # This is how E2B tells a client that no token guards the sandbox.
            del answer["envdAccessToken"]
        return answer

    async def connect(self, sandbox_id: str, how: Resume) -> Response:
        async with while_connected(self.request):
            sandbox, resumed = await self.engine.connect(self.team, sandbox_id, how)
        return json_response(self.connection(sandbox), 201 if resumed else 200)

    def connection(self, sandbox: Sandbox) -> dict[str, object]:
        tokens = self.credentials.tokens_for(sandbox.id, self.caller)
        return messages.connection(sandbox, tokens, self.domain)


@routes("POST /v2/sandboxes", _PLACEMENT, 201)
async def create(connector: Connector, body: messages.Create) -> object:
    return await connector.create(body, _DEFAULT_TIMEOUT)


@routes("POST /sandboxes", _PLACEMENT, 201)
async def create_v1(connector: Connector, body: messages.OldCreate) -> object:
    """Anyone who knows its id can enter a sandbox without a token, so the operator must agree."""
    is_open = connector.settings.open_sandboxes and not body.secure
    return await connector.create(body, SHORT_TIMEOUT, is_open=is_open)


@routes("GET /v2/sandboxes", To.ANY_NODE)
async def search(engine: Engine, team: TeamId, params: QueryParams) -> JsonList[object]:
    query, size = listing.parse_query(params), listing.page_size(params)
    found = await engine.search(team, dataclasses.replace(query, limit=size + 1))
    page, token = paging.cut(found, size, lambda s: s, lambda s: listing.token_at(*s.position))
    headers = {listing.NEXT_TOKEN: token} if token else {}
    if query.states >= RUNNING_TO_CLIENTS:
        running = dataclasses.replace(query, states=RUNNING_TO_CLIENTS)
        headers["x-total-running"] = str((await engine.count(team, running)).total())
    return await JsonList.of(engine.load(page, query), messages.listed, headers=headers)


@routes("GET /sandboxes", To.ANY_NODE)
async def search_v1(engine: Engine, team: TeamId, params: QueryParams) -> JsonList[object]:
    query = Query(metadata=listing.parse_metadata(params.get("metadata", "")))
    return await JsonList.of(engine.load(await engine.search(team, query), query), messages.listed)


@routes("GET /sandboxes/{id}", To.ANY_NODE)
async def get(
    engine: Engine, credentials: Credentials, domain: Domain, caller: Caller, id: str
) -> object:
    sandbox = await engine.get(caller.team_id, id)
    return messages.detail(sandbox, credentials.tokens_for(sandbox.id, caller), domain)


@routes("DELETE /sandboxes/{id}", To.OWNER)
async def kill(engine: Engine, team: TeamId, id: str) -> None:
    await engine.kill(team, id)


@routes("POST /v2/sandboxes/{id}/connect", To.OWNER_OR_PLACEMENT)
async def connect(connector: Connector, id: str, body: messages.Connect) -> Response:
    return await connector.connect(id, body.for_engine(connector.capped(_DEFAULT_TIMEOUT)))


@routes("POST /sandboxes/{id}/connect", To.OWNER_OR_PLACEMENT)
async def connect_v1(connector: Connector, id: str, body: messages.Connect) -> Response:
    if body.timeout is None:
        raise InvalidRequest("invalid request body: timeout is required")
    return await connector.connect(id, body.for_engine(body.timeout))


@routes("POST /sandboxes/{id}/resume", To.OWNER_OR_PLACEMENT, subject=PAUSING)
async def resume(connector: Connector, id: str, body: messages.OldResume) -> Response:
    how = body.for_engine(connector.capped(SHORT_TIMEOUT))
    how = dataclasses.replace(how, auto_pause=body.auto_pause, only_if_paused=True)
    return await connector.connect(id, how)


@routes("POST /sandboxes/{id}/pause", To.OWNER_OR_PLACEMENT, subject=PAUSING)
async def pause(engine: Engine, team: TeamId, id: str, body: messages.Pause) -> None:
    memory, strict = body.memory is not False, bool(body.require_healthy_guest)
    await engine.pause(team, id, memory=memory, strict=strict)


@routes("PUT /sandboxes/{id}/paused-retention", To.OWNER_OR_PLACEMENT, subject=PAUSING)
async def set_retention(engine: Engine, team: TeamId, id: str, body: messages.Retention) -> None:
    await engine.set_retention(team, id, body.paused_retention_seconds)


@routes("POST /sandboxes/{id}/timeout", To.OWNER_OR_PLACEMENT)
async def set_timeout(engine: Engine, team: TeamId, id: str, body: messages.Timeout) -> None:
    await engine.set_timeout(team, id, body.timeout)


@routes("POST /sandboxes/{id}/refreshes", To.OWNER_OR_PLACEMENT)
async def refresh(
    engine: Engine, settings: Settings, team: TeamId, id: str, body: messages.Refresh
) -> None:
    await engine.keep_alive(team, id, min(max(body.duration, SHORT_TIMEOUT), settings.max_lifetime))


@routes("PUT /sandboxes/{id}/network", To.OWNER_OR_PLACEMENT, subject=NETWORK)
async def set_network(engine: Engine, team: TeamId, id: str, body: network.Update) -> None:
    await engine.set_attachment(
        team, id, policy.ATTACHMENT, body.policy(body.allow_internet_access)
    )
