"""Parsing query strings, and the token that leads to the next page of a list."""

import base64
import contextlib
import datetime
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote, unquote_plus

from starlette.datastructures import QueryParams
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.model.states import RUNNING_TO_CLIENTS, State
from core.sandboxes.requests import Query
from core.templates.names import Name
from core.web import paging
from core.web.http import json_response, parse_integer

T = TypeVar("T")

NEXT_TOKEN = "x-next-token"
PAGE_SIZE = 100
MAX_FILTERS = 100
_STATES = {"running": RUNNING_TO_CLIENTS, "paused": {State.PAUSED, State.SUSPENDED}}
_STEPS = {1: 5, 6: 30, 12: 60, 24: 120, 7 * 24: 300}  # Seconds, for a span under so many hours.


def parse_query(params: QueryParams) -> Query:
    states = each(params, "state")
    if not set(states) <= _STATES.keys():
        raise InvalidRequest("state must be running or paused")
    if (order := params.get("order") or "desc") not in ("asc", "desc"):
        raise InvalidRequest("order must be asc or desc")
    template = params.get("template", "")
    name = Name.parse(template)
    return Query(
        states=frozenset(state for seen in states or _STATES for state in _STATES[seen]),
        metadata=parse_metadata(params.get("metadata", "")),
        template=name.name if name else template or None,
        started_since=time(params, "startedAfter", 0) or None,
        oldest_first=order == "asc",
        after=page_start(params),
        limit=page_size(params),
    )


def each(params: QueryParams, name: str) -> list[str]:
    """The values of a parameter that may be repeated, or joined by commas."""
    return [value for values in params.getlist(name) for value in values.split(",") if value]


def integer(params: QueryParams, name: str, default: int, most: int, least: int = 0) -> int:
    return parse_integer(params.get(name) or str(default), name, least, most)


def flag(params: QueryParams, name: str) -> bool:
    if (text := (params.get(name) or "false").lower()) not in ("true", "false"):
        raise InvalidRequest(f"{name} must be true or false")
    return text == "true"


def time(params: QueryParams, name: str, default: int) -> int:
    if not (text := params.get(name)):
        return default
    try:
        # The "+" of an offset that was not escaped arrives as a space.
        moment = datetime.datetime.fromisoformat(re.sub(r" (?=\d\d:\d\d$)", "+", text))
        return -((clock.EPOCH - moment) // datetime.timedelta(milliseconds=1))
    except (ValueError, TypeError, OverflowError):
        raise InvalidRequest(f"{name} must be a time such as 2026-01-31T09:00:00Z") from None


def step_for(span: int) -> int:
    """The milliseconds between the points of a series that spans so many."""
    return 1000 * next((step for hours, step in _STEPS.items() if span < hours * 3_600_000), 900)


def page_size(params: QueryParams) -> int:
    return integer(params, "limit", PAGE_SIZE, PAGE_SIZE, least=1)


def page_start(params: QueryParams) -> paging.Position | None:
    if not (token := params.get("nextToken")):
        return None
    with contextlib.suppress(ValueError):
        if position := paging.parse_position(base64.urlsafe_b64decode(token).decode()):
            return position
    raise InvalidRequest("nextToken is not one that this server gave out")


def page(
    found: list[T], size: int, render: Callable[[T], object], token: Callable[[T], str]
) -> Response:
    items, following = paging.cut(found, size, render, token)
    response = json_response(items)
    if following:
        response.headers[NEXT_TOKEN] = following
    return response


def parse_metadata(text: str) -> dict[str, str]:
    """The SDKs percent-encode each key and value twice more than the query string itself needs."""
    pairs = [pair.split("=") for pair in unquote_plus(text).split("&") if pair]
    if len(pairs) > MAX_FILTERS or any(len(pair) != 2 for pair in pairs):
        raise InvalidRequest(f"metadata must be at most {MAX_FILTERS} key=value pairs, joined by &")
    return {unquote(key): unquote(value) for key, value in pairs}


def token_at(moment: int, name: str) -> str:
    return base64.urlsafe_b64encode(f"{moment}.{name}".encode()).decode()
