"""The states of a sandbox, and the table of the moves between them."""

import enum


class State(enum.StrEnum):
    STARTING = "starting"  # Recorded, but not yet acknowledged: no client knows of it.
    RUNNING = "running"
    PAUSED = "paused"  # Frozen in memory.
    SUSPENDED = "suspended"  # A checkpoint on disk, and nothing else.
    MOVING = "moving"  # Likewise, on its way to another node. To clients it is running.
    DELETED = "deleted"  # Gone for clients. The record stays until the host is clean.

    @property
    def is_visible(self) -> bool:
        return self not in (State.STARTING, State.DELETED)

    @property
    def has_machine(self) -> bool:
        return self in (State.RUNNING, State.PAUSED)

    @property
    def is_at_rest(self) -> bool:
        return self in (State.SUSPENDED, State.MOVING)

    @property
    def as_seen(self) -> "State":
        return State.RUNNING if self is State.MOVING else self


RUNNING_TO_CLIENTS = frozenset({State.RUNNING, State.MOVING})


TRANSITIONS: dict[State, set[State]] = {
    State.STARTING: {State.RUNNING, State.DELETED},
    State.RUNNING: {State.PAUSED, State.SUSPENDED, State.MOVING, State.DELETED},
    State.PAUSED: {State.RUNNING, State.SUSPENDED, State.DELETED},
    State.SUSPENDED: {State.RUNNING, State.DELETED},
    State.MOVING: {State.RUNNING, State.SUSPENDED, State.DELETED},
    State.DELETED: set(),
}
