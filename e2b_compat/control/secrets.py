"""The routes under /secrets, for the secrets of a whole team. `{name}` may also be an id."""

import base64
import functools

from starlette.datastructures import QueryParams
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.secrets.model import Content, Scope, Secret
from core.secrets.store import Secrets
from core.teams.credentials import Caller
from core.web.routing import Routes, To
from e2b_compat.bodies import Message
from e2b_compat.control import listing

routes = Routes("secrets")


class Update(Message):
    value: str
    metadata: dict[str, str] | None = None


class Create(Update, kw_only=True):
    name: str
    randomized_placeholder: bool | None = None


@routes("POST /secrets", To.ANY_NODE, 201)
async def create(secrets: Secrets, caller: Caller, body: Create) -> object:
    content = Content(body.value, body.metadata, randomised=bool(body.randomized_placeholder))
    return _render(await secrets.create(Scope(caller.team_id), body.name, content), caller)


@routes("GET /secrets", To.ANY_NODE)
async def search(secrets: Secrets, caller: Caller, params: QueryParams) -> Response:
    size = listing.page_size(params)
    try:
        after = base64.b16decode(params.get("nextToken", "")).decode()
    except ValueError:
        raise InvalidRequest("nextToken is not one that this server gave out") from None
    found = await secrets.page(Scope(caller.team_id), after, size + 1)
    render = functools.partial(_render, caller=caller)
    return listing.page(found, size, render, lambda last: last.name.encode().hex().upper())


@routes("GET /secrets/{name}", To.ANY_NODE)
async def get(secrets: Secrets, caller: Caller, params: QueryParams, name: str) -> object:
    wanted = params.get("includePlaceholder", "").lower() != "false"
    return _render(await secrets.get(Scope(caller.team_id), name), caller, placeholder=wanted)


@routes("POST /secrets/{name}", To.ANY_NODE)
async def update(secrets: Secrets, caller: Caller, name: str, body: Update) -> object:
    secret = await secrets.update(Scope(caller.team_id), name, Content(body.value, body.metadata))
    return _render(secret, caller, placeholder=False)


@routes("DELETE /secrets/{name}", To.ANY_NODE)
async def delete(secrets: Secrets, caller: Caller, name: str) -> None:
    await secrets.delete(Scope(caller.team_id), name)


def _render(secret: Secret, caller: Caller, *, placeholder: bool = True) -> dict[str, object]:
    shown = placeholder and secret.shown_placeholder(read_only=caller.is_read_only)
    return {
        "secretID": secret.id,
        "name": secret.name,
        "currentVersion": secret.version,
        "metadata": secret.metadata,
        "createdAt": clock.as_datetime(secret.created_at),
        "updatedAt": clock.as_datetime(secret.updated_at),
        "randomizedPlaceholder": secret.random_reference is not None,
        **({"placeholder": shown} if shown else {}),
    }
