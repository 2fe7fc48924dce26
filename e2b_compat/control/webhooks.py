"""The routes of webhooks, and of the log of their deliveries. `{name}` is a webhook's id."""

from collections.abc import AsyncGenerator, Collection
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.datastructures import QueryParams
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.teams.credentials import Caller
from core.web import paging
from core.web.json_lists import HERE, JsonList
from core.web.routing import Routes, TeamId, To
from core.webhooks.attempts import Attempt, Attempts, Delivery, Query, Totals
from core.webhooks.sender import Failure
from core.webhooks.store import Target, Webhook, Webhooks, url_for
from e2b_compat.bodies import Message, present
from e2b_compat.control import events, listing

routes = Routes("events and webhooks")

_Types = Annotated[list[str], Meta(max_length=100)]

_DAY_MS, _END_OF_TIME = 86_400_000, 2**62
_HAS_FAILED = {"success": False, "failed": True}
_ERROR_CLASSES = {
    None: None,
    Failure.STATUS: "http_error",
    Failure.DNS: "dns_error",
    Failure.REFUSED: "request_error",
    Failure.TIMEOUT: "timeout",
    Failure.CONNECTION: "transport_error",
}


class Create(Message):
    name: str
    url: str
    events: _Types
    signature_secret: str
    enabled: bool | None = None


class Update(Message):
    name: str | None = None
    url: str | None = None
    events: _Types | None = None
    signature_secret: str | None = None
    enabled: bool | None = None


@routes("POST /events/webhooks", To.ANY_NODE, 201)
async def create(webhooks: Webhooks, team: TeamId, body: Create) -> object:
    kinds, target = events.parse_types(body.events), Target(body.url, body.signature_secret)
    is_enabled = body.enabled is not False
    return _render(await webhooks.create(team, body.name, kinds, target, enabled=is_enabled))


@routes("GET /events/webhooks", To.ANY_NODE)
async def search(webhooks: Webhooks, caller: Caller) -> object:
    return [_render(each, caller) for each in await webhooks.all(caller.team_id)]


@routes("GET /events/webhooks/{name}", To.ANY_NODE)
async def get(webhooks: Webhooks, caller: Caller, name: str) -> object:
    return _render(await webhooks.get(caller.team_id, name), caller)


@routes("PATCH /events/webhooks/{name}", To.ANY_NODE)
async def update(webhooks: Webhooks, team: TeamId, name: str, body: Update) -> object:
    old = await webhooks.get(team, name)
    target = present(url=body.url, secret=body.signature_secret)
    changes = present(
        name=body.name,
        enabled=body.enabled,
        kinds=None if body.events is None else events.parse_types(body.events),
        target=msgspec.structs.replace(old.target, **target),
    )
    return _render(await webhooks.update(old, **changes))


@routes("DELETE /events/webhooks/{name}", To.ANY_NODE)
async def delete(webhooks: Webhooks, team: TeamId, name: str) -> Response:
    await webhooks.delete(team, name)
    return Response(status_code=200)


@routes("GET /events/webhooks/{name}/deliveries", To.ANY_NODE)
async def deliveries(
    webhooks: Webhooks, attempts: Attempts, caller: Caller, params: QueryParams, name: str
) -> JsonList[object]:
    webhook, query = await webhooks.get(caller.team_id, name), _parse_query(params)
    found = await attempts.find(webhook, query._replace(limit=query.limit + 1))
    positions, cursor = paging.cut(found, query.limit, int, str)

    async def loaded() -> AsyncGenerator[list[Delivery], None]:
        for position in positions:
            if delivery := await attempts.load(webhook, query, position):
                yield [delivery]

    document = {"data": HERE, "nextCursor": cursor}
    return await JsonList.of(loaded(), lambda each: _delivery(webhook, each, caller), document)


@routes("GET /events/webhooks/{name}/stats", To.ANY_NODE)
async def stats(
    webhooks: Webhooks, attempts: Attempts, team: TeamId, params: QueryParams, name: str
) -> object:
    end = listing.time(params, "end", clock.now() + 1)
    start = listing.time(params, "start", end - _DAY_MS)
    times = range(start, end, listing.step_for(end - start))
    steps = await attempts.totals(await webhooks.get(team, name), times)
    buckets = [{"timestamp": clock.as_datetime(at), **_sum([each])} for at, each in steps.items()]
    return {"buckets": buckets, **_sum(steps.values())}


def _parse_query(params: QueryParams) -> Query:
    if not (statuses := set(listing.each(params, "deliveryStatus"))) <= _HAS_FAILED.keys():
        raise InvalidRequest("deliveryStatus must be success or failed")
    return Query(
        times=range(listing.time(params, "start", 0), listing.time(params, "end", _END_OF_TIME)),
        failed=[_HAS_FAILED[status] for status in statuses],
        kinds=events.parse_types(listing.each(params, "eventType")),
        oldest_first=listing.flag(params, "orderAsc"),
        after=listing.integer(params, "cursor", 0, 2**62) or None,
        limit=listing.integer(params, "limit", 25, listing.PAGE_SIZE, least=1),
    )


def _render(webhook: Webhook, caller: Caller | None = None) -> dict[str, object]:
    return {
        "id": webhook.id,
        "teamId": webhook.team_id,
        "name": webhook.name,
        "createdAt": clock.as_datetime(webhook.created_at),
        "url": url_for(caller, webhook.target.url) if caller else webhook.target.url,
        "enabled": webhook.enabled,
        "events": [events.TYPES[kind] for kind in webhook.kinds],
    }


def _delivery(webhook: Webhook, delivery: Delivery, caller: Caller) -> dict[str, object]:
    event = delivery.event
    about = {
        "eventId": event.id,
        "eventType": events.TYPES[event.kind],
        "sandboxId": event.sandbox_id,
    }
    request = {"teamId": webhook.team_id, "webhookId": webhook.id, **about}
    request["requestBody"] = events.payload(event).decode()
    return {**about, "attempts": [request | _attempt(each, caller) for each in delivery.attempts]}


def _attempt(attempt: Attempt, caller: Caller) -> dict[str, object]:
    outcome = attempt.outcome_for(caller)
    headers = attempt.headers | {events.SIGNATURE: "[redacted]"}
    return {
        "id": attempt.id,
        "timestamp": clock.as_datetime(attempt.time),
        "status": "failed" if outcome.failure else "success",
        "durationMs": attempt.duration_ms,
        "requestUrl": url_for(caller, attempt.url),
        "requestHeaders": msgspec.json.encode(headers).decode(),
        "responseHttpStatusCode": outcome.status,
        "responseHeaders": outcome.status and msgspec.json.encode(outcome.headers).decode(),
        "responseBody": outcome.body,
        "errorClass": _ERROR_CLASSES[outcome.failure],
        "errorMessage": outcome.message,
    }


def _sum(steps: Collection[Totals]) -> dict[str, object]:
    total = sum(each.attempts for each in steps)
    durations = {
        "minimum": min((each.shortest for each in steps), default=0),
        "average": sum(each.total_duration for each in steps) / (total or 1),
        "maximum": max((each.longest for each in steps), default=0),
    }
    return {"total": total, "failed": sum(each.failures for each in steps), "durationMs": durations}
