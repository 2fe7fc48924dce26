"""The declaration of a route, which stands next to its handler:

    @routes("PUT /v1/sandboxes/{id}/timeout", To.OWNER)
    async def set_timeout(engine: Engine, team: TeamId, id: str, body: Deadline) -> Sandbox: ...

Dispatch, a cluster's API replicas, OpenAPI, the request log and the migration report all read it.

A handler's parameters say what it needs. These are filled in by name: each part of the path, `body`
(a Struct, from JSON), `content` (the body's bytes as they arrive) and, in the native API, `query`
(a Struct, from the query string). The others are filled in by type: `TeamId`, `Caller`, `Request`,
`QueryParams`, a subclass of `Injected`, or any service in the table that the wiring provides.

A handler returns a value to send as JSON, None for status 204, a `Response`, or a `Streamed`.
"""

import dataclasses
import enum
import functools
import re
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple, NewType, TypeVar

import msgspec
from starlette.datastructures import QueryParams
from starlette.routing import compile_path

from core.web.http import MAX_JSON_BODY

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)

TeamId = NewType("TeamId", str)  # The team that the caller acts for.
Domain = NewType("Domain", str)  # The domain under which sandboxes' ports are served.

ANY_METHOD = "*"


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    """What a client sends. A misspelt option is refused, never dropped."""


class Injected(msgspec.Struct):
    """Code that several handlers share. Its fields are filled in like a handler's parameters."""


class Who(enum.Enum):
    ANYONE = enum.auto()
    TEAM = enum.auto()
    OPERATOR = enum.auto()
    VOLUME = enum.auto()  # Whoever has the token of the volume `{volume}`.
    SCRAPER = enum.auto()  # The key for metrics, or the operator's.


class To(enum.Enum):
    """Where a cluster's API replica sends a request. A single server takes no notice of it."""

    ANY_NODE = enum.auto()  # The handler needs only the shared records.
    OWNER = enum.auto()  # The node that has the sandbox `{id}`, or any node if none has it.
    OWNER_OR_PLACEMENT = enum.auto()  # The same, but if none has it, a node with room to start it.
    BUILDER = enum.auto()  # The node that last built the template `{name}`, and has its cache.
    VOLUME = enum.auto()  # The node that holds the volume `{volume}`, or that held it last.
    REPLICA = enum.auto()  # The replica sends the handler's `Response`, if a node is ready.


class Placement(NamedTuple):
    """Sends a request to the best node for a new sandbox."""

    template_key: str  # The key in the JSON body that names the template.
    volumes_key: str  # The key of its list of mounts, each of which has a volume's `name`.


class EachOwner(NamedTuple):
    """Sends a request to the node of each sandbox that it names, and merges their answers."""

    sandbox_ids: Callable[[QueryParams], list[str]]
    key: str  # Each answer is a JSON object that has another object under this key.


@dataclasses.dataclass(frozen=True)
class Route:
    method: str
    path: str  # `{name}` matches one segment, and `{name:path}` matches the rest of the path.
    handler: Handler
    to: To | Placement | EachOwner
    status: int
    who: Who
    shows_content: bool  # If so, a read-only key is refused although the method is GET.
    body_limit: int | None  # In bytes. None is for a handler that takes `content`.
    headers: Mapping[str, str]  # For OpenAPI: the headers that it reads, and what each is for.
    subject: str  # Its tag in OpenAPI, or its feature in the migration report.

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        return compile_path(self.path)[0]

    @property
    def types(self) -> dict[str, Any]:
        return annotations_of(self.handler)


class Match(NamedTuple):
    route: Route
    parts: dict[str, str]  # The variable parts of the path, still percent-encoded.


class Routes(list[Route]):
    """The routes of one file. Calling this gives a decorator that declares one more."""

    def __init__(self, subject: str = "") -> None:
        self._subject = subject

    def __call__(
        self,
        line: str,
        to: To | Placement | EachOwner,
        status: int = 200,
        *,
        who: Who = Who.TEAM,
        shows_content: bool = False,
        body_limit: int | None = MAX_JSON_BODY,
        headers: Mapping[str, str] | None = None,
        subject: str | None = None,
    ) -> Callable[[H], H]:
        """`line` is a method and a path, such as "GET /v1/me"."""
        method, path = line.split()

        def declare(handler: H) -> H:
            options = shows_content, body_limit, headers or {}, subject or self._subject
            self.append(Route(method, path, handler, to, status, who, *options))
            return handler

        return declare


def find(routes: Iterable[Route], method: str, path: str) -> Match | None:
    """Where two routes fit, the earlier one wins."""
    for route in routes:
        if route.method in (method, ANY_METHOD) and (match := route.pattern.match(path)):
            return Match(route, match.groupdict())
    return None


@functools.cache
def annotations_of(target: Callable[..., Any]) -> dict[str, Any]:
    return typing.get_type_hints(target, include_extras=True)
