"""Secrets of every scope. An operator names teams and templates, and a scope holds their ids."""

import dataclasses
import re

from core.model.errors import InvalidRequest, NotFound
from core.secrets.model import Content, Scope, Secret
from core.secrets.store import Secrets
from core.storage.database import Database
from core.teams.keyring import Keyring
from core.teams.store import Teams
from core.templates.base import BASE
from core.templates.names import ID, Name
from core.templates.registry import Registry

NamedScope = tuple[str | None, str | None, str | None]  # A team, a template and a sandbox.


class AllSecrets:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._store = Secrets(database, keyring)
        self._teams, self._registry = Teams(database), Registry(database, keyring)

    async def put(self, scope: NamedScope, name: str, content: Content) -> Secret:
        return await self._store.put(await self._find(*scope), name, content)

    async def delete(self, scope: NamedScope, name: str) -> None:
        await self._store.delete(await self._find(*scope), name)

    async def describe(self) -> list[Secret]:
        """Shows teams by name, and leaves out randomised references, which are credentials."""
        names = await self._teams.names()

        def readable(secret: Secret) -> Secret:
            scope = re.sub(r"(?<=^team:)\S+", lambda team: names[team[0]], secret.scope)
            return dataclasses.replace(secret, scope=scope, random_reference=None)

        return list(map(readable, await self._store.page(None)))

    async def _find(self, team: str | None, template: str | None, sandbox: str | None) -> Scope:
        if "" in (team, template, sandbox):  # An unset shell variable must not widen the scope.
            raise InvalidRequest("--team, --template and --sandbox cannot be empty.")
        if sandbox and (team or template):
            raise InvalidRequest("--sandbox is a scope by itself: leave out --team and --template.")
        team_id = await self._teams.id_of(team) if team else None
        return Scope(team_id, template and await self._template_id(team_id, template), sandbox)

    async def _template_id(self, team_id: str | None, reference: str) -> str:
        """A scope never holds a template's name, because any team could give that to its own."""
        name = Name.require(reference)
        if name.name == BASE or re.fullmatch(ID, name.name):
            return name.name
        owner = await self._teams.id_of(name.team) if name.team else team_id
        if found := await self._registry.find(owner or "", name):
            return found.entry.id
        raise NotFound(f"There is no template {reference!r}. For a team's own, write TEAM/NAME.")
