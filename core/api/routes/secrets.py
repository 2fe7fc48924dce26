"""Secrets of a team, or of one of its templates or sandboxes. No route shows a value."""

import datetime
from typing import Annotated

from msgspec import Meta, Struct

from core.api.services import Call
from core.model import clock
from core.model.errors import Conflict, InvalidRequest, NotFound
from core.secrets import model
from core.secrets.model import Pins, Scope
from core.templates.base import BASE
from core.templates.names import Name
from core.web.paging import Page, Paged
from core.web.routing import Routes, Strict

routes = Routes("Secrets")

# Never empty, so that an unset shell variable cannot widen a scope.
_Template = Annotated[str, Meta(min_length=1, description="For its sandboxes alone.")]
_Sandbox = Annotated[str, Meta(min_length=1, description="For this one alone.")]


class Scoped(Strict):
    template: _Template | None = None
    sandbox: _Sandbox | None = None


class SecretSearch(Paged):
    template: _Template | None = None
    sandbox: _Sandbox | None = None


class SecretValue(Strict):
    """In a rotation, what is left out stays as it was."""

    value: str
    hosts: Annotated[list[str] | None, Meta(description="It goes to these alone.")] = None
    headers: Annotated[list[str] | None, Meta(description="It goes in these alone.")] = None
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


@routes("PUT /v1/secrets/{name}")
async def set_secret(call: Call, name: str, query: Scoped, body: SecretValue) -> Secret:
    """Create or rotate a secret. It applies to the next request."""
    store, scope = call.services.secrets, await _scope(call, query)
    try:
        old = await store.get(scope, name)
    except NotFound:
        pins = Pins.of(body.hosts or [], body.headers or [])
        return _render(
            await store.create(
                scope, name, body.value, body.metadata, pins, randomised=body.randomised
            )
        )
    if body.randomised and not old.random_reference:
        raise Conflict("a secret's placeholder cannot change: delete it, and set it again")
    pins = Pins.of(
        list(old.pins.hosts) if body.hosts is None else body.hosts,
        list(old.pins.headers) if body.headers is None else body.headers,
    )
    return _render(await store.update(scope, name, body.value, body.metadata, pins))


@routes("GET /v1/secrets")
async def list_secrets(call: Call, query: SecretSearch) -> Page[Secret]:
    """List the secrets of one scope, by name."""
    scope = await _scope(call, query)
    found = await call.services.secrets.page(scope, query.cursor, query.limit + 1)
    return query.page(found, _render, lambda last: last.name)


@routes("GET /v1/secrets/{name}")
async def get_secret(call: Call, name: str, query: Scoped) -> Secret:
    """Describe a secret."""
    return _render(await call.services.secrets.get(await _scope(call, query), name))


@routes("DELETE /v1/secrets/{name}")
async def delete_secret(call: Call, name: str, query: Scoped) -> None:
    """Delete a secret from one scope."""
    await call.services.secrets.delete(await _scope(call, query), name)


async def _scope(call: Call, query: Scoped | SecretSearch) -> Scope:
    if query.sandbox and query.template:
        raise InvalidRequest("a sandbox is a scope by itself: leave the template out")
    if query.sandbox:
        return Scope(sandbox_id=(await call.engine.get(call.team, query.sandbox)).id)
    if query.template in (None, BASE):
        return Scope(call.team, query.template)
    name = Name.require(query.template or "")
    if found := await call.engine.catalog.registry.find(call.team, name):
        return Scope(call.team, found.entry.id)
    raise NotFound(f"template {name.name!r} not found")


def _render(secret: model.Secret) -> Secret:
    return Secret(
        *(secret.name, secret.version, secret.placeholder),
        *(list(secret.pins.hosts), list(secret.pins.headers), dict(secret.metadata)),
        clock.as_datetime(secret.updated_at),
    )
