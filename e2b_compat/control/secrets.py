"""The routes under /secrets, for the secrets of a whole team. `{name}` may also be an id."""

import base64

from starlette.datastructures import QueryParams
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.secrets.model import Content, Scope, Secret
from core.secrets.store import Secrets
from core.web.routing import Routes, TeamId, To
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
async def create(secrets: Secrets, team: TeamId, body: Create) -> object:
    content = Content(body.value, body.metadata, randomised=bool(body.randomized_placeholder))
    return _render(await secrets.create(Scope(team), body.name, content))


@routes("GET /secrets", To.ANY_NODE)
async def search(secrets: Secrets, team: TeamId, params: QueryParams) -> Response:
    size = listing.page_size(params)
    try:
        after = base64.b16decode(params.get("nextToken", "")).decode()
    except ValueError:
        raise InvalidRequest("nextToken is not one that this server gave out") from None
    found = await secrets.page(Scope(team), after, size + 1)
    return listing.page(found, size, _render, lambda last: last.name.encode().hex().upper())


@routes("GET /secrets/{name}", To.ANY_NODE)
async def get(secrets: Secrets, team: TeamId, params: QueryParams, name: str) -> object:
    wanted = params.get("includePlaceholder", "").lower() != "false"
    return _render(await secrets.get(Scope(team), name), placeholder=wanted)


@routes("POST /secrets/{name}", To.ANY_NODE)
async def update(secrets: Secrets, team: TeamId, name: str, body: Update) -> object:
    secret = await secrets.update(Scope(team), name, Content(body.value, body.metadata))
    return _render(secret, placeholder=False)


@routes("DELETE /secrets/{name}", To.ANY_NODE)
async def delete(secrets: Secrets, team: TeamId, name: str) -> None:
    await secrets.delete(Scope(team), name)


def _render(secret: Secret, *, placeholder: bool = True) -> dict[str, object]:
    return {
        "secretID": secret.id,
        "name": secret.name,
        "currentVersion": secret.version,
        "metadata": secret.metadata,
        "createdAt": clock.as_datetime(secret.created_at),
        "updatedAt": clock.as_datetime(secret.updated_at),
        "randomizedPlaceholder": secret.random_reference is not None,
        **({"placeholder": secret.placeholder} if placeholder else {}),
    }
