"""What is kept in memory of each record, so that traffic and deadlines skip the database."""

import hashlib
from typing import NamedTuple

from core.model.clock import Clock
from core.model.sandbox import Ingress, Sandbox
from core.model.states import RUNNING_TO_CLIENTS, State
from core.model.tokens import TokenKeys, Tokens

RETRY_MS = 30_000


class Reachable(NamedTuple):
    """What a request for a sandbox's agent or ports is checked against."""

    id: str
    tokens: Tokens
    ingress: Ingress
    is_running: bool


class Index:
    def __init__(self, clock: Clock, token_keys: TokenKeys, grace: int | None) -> None:
        """`grace` is the seconds that a sandbox stays frozen, or None if it cannot be suspended."""
        self.noted: set[str] = set()
        self.reachable: dict[str, Reachable] = {}  # Running, or woken by traffic.
        self.due: dict[str, int] = {}  # When each next needs the reconciler.
        self.suspendable: dict[str, int] = {}  # When each was frozen.
        self._by_token: dict[bytes, str] = {}  # Hashed, so that a lookup's time tells nothing.
        self._clock, self._token_keys, self._grace = clock, token_keys, grace

    def __contains__(self, sandbox_id: str) -> bool:
        return sandbox_id in self.noted or sandbox_id in self.due

    def note(self, sandbox: Sandbox) -> None:
        self.forget(sandbox.id)
        self.noted.add(sandbox.id)
        if (is_running := sandbox.state in RUNNING_TO_CLIENTS) or sandbox.wakes_on_traffic:
            tokens = self._token_keys.tokens(sandbox.token_key, sandbox.id)
            self.reachable[sandbox.id] = Reachable(sandbox.id, tokens, sandbox.ingress, is_running)
            self._by_token[_hash(tokens.access)] = sandbox.id
        if (suspend_at := self.suspend_at(sandbox)) is not None:
            self.suspendable[sandbox.id] = sandbox.ends_at
        ends_at = sandbox.ends_at if is_running else sandbox.expires_at
        if sandbox.state is State.DELETED:  # In case clearing it away fails.
            ends_at = self._clock.now() + RETRY_MS
        if times := [time for time in (suspend_at, ends_at) if time is not None]:
            self.due[sandbox.id] = min(times)

    def holder_of(self, access_token: str) -> str | None:
        return self._by_token.get(_hash(access_token))

    def revisit(self, sandbox_id: str, within_ms: int = RETRY_MS) -> None:
        soon = self._clock.now() + within_ms
        self.due[sandbox_id] = min(self.due.get(sandbox_id, soon), soon)

    def forget(self, sandbox_id: str) -> None:
        self.noted.discard(sandbox_id)
        if known := self.reachable.get(sandbox_id):
            del self._by_token[_hash(known.tokens.access)]
        for view in (self.reachable, self.due, self.suspendable):
            view.pop(sandbox_id, None)

    def suspend_at(self, sandbox: Sandbox) -> int | None:
        if sandbox.state is not State.PAUSED or self._grace is None:
            return None
        return sandbox.ends_at + self._grace * 1000


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
