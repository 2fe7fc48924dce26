"""Secrets of a team, or of one of its templates or sandboxes. No route shows a value."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.sandboxes.engine import Engine
from core.secrets import model
from core.secrets.model import Scope
from core.secrets.store import Secrets
from core.teams.credentials import Caller
from core.templates.base import BASE
from core.templates.catalog import Catalog
from core.templates.names import Name
from core.web.paging import Page, Searched
from core.web.routing import Injected, Routes, Strict, TeamId, To

routes = Routes("Secrets")

# Neither may be empty, so that an unset shell variable cannot widen a scope.
_Template = Annotated[str, Meta(min_length=1, description="Only for this template's sandboxes.")]
_Sandbox = Annotated[str, Meta(min_length=1, description="Only for this sandbox.")]


class Scoped(Strict):
    template: _Template | None = None
    sandbox: _Sandbox | None = None


class SecretSearch(Searched):
    template: _Template | None = None
    sandbox: _Sandbox | None = None


class SecretValue(Strict):
    """In a rotation, what is left out stays as it was."""

    value: str
    hosts: Annotated[list[str] | None, Meta(description="The hosts that may get it.")] = None
    headers: Annotated[list[str] | None, Meta(description="Headers that may hold it.")] = None
    metadata: dict[str, str] | None = None
    randomised: Annotated[bool, Meta(description="Give a new one a random placeholder.")] = False


class Secret(Struct):
    name: str
    version: int
    placeholder: Annotated[str, Meta(description="Write it in the `headers` of a network.")]
    hosts: list[str]
    headers: list[str]
    metadata: dict[str, str]
    updated_at: datetime.datetime


class Scopes(Injected):
    """Finds the scope that a query names."""

    engine: Engine
    catalog: Catalog
    team: TeamId
    caller: Caller

    async def of(self, query: Scoped | SecretSearch) -> Scope:
        if query.sandbox and query.template:
            raise InvalidRequest("a sandbox is a scope by itself: leave the template out")
        if query.sandbox:
            return Scope(sandbox_id=(await self.engine.get(self.team, query.sandbox)).id)
        if query.template in (None, BASE):
            return Scope(self.team, query.template)
        name = Name.require(query.template or "")
        if found := await self.catalog.registry.find(self.team, name):
            return Scope(self.team, found.entry.id)
        raise NotFound(f"template {name.name!r} not found")


@routes("PUT /v1/secrets/{name}", To.ANY_NODE)
async def set_secret(
    store: Secrets, scopes: Scopes, name: str, query: Scoped, body: SecretValue
) -> Secret:
    """Create or rotate a secret. It applies to the next request."""
    scope = await scopes.of(query)
    content = model.Content(body.value, body.metadata, body.hosts, body.headers, body.randomised)
    return _render(await store.put(scope, name, content), scopes.caller)


@routes("GET /v1/secrets", To.ANY_NODE)
async def list_secrets(store: Secrets, scopes: Scopes, query: SecretSearch) -> Page[Secret]:
    """List the secrets of one scope, by name."""
    scope = await scopes.of(query)
    found = await store.page(scope, query.cursor, query.limit + 1, query.search)
    return query.page(found, lambda each: _render(each, scopes.caller), lambda last: last.name)


@routes("GET /v1/secrets/{name}", To.ANY_NODE)
async def get_secret(store: Secrets, scopes: Scopes, name: str, query: Scoped) -> Secret:
    """Describe a secret."""
    return _render(await store.get(await scopes.of(query), name), scopes.caller)


@routes("DELETE /v1/secrets/{name}", To.ANY_NODE)
async def delete_secret(store: Secrets, scopes: Scopes, name: str, query: Scoped) -> None:
    """Delete a secret from one scope."""
    await store.delete(await scopes.of(query), name)


def _render(secret: model.Secret, caller: Caller) -> Secret:
    return Secret(
        *(secret.name, secret.version, secret.shown_placeholder(read_only=caller.is_read_only)),
        *(list(secret.pins.hosts), list(secret.pins.headers), dict(secret.metadata)),
        clock.as_datetime(secret.updated_at),
    )
