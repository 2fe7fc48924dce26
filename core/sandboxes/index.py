"""What is kept in memory of each record, so that traffic and deadlines skip the database."""

from typing import NamedTuple

from core.model.clock import Clock
from core.model.sandbox import Ingress, Sandbox
from core.model.states import RUNNING_TO_CLIENTS, State

RETRY_MS = 30_000


class Reachable(NamedTuple):
    """What a request for a sandbox's agent or ports is checked against."""

    id: str
    team_id: str
    ingress: Ingress
    is_running: bool
    opened_by: str | None  # Set only while it takes calls without a token.


class Index:
    def __init__(self, clock: Clock, grace: int | None, *, allows_open: bool = False) -> None:
        """`grace` is the seconds that a sandbox stays frozen, or None if it cannot be suspended."""
        self.noted: set[str] = set()
        self.reachable: dict[str, Reachable] = {}  # Running, or woken by traffic.
        self.due: dict[str, int] = {}  # When each next needs the reconciler.
        self.suspendable: dict[str, int] = {}  # When each was frozen.
        self._clock, self._grace, self._allows_open = clock, grace, allows_open

    def __contains__(self, sandbox_id: str) -> bool:
        return sandbox_id in self.noted or sandbox_id in self.due

    def note(self, sandbox: Sandbox) -> None:
        self.forget(sandbox.id)
        self.noted.add(sandbox.id)
        if (is_running := sandbox.state in RUNNING_TO_CLIENTS) or sandbox.wakes_on_traffic:
            opened_by = sandbox.opened_by if self._allows_open else None
            known = Reachable(sandbox.id, sandbox.team_id, sandbox.ingress, is_running, opened_by)
            self.reachable[sandbox.id] = known
        if (suspend_at := self.suspend_at(sandbox)) is not None:
            self.suspendable[sandbox.id] = sandbox.ends_at
        ends_at = sandbox.ends_at if is_running else sandbox.expires_at
        if sandbox.state is State.DELETED:  # In case clearing it away fails.
            ends_at = self._clock.now() + RETRY_MS
        if times := [time for time in (suspend_at, ends_at) if time is not None]:
            self.due[sandbox.id] = min(times)

    def revisit(self, sandbox_id: str, within_ms: int = RETRY_MS) -> None:
        soon = self._clock.now() + within_ms
        self.due[sandbox_id] = min(self.due.get(sandbox_id, soon), soon)

    def forget(self, sandbox_id: str) -> None:
        self.noted.discard(sandbox_id)
        for view in (self.reachable, self.due, self.suspendable):
            view.pop(sandbox_id, None)

    def suspend_at(self, sandbox: Sandbox) -> int | None:
        if sandbox.state is not State.PAUSED or self._grace is None:
            return None
        return sandbox.ends_at + self._grace * 1000
