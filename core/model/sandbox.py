"""What a sandbox is, and the states that it moves through."""

import dataclasses
import re
import secrets
import string
from collections.abc import Collection, Mapping
from typing import Literal

import msgspec

from core.attachments.egress import policy
from core.guest.agent import wire
from core.guest.model import check_environment
from core.model.errors import InvalidRequest, TooLarge
from core.model.states import RUNNING_TO_CLIENTS, State
from core.model.template import Defaults
from core.model.tokens import Tokens
from core.secrets.model import Audience

MAX_METADATA_PAIRS = 1000
MAX_METADATA_KEY = 512
MIN_RETENTION, MAX_RETENTION = 3600, 100 * 365 * 86400


@dataclasses.dataclass(frozen=True)
class Size:
    cpus: int
    memory_mb: int
    disk_mb: int  # Free in a new sandbox.


@dataclasses.dataclass(frozen=True)
class Lifecycle:
    """What happens to a sandbox while nobody asks for anything."""

    timeout: int  # Seconds from its create to its deadline.
    on_timeout: Literal["kill", "pause"] = "kill"
    keep_memory: bool = True  # In a pause on timeout.
    auto_resume: bool = False  # Whether traffic wakes it.
    retention: int | None = None  # Seconds that it may stay paused, if not for ever.

    def __post_init__(self) -> None:
        if not self.keep_memory and (self.on_timeout == "kill" or self.auto_resume):
            raise InvalidRequest(
                "a filesystem-only auto-pause needs pause on timeout, and excludes auto-resume"
            )
        if self.retention is not None:
            check_range("retention", self.retention, MIN_RETENTION, MAX_RETENTION, "s")

    def pausing(self, on_timeout: bool | None) -> "Lifecycle":
        """None changes nothing."""
        if on_timeout is False:
            return dataclasses.replace(self, on_timeout="kill", keep_memory=True)
        return dataclasses.replace(self, on_timeout="pause") if on_timeout else self


@dataclasses.dataclass(frozen=True)
class Pause:
    memory: bool  # Whether its processes are kept.
    unresponsive: bool = False  # Whether its agent had stopped answering.
    is_stored: bool = False  # Frozen in a cluster: whether the bucket has its files as they are.
    left_on: str | None = None  # The lost node whose disk has later files than the bucket.


class Ingress(msgspec.Struct, frozen=True):
    """How a sandbox's own ports are served."""

    public: bool = True  # Otherwise a request needs the traffic token.
    loopback: bool = True  # Whether services that listen only there can be reached.
    host_mask: str | None = None  # The Host that the service sees. ${PORT} is filled in.
    https_ports: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        mask = (self.host_mask or "host").replace("${PORT}", "1")
        if not re.fullmatch(r"[A-Za-z0-9._:\[\]-]{1,260}", mask):
            raise InvalidRequest("the mask for the request's host must be a host or host:port")
        if wire.PORT in self.https_ports or len(self.https_ports) > 1000:
            raise InvalidRequest(f"there may be 1000 HTTPS ports, and {wire.PORT} cannot be one")


@dataclasses.dataclass(frozen=True)
class NewSandbox:
    template: str  # Or a snapshot.
    lifecycle: Lifecycle
    cpus: int | None = None
    memory_mb: int | None = None
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Without these, a sandbox made from a snapshot has those of the snapshot's source.
    egress: policy.Policy | None = None
    ingress: Ingress | None = None

    def __post_init__(self) -> None:
        check_environment(self.env)
        if self.egress:
            policy.check(self.egress)
        if len(self.metadata) > MAX_METADATA_PAIRS:
            raise TooLarge(f"metadata may have {MAX_METADATA_PAIRS} pairs at most")
        for key, value in self.metadata.items():
            if len(key) > MAX_METADATA_KEY:
                raise TooLarge(f"a metadata key may have {MAX_METADATA_KEY} characters at most")
            if "\0" in key + value:
                raise InvalidRequest(f"metadata {key!r} contains a NUL character")


@dataclasses.dataclass(frozen=True)
class Sandbox:
    id: str
    team_id: str
    state: State
    template_id: str
    alias: str  # What people call its template or snapshot.
    size: Size
    defaults: Defaults
    env: Mapping[str, str] = dataclasses.field(repr=False)
    metadata: Mapping[str, str]
    egress: policy.Policy
    ingress: Ingress
    lifecycle: Lifecycle
    token_key: int
    started_at: int  # Or was last resumed.
    ends_at: int  # Its deadline; or when it was paused.
    pause: Pause | None = None
    expires_at: int | None = None  # When it is deleted, if it is still paused.
    request_key: str | None = None  # The idempotency key of its create,
    request_digest: str | None = None  # and a hash of that request.
    version: int = 0  # Counts its changes.
    generation: int = 0  # Names its checkpoint. A rollback makes the next one beside the last.
    # In a cluster:
    node_id: str | None = None  # Its owner. At rest it has none, but while a node starts it.
    stored: str | None = None  # The key in the bucket of the last checkpoint that was made of it.

    @property
    def wakes_on_traffic(self) -> bool:
        is_paused = self.state in (State.PAUSED, State.SUSPENDED)
        return is_paused and self.lifecycle.auto_resume and bool(self.pause and self.pause.memory)

    @property
    def audience(self) -> Audience:
        return Audience(self.id, self.team_id, self.template_id)


@dataclasses.dataclass(frozen=True)
class Resume:
    timeout: int
    memory: bool = True  # Otherwise it boots from its disk, and may have a new size.
    cpus: int | None = None
    memory_mb: int | None = None
    auto_pause: bool | None = None
    only_if_paused: bool = False


@dataclasses.dataclass(frozen=True)
class Reachable:
    """What a request for a sandbox's agent or ports is checked against."""

    id: str
    tokens: Tokens
    ingress: Ingress
    is_running: bool


@dataclasses.dataclass(frozen=True)
class Query:
    """Sandboxes sort by (started_at, id). `after` is that pair for the previous page's last."""

    states: frozenset[State] = RUNNING_TO_CLIENTS
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    ids: Collection[str] | None = None
    template: str | None = None  # An id or an alias.
    started_since: int | None = None
    oldest_first: bool = False
    after: tuple[int, str] | None = None
    limit: int | None = None


def new_id() -> str:
    """Unguessable, and fit to be part of a DNS label."""
    return "i" + "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(20))


def check_range(what: str, value: int, least: int, most: int, unit: str) -> None:
    if not least <= value <= most:
        raise InvalidRequest(f"{what} must be from {least} to {most} {unit}")
