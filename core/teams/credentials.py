"""Whose an API key or a token is, and whether it still works.

Every process keeps the teams and their keys in memory, and asks the database each second whether
they have changed. A request with an API key asks too, so a revocation holds for it at once. A token
is checked against memory alone, so commands keep working while the database is down.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from core.host import scheduler
from core.host.periodic import Coalesced, Job
from core.host.shares import TokenBucket
from core.model import tokens
from core.model.clock import Clock
from core.model.errors import RateLimited, SpaceError, Unauthorized, Unavailable
from core.model.tokens import SHARED, Grant, TokenKeys, Tokens, Use
from core.storage import facts
from core.storage.database import Database
from core.teams import store
from core.teams.keyring import OLD_NODE, Keyring, Purpose
from core.teams.store import KeyInfo, Team

INTERVAL = 1
_RELOAD_SECONDS = 60  # Even with no sign of a change, since the first release leaves none.
_CATCH_UP_SECONDS = 0.05
_LAST_USE_MS = 60_000  # How exact the record of a key's last use is.
_REVOKED = "the API key was revoked, and with it the tokens that it was given. Use another key"


class Caller(NamedTuple):
    team_id: str  # Empty on a route that is about no one team.
    key_id: str = ""  # Empty for a visitor to a public port.
    is_operator: bool = False
    is_read_only: bool = False
    token_key: int | None = None  # If the caller showed a token, the number of its token key.


class Credentials:
    token_keys: TokenKeys
    operator_key: str
    metrics_key: str
    operator_id: str  # Stands for the operator's key wherever an API key has an id.

    def __init__(
        self, database: Database, keyring: Keyring, clock: Clock, own_operator_key: str | None
    ) -> None:
        """Call `refresh` next."""
        self._database, self.keyring, self._clock = database, keyring, clock
        self._own_operator_key = own_operator_key
        self.refresh = Coalesced(self._refresh)
        # For a credential that may be junk, since anyone can send that as often as they like.
        self.catch_up = Coalesced(self.refresh, _CATCH_UP_SECONDS)
        self.teams: dict[str, Team] = {}
        self._keys: dict[str, KeyInfo] = {}
        self._by_hash: dict[str, KeyInfo] = {}
        self._writers: dict[str, list[str]] = {}  # Each team's keys that can be given tokens.
        self._revision: object = None
        self._watchers: dict[asyncio.Future[SpaceError], Caller] = {}
        self._rates: dict[str, TokenBucket] = {}
        self._last_used: dict[str, int] = {}
        self._unrecorded: dict[str, int] = {}

    def jobs(self) -> list[Job]:
        return [(each, INTERVAL) for each in (self.refresh, self._end_revoked, self._record_uses)]

    async def of_key(self, key: str) -> Caller:
        hashed = store.hash_of(key)
        if known := self._by_hash.get(hashed):
            scheduler.act_for(known.team_id)
        is_known = known or tokens.matches(key, self.operator_key)
        await (self.refresh if is_known else self.catch_up)()
        if tokens.matches(key, self.operator_key):
            scheduler.act_for(self.operator_id)
            return Caller("", self.operator_id, is_operator=True)
        if key.startswith("space_"):
            raise Unauthorized("Invalid API key. For the operator's own, run: space keys operator")
        if (info := self._by_hash.get(hashed)) is None:
            raise Unauthorized("Invalid API key. The operator can make one: space keys create")
        return self._admit(Caller(info.team_id, info.id, is_read_only=info.read_only))

    async def of_token(self, use: Use, subject: str, team_id: str, token: str) -> Caller | None:
        """Returns None if this server never gave that token out, and raises if it is revoked."""
        grant = tokens.grant_in(token)
        if grant.number > self.token_keys.current:
            await self.catch_up()
        if not self.token_keys.is_signed(use, subject, token):
            return None
        caller = Caller(team_id, grant.key_id, token_key=grant.number)
        await self._catch_up_for(caller)
        return self._admit(caller)

    async def of_bearer(self, use: Use, token: str) -> tuple[str, Caller] | None:
        """Returns what a token is for, and whose it is, from the token alone."""
        subject = token.rsplit("-", 3)[0]
        caller = await self.of_token(use, subject, "", token)
        if caller and (key := self._keys.get(caller.key_id)):
            return subject, caller._replace(team_id=key.team_id)
        return None

    async def of_opener(self, team_id: str, key_id: str | None) -> Caller | None:
        """A call with no token acts for the key that opened its sandbox, while that key works."""
        if key_id is None:
            return None
        await self._catch_up_for(caller := Caller(team_id, key_id))
        return None if self._objection(caller) else self._admit(caller)

    async def is_api_key(self, text: str) -> bool:
        if store.hash_of(text) not in self._by_hash:
            await self.catch_up()
        return store.hash_of(text) in self._by_hash

    def sign(self, use: Use, subject: str, caller: Caller) -> str:
        if self.keyring.has_old_node and self._shares_tokens(caller.team_id):
            return self.token_keys.sign(use, subject, Grant(SHARED, 1))
        return self.token_keys.sign(use, subject, Grant(caller.key_id, self.token_keys.current))

    def tokens_for(self, sandbox_id: str, caller: Caller) -> Tokens | None:
        if caller.is_read_only:
            return None
        return Tokens(
            self.sign("access", sandbox_id, caller), self.sign("traffic", sandbox_id, caller)
        )

    def access_tokens(self, sandboxes: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yields each token that works for each sandbox. It takes their ids and their teams'."""
        keys = self.token_keys
        for sandbox_id, team_id in sandboxes:
            grants = [Grant(k, n) for k in self._writers.get(team_id, ()) for n in keys.keys]
            for grant in grants + [Grant(SHARED, 1)] * self._shares_tokens(team_id):
                yield sandbox_id, keys.sign("access", sandbox_id, grant)

    def may_be_shared(self, token: str) -> bool:
        """Whether this could be a token of the first release, which only a search can place."""
        has_the_form = tokens.SHARED_PATTERN.fullmatch(token)
        return bool(has_the_form) and any(map(self._shares_tokens, self.teams))

    def count_request(self, caller: Caller) -> None:
        team = self.teams.get(caller.team_id)
        if team is None or caller.is_operator or (most := team.quota.requests) is None:
            return
        if team.id not in self._rates or self._rates[team.id].per_second != most:
            self._rates[team.id] = TokenBucket(most, most)
        if not self._rates[team.id].take():
            raise RateLimited(f"Rate limit exceeded: your team may send {most} requests a second")

    @contextlib.contextmanager
    def watching(self, caller: Caller) -> Iterator[asyncio.Future[SpaceError]]:
        """Yields a future that gets the reason, should the caller lose the right to go on."""
        if withdrawal := self.keyring.withdrawal(caller.team_id):
            raise withdrawal
        self._watchers[revoked := asyncio.get_running_loop().create_future()] = caller
        try:
            yield revoked
        finally:
            self._watchers.pop(revoked, None)

    async def _catch_up_for(self, caller: Caller) -> None:
        if self._objection(caller):  # The key may be so new that this process has yet to hear.
            with contextlib.suppress(Unavailable):
                await self.catch_up()

    def _admit(self, caller: Caller) -> Caller:
        if objection := self._objection(caller):
            raise objection
        if (now := self._clock.now()) - self._last_used.get(caller.key_id, 0) >= _LAST_USE_MS:
            self._last_used[caller.key_id] = self._unrecorded[caller.key_id] = now
        return caller

    def _objection(self, caller: Caller) -> SpaceError | None:
        if caller.token_key is not None and caller.token_key not in self.token_keys.keys:
            return Unauthorized("the operator has retired this token. Connect to the sandbox again")
        if caller.key_id == SHARED:
            return None if self._shares_tokens(caller.team_id) else Unauthorized(_REVOKED)
        if caller.key_id in ("", self.operator_id):
            return None
        if (key := self._keys.get(caller.key_id)) is None:
            return Unauthorized(_REVOKED)
        if key.expires_at is not None and key.expires_at <= self._clock.now():
            return Unauthorized("the API key has expired. The operator can make another")
        return None

    def _shares_tokens(self, team_id: str) -> bool:
        team = self.teams.get(team_id)
        return team is not None and team.shared_tokens and 1 in self.token_keys.keys

    async def _refresh(self) -> None:
        def poll(db: Connection) -> object:
            return facts.get(db, facts.KEYS), db.scalar(OLD_NODE)

        revision = await self._database.read(poll), self._clock.monotonic() // _RELOAD_SECONDS
        if revision == self._revision:
            return
        await self.keyring.reload()
        self._load_server_keys()
        teams, keys = await self._database.read(store.everything)
        self.teams, self._by_hash = {team.id: team for team in teams}, keys
        self._keys, self._writers = {key.id: key for key in keys.values()}, {}
        for key in keys.values():
            if not (key.read_only or self._objection(Caller(key.team_id, key.id))):
                self._writers.setdefault(key.team_id, []).append(key.id)
        self._revision = revision

    def _load_server_keys(self) -> None:
        self.token_keys = TokenKeys(self.keyring.numbered(Purpose.TOKENS))
        self.metrics_key = f"space_metrics_{self.keyring.current(Purpose.METRICS).hex()[:40]}"
        generated = f"space_{self.keyring.current(Purpose.OPERATOR).hex()[:40]}"
        self.operator_key = self._own_operator_key or generated
        self.operator_id = f"operator_{hashlib.sha256(self.operator_key.encode()).hexdigest()[:12]}"

    async def _end_revoked(self) -> None:
        for revoked, caller in list(self._watchers.items()):
            if objection := self._objection(caller) or self.keyring.withdrawal(caller.team_id):
                del self._watchers[revoked]
                revoked.set_result(objection)

    async def _record_uses(self) -> None:
        if uses := dict(self._unrecorded):
            await self._database.run(lambda db: store.note_uses(db, uses), durably=False)
            self._unrecorded = {k: time for k, time in self._unrecorded.items() if k not in uses}
