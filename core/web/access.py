"""Finds out who is calling. A key never comes in a cookie, so no other web page can borrow one."""

import contextlib
from collections.abc import AsyncIterator

from starlette.datastructures import Headers
from starlette.requests import Request

from core.host import scheduler
from core.host.shares import Share
from core.model.errors import Forbidden, NotFound, Unauthorized
from core.model.tokens import matches
from core.teams import budget
from core.teams.credentials import Caller, Credentials
from core.teams.store import DEFAULT_TEAM
from core.web.routing import Who

TEAM_HEADER = "Space-Team"
READ_ONLY = "this key can only read records: it can change nothing, and cannot enter a sandbox"


async def caller_of(credentials: Credentials, headers: Headers, who: Who) -> Caller:
    """The operator acts for the team that the request names, or else for the default team."""
    key = _key_in(headers)
    if key.startswith("space_metrics_"):
        await credentials.catch_up()
        if matches(key, credentials.metrics_key):
            if who is not Who.SCRAPER:
                raise Forbidden("this key can only read /metrics")
            return Caller("")
    if not (caller := await credentials.of_key(key)).is_operator:
        if who is not Who.TEAM:
            if who is Who.SCRAPER:
                raise Forbidden("this takes the key that `space keys metrics` prints")
            raise Forbidden("this takes the operator's key, which `space keys operator` prints")
        if TEAM_HEADER in headers:
            raise Forbidden(f"only the operator's key may name a team in {TEAM_HEADER}")
    elif who is Who.TEAM:
        name = headers.get(TEAM_HEADER, DEFAULT_TEAM)
        ids = [t.id for t in credentials.teams.values() if t.name == name and not t.is_deleted]
        if not ids:
            raise NotFound(f"There is no team {name[:100]!r}. `space teams list` shows the teams.")
        return caller._replace(team_id=ids[0])
    return caller


def begin_as_a_stranger(request: Request) -> None:
    scheduler.act_for(budget.stranger(request.client.host if request.client else ""))


@contextlib.asynccontextmanager
async def charged(request: Request, caller: Caller, share: Share) -> AsyncIterator[None]:
    """Takes the request's place, its time and its body from a team's budget, if it has a team."""
    scheduler.act_for(caller.team_id or scheduler.team())
    # A team pays for the visitors to its ports, but their connections must not count as its own.
    owner = scheduler.team() if caller.key_id else ""
    with (
        share.take(),
        request.state.connection.used_by(owner),
        budget.input_bytes.take(0) as request.state.input,
    ):
        await scheduler.take_turn()
        yield


@contextlib.asynccontextmanager
async def serving(
    credentials: Credentials, request: Request, caller: Caller, share: Share
) -> AsyncIterator[None]:
    """Like `charged`. In addition, `http.while_connected` ends if the caller's key is revoked."""
    with credentials.watching(caller) as request.state.revoked:
        async with charged(request, caller, share):
            yield


def _key_in(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if key := headers.get("x-api-key") or (token.strip() if scheme.lower() == "bearer" else ""):
        return key
    raise Unauthorized("No key was sent. Put one in X-API-Key; `space env` prints the first")
