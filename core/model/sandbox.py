"""The record of a sandbox, and its parts."""

import dataclasses
import re
import secrets
import string
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from core.model.checkpoint_id import CheckpointId
from core.model.errors import InvalidRequest, SpaceError
from core.model.states import State, Trigger, next_state
from core.model.template import Defaults

MIN_RETENTION, MAX_RETENTION = 3600, 100 * 365 * 86400
# For a sandbox that was to be killed at its deadline, and that a crash left paused instead.
SALVAGE_RETENTION = 7 * 86400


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
        """The same, but for whether it pauses at its deadline. None leaves that as it is."""
        if on_timeout is False:
            return dataclasses.replace(self, on_timeout="kill", keep_memory=True)
        return dataclasses.replace(self, on_timeout="pause") if on_timeout else self


@dataclasses.dataclass(frozen=True)
class Pause:
    memory: bool  # Whether its processes are kept.
    unresponsive: bool = False  # Whether its agent had stopped answering.
    is_stored: bool = False  # In a cluster: whether the bucket has its files as they were frozen.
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


class Withheld(Mapping[str, Any]):
    """Stands for values that are still encrypted. Using any but the `plain` raises the reason."""

    def __init__(self, reason: SpaceError, plain: Mapping[str, Any] = {}) -> None:
        self._reason, self._plain = reason, plain

    def __getitem__(self, name: str) -> Any:
        if name in self._plain:
            return self._plain[name]
        raise self._reason

    def __iter__(self) -> Iterator[str]:
        raise self._reason

    def __len__(self) -> int:
        raise self._reason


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
    attachments: Mapping[str, Any] = dataclasses.field(repr=False)  # As JSON, by their names.
    ingress: Ingress
    lifecycle: Lifecycle
    started_at: int  # When it was started, or last resumed.
    ends_at: int  # Its deadline while it runs. Otherwise, when it was paused.
    pause: Pause | None = None
    expires_at: int | None = None  # When it is deleted, if it is still paused.
    request_key: str | None = None  # The idempotency key of its create,
    request_digest: str | None = None  # and a hash of that request.
    version: int = 0  # Counts its changes.
    generation: int = 0  # Names its checkpoint. A rollback makes the next one beside the last.
    build_id: str = ""  # Of its template or snapshot. `base` has none.
    opened_by: str | None = None  # If it needs no token, the API key that such calls act for.
    # In a cluster:
    node_id: str | None = None  # Its owner. At rest it has one only while a node is starting it.
    stored: str | None = None  # The key in the bucket of the last checkpoint that was made of it.

    @property
    def wakes_on_traffic(self) -> bool:
        is_paused = self.state in (State.PAUSED, State.SUSPENDED)
        return is_paused and self.lifecycle.auto_resume and bool(self.pause and self.pause.memory)

    @property
    def checkpoint(self) -> CheckpointId:
        """Where it is saved while it is at rest."""
        return CheckpointId.of_suspended(self.id, self.generation)

    def after(self, trigger: Trigger | None, **changes: Any) -> "Sandbox":
        """The next version of this record. Only a trigger changes the state."""
        state = next_state(self.state, trigger) if trigger else self.state
        return dataclasses.replace(self, **changes, state=state, version=self.version + 1)

    def pause_times(self, now: int, *, unasked: bool = False) -> dict[str, int | None]:
        """The changes that start its retention as it is paused. Empty if it is paused already."""
        if self.state in (State.PAUSED, State.SUSPENDED):
            return {}
        was_to_be_killed = unasked and self.lifecycle.on_timeout == "kill"
        retention = self.lifecycle.retention or (SALVAGE_RETENTION if was_to_be_killed else None)
        return {"ends_at": now, "expires_at": now + retention * 1000 if retention else None}


def new_id() -> str:
    """Fit for a DNS label, and unguessable (103 bits), as nothing else guards an open sandbox."""
    return "i" + "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(20))


def check_range(what: str, value: int, least: int, most: int, unit: str) -> None:
    if not least <= value <= most:
        raise InvalidRequest(f"{what} must be from {least} to {most} {unit}")
