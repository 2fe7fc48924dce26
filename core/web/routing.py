"""Declaring routes, and turning a request into a route's arguments.

After `call`, a route's function takes the parts of its path by name, and any of:

    query     a Struct, from the query string
    body      a Struct, from JSON
    content   the body's bytes, as they arrive

It returns a Struct, None, a `Download` or an `EventStream`. Its docstring goes into OpenAPI.
"""

import dataclasses
import functools
import re
import typing
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from starlette.requests import Request

from core.model.errors import InvalidRequest
from core.web import http
from core.web.sse import EventStream

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])

PATH_PART = re.compile(r"\{(\w+)\}")


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    """What a client sends. A misspelt option is refused, never dropped."""


class Download(NamedTuple):
    size: int | None
    chunks: AsyncGenerator[bytes, None]


@dataclasses.dataclass(frozen=True)
class Route:
    subject: str
    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    status: int
    for_operator: bool
    headers: Mapping[str, str]  # Those that it reads, and what each is for.

    @functools.cached_property
    def types(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(PATH_PART.sub(r"(?P<\1>[^/]+)", self.path))

    @property
    def is_stream(self) -> bool:
        return typing.get_origin(self.types["return"]) is EventStream

    async def arguments(self, request: Request, parts: Mapping[str, str]) -> dict[str, Any]:
        given: dict[str, Any] = {name: _text(unquote(part)) for name, part in parts.items()}
        query = _parse_query(request, self.types.get("query", Strict))
        if "query" in self.types:
            given["query"] = query
        if "body" in self.types:
            given["body"] = await http.json_body(request, self.types["body"])
        elif "content" in self.types:
            given["content"] = http.body_chunks(request)
        else:  # An option that belongs in the query, such as a secret's scope, must not be dropped.
            await http.json_body(request, Strict)
        return given


class Routes(list[Route]):
    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __call__(
        self,
        line: str,
        status: int = 200,
        *,
        for_operator: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> Callable[[Function], Function]:
        """`line` is a method and a path."""
        method, path = line.split()

        def add(function: Function) -> Function:
            options = status, for_operator, headers or {}
            self.append(Route(self._subject, method, path, function, *options))
            return function

        return add


def _parse_query(request: Request, shape: type[Strict]) -> Strict:
    repeatable = {
        field.name for field in msgspec.structs.fields(shape) if field.default_factory is list
    }
    fields: dict[str, object] = {}
    for name in request.query_params:
        values = list(map(_text, request.query_params.getlist(name)))
        if len(values) > 1 and name not in repeatable:
            raise InvalidRequest(f"the query has {name[:100]!r} twice")
        fields[name] = values if name in repeatable else values[0]
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"invalid query: {error!s:.400}") from None


def _text(text: str) -> str:
    if "\0" in text:
        raise InvalidRequest("the URL contains a NUL character")
    return text
