"""The routes of lifecycle events, and an event as E2B lists it and as a webhook is sent it."""

import base64
import hashlib
import ipaddress
import uuid
from collections.abc import Iterable
from typing import Any

import msgspec
from starlette.datastructures import QueryParams

from core.attachments.egress import policy
from core.model import clock
from core.model.errors import InvalidRequest
from core.sandboxes.engine import Engine
from core.sandboxes.history import Event, History, Kind, Query
from core.web.routing import Routes, TeamId, To
from core.webhooks.store import Webhook
from e2b_compat.control import listing

routes = Routes("events and webhooks")

SIGNATURE = "e2b-signature"
TYPES = {kind: f"sandbox.lifecycle.{kind}" for kind in Kind}

# Receivers that were written before events had types read these.
_LABELS = dict(
    zip(Kind, ("create", "update", "pause", "resume", "checkpoint", "kill"), strict=True)
)


@routes("GET /events/sandboxes", To.ANY_NODE)
async def of_the_team(history: History, team: TeamId, params: QueryParams) -> object:
    return list(map(_listed, await history.read(team, _parse_query(params, None))))


@routes("GET /events/sandboxes/{id}", To.ANY_NODE)
async def of_a_sandbox(
    history: History, engine: Engine, team: TeamId, params: QueryParams, id: str
) -> object:
    found = await history.read(team, _parse_query(params, id))
    if not (found or await history.read(team, Query(id, limit=1))):
        await engine.get(team, id)  # A sandbox can outlast its events.
    return list(map(_listed, found))


def parse_types(types: Iterable[str]) -> list[Kind]:
    if not (wanted := set(types)) <= set(TYPES.values()):
        raise InvalidRequest(f"the type of an event must be among {', '.join(TYPES.values())}")
    return [kind for kind, name in TYPES.items() if name in wanted]


def compose(webhook: Webhook, event: Event, attempt_id: str) -> tuple[dict[str, str], bytes]:
    """The headers and the body of a webhook's request."""
    body = payload(event)
    digest = hashlib.sha256(webhook.target.secret.encode() + body).digest()  # E2B's is no HMAC.
    headers = {
        "content-type": "application/json",
        "user-agent": "space-webhooks",
        "e2b-webhook-id": webhook.id,
        "e2b-delivery-id": attempt_id,
        "e2b-signature-version": "v1",
        SIGNATURE: base64.b64encode(digest).decode().rstrip("="),
    }
    return headers, body


def payload(event: Event) -> bytes:
    return msgspec.json.encode(_fields(event))


def _parse_query(params: QueryParams, sandbox_id: str | None) -> Query:
    return Query(
        sandbox_id,
        kinds=parse_types(listing.each(params, "types")),
        oldest_first=listing.flag(params, "orderAsc"),
        offset=listing.integer(params, "offset", 0, 2**31 - 1),
        limit=listing.integer(params, "limit", 10, listing.PAGE_SIZE, least=1),
    )


def _listed(event: Event) -> dict[str, object]:
    """A list has the keys in camel case, except for those of the event's data."""

    def in_camel_case(name: str) -> str:
        first, *others = name.split("_")
        return first + "".join(map(str.title, others))

    return {in_camel_case(name): value for name, value in _fields(event).items()}


def _fields(event: Event) -> dict[str, object]:
    execution = uuid.uuid5(uuid.NAMESPACE_OID, f"{event.sandbox_id}.{event.started_at}")
    return {
        "id": event.id,
        "version": "v2",
        "type": TYPES[event.kind],
        "timestamp": clock.as_datetime(event.time),
        "event_category": "lifecycle",
        "event_label": _LABELS[event.kind],
        "event_data": _data(event),
        "sandbox_id": event.sandbox_id,
        "sandbox_execution_id": execution,
        "sandbox_template_id": event.template_id,
        "sandbox_build_id": event.build_id,
        "sandbox_team_id": event.team_id,
    }


def _data(event: Event) -> dict[str, object]:
    data: dict[str, object] = {"sandbox_metadata": event.metadata}
    if event.lacks_metadata:
        data["sandbox_metadata_truncated"] = True
    if event.new_deadline:
        data["set_timeout"] = clock.as_datetime(event.new_deadline)
    if egress := event.details.attachments.get(policy.ATTACHMENT):
        data["network_egress"] = _egress(egress)
    if event.running_change < 0:
        data["execution"] = {
            "started_at": clock.as_datetime(event.started_at),
            "vcpu_count": event.size.cpus,
            "memory_mb": event.size.memory_mb,
            "execution_time": event.time - event.started_at,
        }
    if event.kind is Kind.KILLED:
        data["kill_reason"] = event.details.kill_reason
    return data


def _egress(summary: dict[str, Any]) -> dict[str, object]:
    return {
        "allowed_cidrs": [each for each in summary["allow"] if _is_range(each)],
        "allowed_domains": [each for each in summary["allow"] if not _is_range(each)],
        "denied_cidrs": summary["deny"],
    }


def _is_range(entry: str) -> bool:
    try:
        ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
    return True
