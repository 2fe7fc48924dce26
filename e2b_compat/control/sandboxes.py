"""The routes under /sandboxes."""

import dataclasses

from starlette.requests import Request
from starlette.responses import Response

from core.model.errors import InvalidRequest
from core.model.sandbox import Query, Resume, Sandbox
from core.sandboxes.engine import Engine
from core.web.http import idempotency_key, json_body, json_response, while_connected
from e2b_compat.control import listing, messages, network

_DEFAULT_TIMEOUT, SHORT_TIMEOUT = 300, 15


class SandboxRoutes:
    def __init__(self, engine: Engine, domain: str) -> None:
        self._engine = engine
        self._domain = domain

    async def create(self, request: Request, team_id: str) -> Response:
        return await self._create(request, team_id, _DEFAULT_TIMEOUT)

    async def create_v1(self, request: Request, team_id: str) -> Response:
        """Ignores `secure: false`: a sandbox without a token would be open to anyone."""
        return await self._create(request, team_id, SHORT_TIMEOUT)

    async def connect(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, messages.Connect)
        return await self._connect(
            request, team_id, body.for_engine(self._capped(_DEFAULT_TIMEOUT))
        )

    async def connect_v1(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, messages.Connect)
        if body.timeout is None:
            raise InvalidRequest("invalid request body: timeout is required")
        return await self._connect(request, team_id, body.for_engine(body.timeout))

    async def resume(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, messages.OldResume)
        how = body.for_engine(self._capped(SHORT_TIMEOUT))
        how = dataclasses.replace(how, auto_pause=body.auto_pause, only_if_paused=True)
        return await self._connect(request, team_id, how)

    async def pause(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, messages.Pause)
        memory, strict = body.memory is not False, bool(body.require_healthy_guest)
        await self._engine.pause(team_id, id_in(request), memory=memory, strict=strict)
        return Response(status_code=204)

    async def set_retention(self, request: Request, team_id: str) -> Response:
        seconds = (await json_body(request, messages.Retention)).paused_retention_seconds
        await self._engine.set_retention(team_id, id_in(request), seconds)
        return Response(status_code=204)

    async def get(self, request: Request, team_id: str) -> Response:
        sandbox = await self._engine.get(team_id, id_in(request))
        tokens = self._engine.tokens(sandbox)
        return json_response(messages.detail(sandbox, tokens, self._domain))

    async def search(self, request: Request, team_id: str) -> Response:
        query = listing.parse_query(request.query_params)
        size = query.limit or listing.PAGE_SIZE
        found = await self._engine.search(team_id, dataclasses.replace(query, limit=size + 1))
        return listing.page(found, size, messages.listed, listing.next_token)

    async def search_v1(self, request: Request, team_id: str) -> Response:
        query = Query(metadata=listing.parse_metadata(request.query_params.get("metadata", "")))
        found = await self._engine.search(team_id, query)
        return json_response([messages.listed(sandbox) for sandbox in found])

    async def set_timeout(self, request: Request, team_id: str) -> Response:
        timeout = (await json_body(request, messages.Timeout)).timeout
        await self._engine.set_timeout(team_id, id_in(request), timeout)
        return Response(status_code=204)

    async def refresh(self, request: Request, team_id: str) -> Response:
        duration = max((await json_body(request, messages.Refresh)).duration, SHORT_TIMEOUT)
        await self._engine.keep_alive(team_id, id_in(request), self._capped(duration))
        return Response(status_code=204)

    async def set_network(self, request: Request, team_id: str) -> Response:
        update = await json_body(request, network.Update)
        policy = update.policy(update.allow_internet_access)
        await self._engine.set_egress(team_id, id_in(request), policy)
        return Response(status_code=204)

    async def kill(self, request: Request, team_id: str) -> Response:
        await self._engine.kill(team_id, id_in(request))
        return Response(status_code=204)

    async def _create(self, request: Request, team_id: str, default_timeout: int) -> Response:
        wanted = (await json_body(request, messages.Create)).for_engine(
            self._capped(default_timeout)
        )
        key = idempotency_key(request)
        async with while_connected(request):
            return self._connection(await self._engine.create(team_id, wanted, key), 201)

    async def _connect(self, request: Request, team_id: str, how: Resume) -> Response:
        async with while_connected(request):
            sandbox, resumed = await self._engine.connect(team_id, id_in(request), how)
        return self._connection(sandbox, 201 if resumed else 200)

    def _connection(self, sandbox: Sandbox, status: int) -> Response:
        tokens = self._engine.tokens(sandbox)
        return json_response(messages.connection(sandbox, tokens, self._domain), status)

    def _capped(self, default: int) -> int:
        """A timeout that the caller did not choose must not be refused as too long."""
        return min(default, self._engine.settings.max_lifetime)


def id_in(request: Request) -> str:
    """Older SDKs append "-" and the client id."""
    return str(request.path_params["id"]).partition("-")[0]
