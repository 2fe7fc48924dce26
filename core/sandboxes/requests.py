"""What a caller can ask for, whichever API the request came through."""

import dataclasses
import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from core.guest.agent import wire
from core.guest.model import check_environment
from core.model.errors import InvalidRequest, TooLarge
from core.model.sandbox import Ingress, Lifecycle
from core.model.states import RUNNING_TO_CLIENTS, State
from core.storage.database import spread_attachments

MAX_METADATA_PAIRS = 1000
MAX_METADATA_KEY = 512


@dataclasses.dataclass(frozen=True)
class NewSandbox:
    template: str  # Or a snapshot.
    lifecycle: Lifecycle
    cpus: int | None = None
    memory_mb: int | None = None
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Where an attachment's value or the ingress is None, a snapshot passes on its source's.
    attachments: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    ingress: Ingress | None = None
    opened_by: str | None = None  # The caller's API key, if the sandbox is to need no token.

    def __post_init__(self) -> None:
        check_environment(self.env)
        ports = self.ingress.https_ports if self.ingress else ()
        if wire.PORT in ports or len(ports) > 1000:
            raise InvalidRequest(f"there may be 1000 HTTPS ports, and {wire.PORT} cannot be one")
        if len(self.metadata) > MAX_METADATA_PAIRS:
            raise TooLarge(f"metadata may have {MAX_METADATA_PAIRS} pairs at most")
        for key, value in self.metadata.items():
            if len(key) > MAX_METADATA_KEY:
                raise TooLarge(f"a metadata key may have {MAX_METADATA_KEY} characters at most")
            if "\0" in key + value:
                raise InvalidRequest(f"metadata {key!r} contains a NUL character")

    def digest(self) -> str:
        """Recorded with an idempotency key, so it must be the same in every release."""
        fields = spread_attachments(vars(self))
        if fields.pop("opened_by"):  # A retry may come with another of the team's keys.
            fields["open"] = True
        return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()


@dataclasses.dataclass(frozen=True)
class Resume:
    timeout: int
    memory: bool = True  # Otherwise it boots from its disk, and may have a new size.
    cpus: int | None = None
    memory_mb: int | None = None
    auto_pause: bool | None = None
    only_if_paused: bool = False


@dataclasses.dataclass(frozen=True)
class Query:
    """Sandboxes sort by (started_at, id). `after` is that pair for the previous page's last."""

    states: frozenset[State] = RUNNING_TO_CLIENTS
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    ids: Collection[str] | None = None
    template: str | None = None  # An id or an alias.
    words: Collection[str] = ()  # Each is in the id, the state, the alias or a pair's key=value.
    started_since: int | None = None
    oldest_first: bool = False
    after: tuple[int, str] | None = None
    limit: int | None = None
