"""A secret, whom it is for, and where it may be sent."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.model.errors import InvalidRequest
from core.model.hostnames import name_pattern, patterns_for
from core.secrets import placeholders

MAX_VALUE = 32 * 1024
MAX_PER_REQUEST = 64 * 1024
MAX_PER_SCOPE = 10_000
_MAX_PINS = 100
_LONGEST_HEADER = 256
ID_PREFIX = "sec_"


@dataclasses.dataclass(frozen=True)
class Scope:
    """Whom a secret is for. An empty scope is the whole deployment, and each field narrows it."""

    team_id: str | None = None
    template_id: str | None = None
    sandbox_id: str | None = None

    @property
    def key(self) -> str:
        if self.sandbox_id:
            return f"sandbox:{self.sandbox_id}"
        parts = {"team": self.team_id, "template": self.template_id}
        return " ".join(f"{kind}:{name}" for kind, name in parts.items() if name) or "deployment"

    @property
    def spans_teams(self) -> bool:
        return not (self.team_id or self.sandbox_id)


@dataclasses.dataclass(frozen=True)
class Audience:
    """The sandbox that wants to use a secret."""

    sandbox_id: str
    team_id: str
    template_id: str

    @property
    def scopes(self) -> list[Scope]:
        """The scopes whose secrets it may use, with the narrowest first."""
        return [
            Scope(sandbox_id=self.sandbox_id),
            Scope(self.team_id, self.template_id),
            Scope(template_id=self.template_id),
            Scope(self.team_id),
            Scope(),
        ]


@dataclasses.dataclass(frozen=True)
class Pins:
    """The hosts and headers that a secret may be sent in. An empty list allows any."""

    hosts: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()

    @classmethod
    def of(cls, hosts: Sequence[str], headers: Sequence[str]) -> "Pins":
        if max(len(hosts), len(headers)) > _MAX_PINS:
            raise InvalidRequest(f"a secret may be pinned to {_MAX_PINS} hosts and headers at most")
        if any(len(name) > _LONGEST_HEADER for name in headers):
            raise InvalidRequest(f"a header's name may have {_LONGEST_HEADER} characters")
        try:
            return cls(tuple(map(name_pattern, hosts)), tuple(name.lower() for name in headers))
        except ValueError as error:
            raise InvalidRequest(str(error)) from None

    def allow(self, host: str, header: str) -> bool:
        host_fits = not self.hosts or not set(self.hosts).isdisjoint(patterns_for(host))
        return host_fits and (not self.headers or header.lower() in self.headers)


@dataclasses.dataclass(frozen=True)
class Content:
    """What a caller sets in a secret. In an update, whatever is None stays as it was."""

    source: str | Path = dataclasses.field(repr=False)  # The value, or a file to read at each use.
    metadata: Mapping[str, str] | None = None
    hosts: Sequence[str] | None = None
    headers: Sequence[str] | None = None
    randomised: bool = False


@dataclasses.dataclass(frozen=True)
class Secret:
    """Everything about a secret except its value."""

    id: str
    scope: str
    name: str
    version: int
    metadata: Mapping[str, str]
    pins: Pins
    file: str | None  # The file that holds the value, if the database does not.
    random_reference: str | None = dataclasses.field(repr=False)
    created_at: int
    updated_at: int

    @property
    def placeholder(self) -> str:
        return placeholders.placeholder(self.random_reference or self.name)

    def shown_placeholder(self, *, read_only: bool) -> str:
        """A randomised one is itself a credential."""
        return "" if read_only and self.random_reference else self.placeholder


@dataclasses.dataclass(frozen=True)
class Filled:
    """Headers whose placeholders have been replaced with the values of secrets."""

    headers: dict[str, str] = dataclasses.field(repr=False)
    secrets: dict[str, str] = dataclasses.field(repr=False)  # The values that were used, by name.
    lease: float  # How many seconds the gateway may reuse this for, counted from its request.


def checked_name(name: str) -> str:
    name = name.lower()
    if not re.fullmatch(r"[^{}\x00-\x1f\x7f-\x9f]{1,256}", name):
        raise InvalidRequest("a secret's name is 1 to 256 characters, with no braces or controls")
    if name.startswith((ID_PREFIX, placeholders.RANDOMISED)):
        raise InvalidRequest(f"a secret's name cannot start with {ID_PREFIX} or v2.")
    return name


def check_value(value: str) -> None:
    if not 0 < len(value.encode()) <= MAX_VALUE:
        raise InvalidRequest(f"a secret's value must have 1 to {MAX_VALUE} bytes")


def check_metadata(metadata: Mapping[str, str]) -> None:
    sizes = [(len(key.encode()), len(value.encode())) for key, value in metadata.items()]
    too_long = any(key > 128 or value > 1024 for key, value in sizes)
    if too_long or len(sizes) > 32 or sum(map(sum, sizes)) > 8192:
        raise InvalidRequest(
            "a secret's metadata may have 32 pairs and 8192 bytes: 128 in a key, 1024 in a value"
        )
