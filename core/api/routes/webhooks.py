"""Webhooks and the log of their deliveries. They are the same ones that E2B's routes manage."""

import datetime
from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta, Struct, structs

from core.api.routes.history import PastEvent
from core.model import clock
from core.sandboxes.history import Kind
from core.teams.credentials import Caller
from core.web.json_lists import HERE, JsonList
from core.web.paging import Page, Paged
from core.web.routing import Routes, Strict, TeamId, To
from core.webhooks import attempts, store
from core.webhooks.attempts import Attempts
from core.webhooks.sender import Failure
from core.webhooks.store import Target, Webhooks

routes = Routes("Events")

_ALL_TIME = range(2**62)
_Kinds = Annotated[list[Kind], Meta(max_length=100)]
_Secret = Annotated[str, Meta(description="It signs each request, and is never shown.")]


class Webhook(Struct):
    id: str
    name: str
    url: Annotated[str, Meta(description="A read-only key sees only its host.")]
    events: list[Kind]
    enabled: bool
    created_at: datetime.datetime


class NewWebhook(Strict):
    name: str
    url: str
    secret: _Secret
    events: _Kinds
    enabled: bool = True


class WebhookChange(Strict):
    """What is left out stays as it was."""

    name: str | None = None
    url: str | None = None
    secret: _Secret | None = None
    events: _Kinds | None = None
    enabled: bool | None = None


class Attempt(Struct):
    id: str
    time: datetime.datetime
    duration_ms: int
    url: str
    failure: Annotated[Failure | None, Meta(description="Null if the receiver accepted it.")]
    message: Annotated[str | None, Meta(description="Why there was no answer.")]
    status: int | None
    body: Annotated[str | None, Meta(description="The answer's first KiB.")]


class Delivery(Struct):
    event: PastEvent
    attempts: Annotated[list[Attempt], Meta(description="The latest 10, oldest first.")]


class DeliverySearch(Paged):
    failed: Annotated[bool, Meta(description="Only the attempts that failed.")] = False


@routes("POST /v1/webhooks", To.ANY_NODE, 201)
async def create_webhook(webhooks: Webhooks, caller: Caller, body: NewWebhook) -> Webhook:
    """Register a URL, which is sent the events that happen from now on."""
    kinds, target = _distinct(body.events), Target(body.url, body.secret)
    made = await webhooks.create(caller.team_id, body.name, kinds, target, enabled=body.enabled)
    return _render(made, caller)


@routes("GET /v1/webhooks", To.ANY_NODE)
async def list_webhooks(webhooks: Webhooks, caller: Caller) -> Page[Webhook]:
    """List the team's webhooks, oldest first."""
    return Page([_render(each, caller) for each in await webhooks.all(caller.team_id)])


@routes("GET /v1/webhooks/{webhook}", To.ANY_NODE)
async def get_webhook(webhooks: Webhooks, caller: Caller, webhook: str) -> Webhook:
    """Describe a webhook."""
    return _render(await webhooks.get(caller.team_id, webhook), caller)


@routes("PATCH /v1/webhooks/{webhook}", To.ANY_NODE)
async def change_webhook(
    webhooks: Webhooks, caller: Caller, webhook: str, body: WebhookChange
) -> Webhook:
    """Change a webhook. Deliveries that are still owed use the new URL and secret."""
    old = await webhooks.get(caller.team_id, webhook)
    changes = _given(
        name=body.name,
        enabled=body.enabled,
        kinds=None if body.events is None else _distinct(body.events),
        target=structs.replace(old.target, **_given(url=body.url, secret=body.secret)),
    )
    return _render(await webhooks.update(old, **changes), caller)


@routes("DELETE /v1/webhooks/{webhook}", To.ANY_NODE)
async def delete_webhook(webhooks: Webhooks, team: TeamId, webhook: str) -> None:
    """Delete a webhook, with what it is owed and its log."""
    await webhooks.delete(team, webhook)


@routes("GET /v1/webhooks/{webhook}/deliveries", To.ANY_NODE)
async def list_deliveries(
    webhooks: Webhooks, log: Attempts, caller: Caller, webhook: str, query: DeliverySearch
) -> JsonList[Page[Delivery]]:
    """List the events that a webhook has been sent, newest first, each with its attempts."""
    found = await webhooks.get(caller.team_id, webhook)
    failed = [True] if query.failed else []
    wanted = attempts.Query(_ALL_TIME, failed, after=query.number, limit=query.limit + 1)
    page = query.page(await log.find(found, wanted), int, str)

    async def loaded() -> AsyncGenerator[list[attempts.Delivery], None]:
        for position in page.items:
            if delivery := await log.load(found, wanted, position):
                yield [delivery]

    def render(delivery: attempts.Delivery) -> Delivery:
        tried = [_attempt(each, caller) for each in delivery.attempts]
        return Delivery(PastEvent.of(delivery.event), tried)

    return await JsonList.of(loaded(), render, {"items": HERE, "next": page.next})


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _distinct(kinds: list[Kind]) -> list[Kind]:
    return [kind for kind in Kind if kind in kinds]


def _render(webhook: store.Webhook, caller: Caller) -> Webhook:
    return Webhook(
        *(webhook.id, webhook.name, store.url_for(caller, webhook.target.url)),
        *(list(webhook.kinds), webhook.enabled, clock.as_datetime(webhook.created_at)),
    )


def _attempt(attempt: attempts.Attempt, caller: Caller) -> Attempt:
    outcome = attempt.outcome_for(caller)
    return Attempt(
        *(attempt.id, clock.as_datetime(attempt.time), attempt.duration_ms),
        store.url_for(caller, attempt.url),
        failure=outcome.failure,
        message=outcome.message,
        status=outcome.status,
        body=outcome.body,
    )
