"""The states of a sandbox, and the table of the moves between them.

A record's state changes only in `Sandbox.after`, which looks the move up in this table.
"""

import enum

from core.model.errors import Conflict


class State(enum.StrEnum):
    STARTING = "starting"  # Recorded, but not yet acknowledged: no client knows of it.
    RUNNING = "running"
    PAUSED = "paused"  # Frozen in memory.
    SUSPENDED = "suspended"  # A checkpoint on disk, and nothing else.
    MOVING = "moving"  # A checkpoint on its way to another node. To clients it is running.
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


class Trigger(enum.StrEnum):
    START = "start"
    FREEZE = "freeze"
    SUSPEND = "suspend"
    RESUME = "resume"
    MOVE = "move"
    ROLL_BACK = "roll back"
    LOSE_MACHINE = "lose its machine"  # The machine died, or the host restarted.
    LOSE_NODE = "lose its node"  # With a checkpoint in the bucket. Without one, it is deleted.
    DELETE = "delete"


_AT_REST = {State.SUSPENDED: State.SUSPENDED, State.MOVING: State.MOVING}
_TO_DISK = {State.RUNNING: State.SUSPENDED, State.PAUSED: State.SUSPENDED}

TRANSITIONS: dict[Trigger, dict[State, State]] = {
    Trigger.START: {State.STARTING: State.RUNNING},
    Trigger.FREEZE: {State.RUNNING: State.PAUSED},
    Trigger.SUSPEND: {**_TO_DISK, State.MOVING: State.SUSPENDED},
    Trigger.RESUME: dict.fromkeys((State.PAUSED, *_AT_REST), State.RUNNING),
    Trigger.MOVE: {State.RUNNING: State.MOVING},
    Trigger.ROLL_BACK: {**_TO_DISK, State.SUSPENDED: State.SUSPENDED},
    Trigger.LOSE_MACHINE: _TO_DISK,
    Trigger.LOSE_NODE: _TO_DISK | _AT_REST,
    Trigger.DELETE: {state: State.DELETED for state in State if state is not State.DELETED},
}


def next_state(state: State, trigger: Trigger) -> State:
    if state not in TRANSITIONS[trigger]:
        raise Conflict(f"a sandbox that is {state} cannot {trigger}")
    return TRANSITIONS[trigger][state]
