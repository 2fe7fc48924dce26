"""The routes under /secrets, which are the team's scope."""

import base64
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.secrets.model import Content, Scope, Secret
from core.secrets.store import Secrets
from core.web.http import json_body, json_response
from e2b_compat.bodies import Message
from e2b_compat.control import listing


class Update(Message):
    value: str
    metadata: dict[str, str] | None = None


class Create(Update, kw_only=True):
    name: str
    randomized_placeholder: bool | None = None


class SecretRoutes:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    async def create(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, Create)
        randomised = bool(body.randomized_placeholder)
        secret = await self._secrets.create(
            Scope(team_id), body.name, Content(body.value, body.metadata, randomised=randomised)
        )
        return json_response(_render(secret), 201)

    async def update(self, request: Request, team_id: str) -> Response:
        body = await json_body(request, Update)
        secret = await self._secrets.update(
            Scope(team_id), _id(request), Content(body.value, body.metadata)
        )
        return json_response(_render(secret, placeholder=False))

    async def get(self, request: Request, team_id: str) -> Response:
        secret = await self._secrets.get(Scope(team_id), _id(request))
        wanted = request.query_params.get("includePlaceholder", "").lower() != "false"
        return json_response(_render(secret, placeholder=wanted))

    async def search(self, request: Request, team_id: str) -> Response:
        size = listing.page_size(request.query_params)
        try:
            after = base64.b16decode(request.query_params.get("nextToken", "")).decode()
        except ValueError:
            raise InvalidRequest("nextToken is not one that this server gave out") from None
        found = await self._secrets.page(Scope(team_id), after, size + 1)
        return listing.page(
            found, size, _render, lambda s: base64.b16encode(s.name.encode()).decode()
        )

    async def delete(self, request: Request, team_id: str) -> Response:
        await self._secrets.delete(Scope(team_id), _id(request))
        return Response(status_code=204)


def _id(request: Request) -> str:
    return unquote(request.path_params["id"])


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
