"""An API replica's application. It forwards each request, and retries where that is safe."""

import asyncio
import contextlib
import time

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from core.console import tunnel
from core.model.errors import Unavailable
from core.network import messages
from core.network.messages import Peer, values, without
from core.sandboxes.cluster.members import Member
from core.sandboxes.cluster.watch import Watch
from core.teams import budget
from core.teams.credentials import Caller
from core.web import access, http
from core.web.dispatch import Api
from core.web.relay import Relay, is_http2, onward_head, onward_headers
from core.web.routing import EachOwner, To
from e2b_compat import cors
from e2b_compat.envd.plane import failure_response
from space.app import ENVD_PORT, Apis, addressee
from space.cluster.destinations import Destinations, Plan
from space.links import GUESS, SCHEME, Links, Unreachable

_LONGEST_PAUSE = 0.5


class _Refusal(Response):
    """A node's answer that it has not acted on the request."""

    is_full = False


class Router:
    def __init__(
        self, apis: Apis, watch: Watch, destinations: Destinations, links: Links, timeout: float
    ) -> None:
        self._apis = apis
        self._watch = watch
        self._destinations = destinations
        self._links = links
        self._timeout = timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        relay = Relay(request := Request(scope, receive), send, cors.RESPONSE)
        access.begin_as_a_stranger(request)
        if (api := self._apis.of(request)) and tunnel.is_asked_for(request):
            await tunnel.serve(request, self)
            return
        try:
            async with http.while_connected(request):
                own = await self._serve(relay, api)
        except ClientDisconnect:
            return
        except Exception as error:
            if isinstance(error, OSError):
                error = Unavailable("the node stopped answering, and may or may not have acted")
            own = api.error_response(error) if api else failure_response(request, None, error)
        if own:
            own.raw_headers = without(own.raw_headers, http.RETRY)
            await relay.fail(own)

    async def _serve(self, relay: Relay, api: Api | None) -> Response | None:
        """Returns the replica's own response, or None once a node's has been passed on."""
        request, destinations = relay.request, self._destinations
        if api is None:
            sandbox_id = await destinations.sandbox_of(request)
            caller = await destinations.caller_of(request, sandbox_id)
            async with access.charged(request, caller, budget.streams):
                plan = await destinations.of_traffic(request, sandbox_id, caller)
                return await self._forward(relay, plan)
        if (match := api.find(request)) is None:
            # During an upgrade, a node may have a route that this replica does not.
            async with access.charged(request, Caller(""), budget.calls):
                return await self._forward(relay, await destinations.anywhere(request))
        route = match.route
        caller = await api.admit(route, request)
        if route.to is To.REPLICA:
            if not self._watch.ready():
                raise Unavailable("no node is ready")
            answer: Response = await route.handler()
            return answer
        async with access.charged(request, caller, budget.calls):
            plan = await destinations.of_route(request, match, caller.team_id)
            if isinstance(route.to, EachOwner):
                return await self._gather(request, plan, route.to)
            return await self._forward(relay, plan)

    async def _forward(self, relay: Relay, plan: Plan) -> Response | None:
        deadline, pause = time.monotonic() + self._timeout, 0.02
        tried: set[str] = set()
        refusal: _Refusal | None = None
        while time.monotonic() < deadline:
            if node := await plan.choose(tried):
                with contextlib.suppress(Unreachable):
                    if not (refusal := await self._offer(node, relay, plan)):
                        return None
                self._destinations.forget(plan.sandbox_id)
                if node.id not in tried:
                    tried.add(node.id)
                    continue
            elif refusal and refusal.is_full and not plan.waits_for_room:
                break
            else:
                tried.clear()
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        if refusal is None:
            raise Unavailable("no node that could serve this answers")
        return refusal

    async def _offer(self, node: Member, relay: Relay, plan: Plan) -> _Refusal | None:
        is_guess = bool(plan.sandbox_id and self._destinations.must_guess(plan.sandbox_id))
        # A sandbox's own service may need HTTP/2. All else shares the links that are kept open.
        needs_http2 = is_http2(relay.request) and addressee(relay.request)[0] != ENVD_PORT
        connect = self._links.in_http2_to if needs_http2 else self._links.to
        async with connect(node) as link:
            first = await _ask(link, relay.request, plan, is_guess=is_guess)
            if isinstance(first, messages.Response) and (why := values(first.headers, http.RETRY)):
                refusal = _Refusal(await _body(link), first.status, None, "application/json")
                refusal.is_full = why == [http.FULL]
                return refusal
            if is_guess and plan.sandbox_id:
                self._destinations.remember(plan.sandbox_id, node.id)
            if isinstance(first, messages.Response) and first.status == 100:
                await relay.carry(link, idle=None)  # The node knows each route's limit.
            else:
                await relay.answer(link, first)
        return None

    async def _gather(self, request: Request, plan: Plan, to: EachOwner) -> Response:
        """A node that does not answer leaves a gap in the result."""

        async def ask(node: Member) -> dict[str, object]:
            with contextlib.suppress(Unreachable, OSError):
                async with self._links.to(node) as link:
                    await _ask(link, request, plan)
                    return dict(msgspec.json.decode(await _body(link)).get(to.key, {}))
            return {}

        owners = await self._destinations.owners(to.sandbox_ids(request.query_params))
        parts = await asyncio.gather(*map(ask, owners))
        return http.json_response({to.key: {k: v for part in parts for k, v in part.items()}})


async def _ask(
    link: Peer, request: Request, plan: Plan, *, is_guess: bool = False
) -> messages.Part:
    """Sends the request. A body that cannot be sent twice waits until the node asks for it."""
    headers = onward_headers(request, without(request.headers.raw, SCHEME, GUESS, b"host"))
    headers.append((b"host", request.headers.get("host", "").encode("latin-1")))
    if request.client and not plan.sandbox_id:
        headers.append((b"x-forwarded-for", request.client.host.encode()))
    headers.append((SCHEME, request.scope["scheme"].encode()))
    if is_guess:
        headers.append((GUESS, b"1"))
    if plan.sandbox_id:  # The request itself may have only a token or a signature.
        named = (b"e2b-sandbox-id", plan.sandbox_id.encode("latin-1"))
        headers = [*without(headers, named[0]), named]
    if plan.body is None:
        await link.send(onward_head(request, [*headers, (b"expect", b"100-continue")]))
    else:
        await link.send(onward_head(request, headers), plan.body, messages.End())
    return await link.receive()


async def _body(link: Peer) -> bytes:
    return b"".join([chunk async for chunk in link.body()])
