"""Finds out who is calling. A key never comes in a cookie, so no other web page can borrow one."""

from typing import NamedTuple

from starlette.datastructures import Headers

from core.model.errors import Forbidden, Unauthorized
from core.model.tokens import matches
from core.teams.store import DEFAULT_TEAM, Teams

TEAM_HEADER = "Space-Team"


class Caller(NamedTuple):
    team_id: str
    is_operator: bool


class Access:
    def __init__(self, teams: Teams, operator_key: str) -> None:
        self.teams = teams
        self._operator_key = operator_key

    async def caller(self, headers: Headers) -> Caller:
        """The operator acts for the team that the request names, or else for the default team."""
        if matches(key := _key_in(headers), self._operator_key):
            return Caller(await self.teams.id_of(headers.get(TEAM_HEADER, DEFAULT_TEAM)), True)
        team_id = await self.teams.authenticate(key)
        if TEAM_HEADER in headers:
            raise Forbidden(f"only the operator's key may name a team in {TEAM_HEADER}")
        return Caller(team_id, False)


def _key_in(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if key := headers.get("x-api-key") or (token.strip() if scheme.lower() == "bearer" else ""):
        return key
    raise Unauthorized("No key was sent. Put one in X-API-Key; `space env` prints the first")
