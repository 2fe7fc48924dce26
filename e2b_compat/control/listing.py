"""The query string of a list request, and the token that leads to its next page."""

import base64
import datetime
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote, unquote_plus

from starlette.datastructures import QueryParams
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest
from core.model.sandbox import Query, Sandbox
from core.model.states import RUNNING_TO_CLIENTS, State
from core.templates.names import Name
from core.web.http import json_response, parse_integer

T = TypeVar("T")

PAGE_SIZE = 100
MAX_FILTERS = 100
_STATES = {"running": RUNNING_TO_CLIENTS, "paused": {State.PAUSED, State.SUSPENDED}}


def parse_query(params: QueryParams) -> Query:
    states = [name for names in params.getlist("state") for name in names.split(",") if name]
    if not set(states) <= _STATES.keys():
        raise InvalidRequest("state must be running or paused")
    if (order := params.get("order") or "desc") not in ("asc", "desc"):
        raise InvalidRequest("order must be asc or desc")
    template, since, token = map(params.get, ("template", "startedAfter", "nextToken"))
    return Query(
        states=frozenset(state for name in states or _STATES for state in _STATES[name]),
        metadata=parse_metadata(params.get("metadata", "")),
        template=_template(template) if template else None,
        started_since=_parse_time(since) if since else None,
        oldest_first=order == "asc",
        after=parse_token(token) if token else None,
        limit=page_size(params),
    )


def page_size(params: QueryParams) -> int:
    return parse_integer(params.get("limit") or str(PAGE_SIZE), "limit", 1, PAGE_SIZE)


def page(
    found: list[T], size: int, render: Callable[[T], object], token: Callable[[T], str]
) -> Response:
    """`found` has one item more than `size` if there is a next page."""
    response = json_response([render(item) for item in found[:size]])
    if len(found) > size:
        response.headers["X-Next-Token"] = token(found[size - 1])
    return response


def parse_metadata(text: str) -> dict[str, str]:
    """The SDKs percent-encode each key and value twice more than the query string itself needs."""
    pairs = [pair.split("=") for pair in unquote_plus(text).split("&") if pair]
    if len(pairs) > MAX_FILTERS or any(len(pair) != 2 for pair in pairs):
        raise InvalidRequest(f"metadata must be at most {MAX_FILTERS} key=value pairs, joined by &")
    return {unquote(key): unquote(value) for key, value in pairs}


def next_token(last: Sandbox) -> str:
    return token_at(last.started_at, last.id)


def token_at(time: int, name: str) -> str:
    """A position and not an offset, so that a deletion between two pages skips nothing else."""
    return base64.urlsafe_b64encode(f"{time}.{name}".encode()).decode()


def parse_token(token: str) -> tuple[int, str]:
    try:
        position = re.fullmatch(
            rb"([0-9]{1,15})\.([a-z0-9]{1,63})", base64.urlsafe_b64decode(token)
        )
    except ValueError:
        position = None
    if position is None:
        raise InvalidRequest("nextToken is not one that this server gave out")
    return int(position[1]), position[2].decode()


def _template(reference: str) -> str:
    name = Name.parse(reference)
    return name.name if name else reference


def _parse_time(text: str) -> int:
    try:
        # The "+" of an offset that was not escaped arrives as a space.
        moment = datetime.datetime.fromisoformat(re.sub(r" (?=\d\d:\d\d$)", "+", text))
        return -((clock.EPOCH - moment) // datetime.timedelta(milliseconds=1))
    except (ValueError, TypeError, OverflowError):
        raise InvalidRequest("startedAfter must be a time such as 2026-01-31T09:00:00Z") from None
