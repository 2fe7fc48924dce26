"""Sends the deliveries that are due, until each is accepted or is too old.

To claim a delivery is to put off the time at which it is next due. It is removed only once its
receiver has accepted it. So if a server dies while it sends, the next one, or another node, sends
it again.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from core.host import scheduler
from core.host.periodic import Job, in_bulk
from core.model.clock import Clock
from core.model.errors import KeyWithdrawn, NotFound, Unavailable
from core.network.streams import cancel_all
from core.sandboxes.history import Event, as_event
from core.storage.database import Database
from core.storage.schema import lifecycle_events, webhook_attempts, webhook_deliveries, webhooks
from core.teams import budget
from core.webhooks import sender
from core.webhooks.attempts import Attempt, Attempts
from core.webhooks.sender import Sender
from core.webhooks.store import Webhook, Webhooks

log = logging.getLogger(__name__)

AT_ONCE = 16  # Requests to one webhook, from one server.
GIVE_UP_AFTER_MS = 3 * 86400 * 1000

_INTERVAL = 0.5
_CLAIM_MS = 2 * sender.TIMEOUT * 1000
_column, _event = webhook_deliveries.c, lifecycle_events.c

# Takes an attempt's id too, and returns the request's headers and body. The API in front has it.
Compose = Callable[[Webhook, Event, str], tuple[dict[str, str], bytes]]


class _Owed(NamedTuple):
    event_id: int
    failures: int
    event: Event


def wait_after(failures: int) -> int:
    """In seconds: 10 after each of the first three failures, and then doubling up to an hour."""
    return min(10 << max(0, failures - 3), 3600)


class Dispatcher:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        store: Webhooks,
        attempts: Attempts,
        sender: Sender,
        compose: Compose,
    ) -> None:
        self._database, self._clock, self._compose = database, clock, compose
        self._store, self._attempts, self._sender = store, attempts, sender
        self._workers: dict[str, asyncio.Task[None]] = {}  # By webhook.

    def jobs(self) -> list[Job]:
        return [(self.start_workers, _INTERVAL), (in_bulk(self._attempts.prune), 60)]

    async def aclose(self) -> None:
        await cancel_all(list(self._workers.values()))

    async def start_workers(self) -> None:
        is_due = (_column.webhook_id == webhooks.c.id) & (_column.due_at <= self._clock.now())
        query = select(webhooks.c.team_id, webhooks.c.id).where(webhooks.c.enabled)
        query = query.where(select(_column.event_id).where(is_due).exists())
        for team_id, webhook_id in await self._database.read(lambda db: db.execute(query).all()):
            if webhook_id not in self._workers:
                self._workers[webhook_id] = asyncio.create_task(self._work(team_id, webhook_id))

    async def _work(self, team_id: str, webhook_id: str) -> None:
        """Carries on while the receiver accepts something, so one that is down costs little."""
        scheduler.act_for(team_id)
        try:
            with contextlib.suppress(NotFound, KeyWithdrawn, Unavailable):
                while await self._send_some(team_id, webhook_id):
                    pass
        except Exception:
            log.exception("Deliveries to a webhook failed, and will be tried again.")
            await asyncio.sleep(5)
        finally:
            del self._workers[webhook_id]

    async def _send_some(self, team_id: str, webhook_id: str) -> bool:
        with await budget.webhook_rounds.wait():
            if not (webhook := await self._store.get(team_id, webhook_id)).enabled:
                return False
            claimed = await self._database.run(lambda db: self._claim(db, webhook), durably=False)
            attempts = await asyncio.gather(*(self._attempt(webhook, owed) for owed in claimed))
        # Its team may have been deleted meanwhile, and encrypting would give that a new data key.
        await self._store.get(team_id, webhook_id)
        rows = [
            await self._attempts.row_for(webhook, owed.event_id, attempt)
            for owed, attempt in zip(claimed, attempts, strict=True)
        ]

        def settle(db: Connection) -> None:
            for owed, row in zip(claimed, rows, strict=True):
                self._settle(db, owed, row)

        await self._database.run(settle, durably=False)  # At worst it is sent again.
        return not all(row["failed"] for row in rows)

    def _claim(self, db: Connection, webhook: Webhook) -> list[_Owed]:
        """Takes one event of a sandbox at a time, so that they usually arrive in their order."""
        now, own = self._clock.now(), _column.webhook_id == webhook.id
        due = select(_event.sandbox_id, _column.event_id, _column.failures, _event.content)
        due = due.join(lifecycle_events).where(own, _column.due_at <= now)
        due = due.order_by(_column.due_at, _column.event_id).limit(4 * AT_ONCE)
        firsts: dict[str, _Owed] = {}
        for sandbox_id, event_id, failures, content in db.execute(due).all():
            if sandbox_id not in firsts and len(firsts) < AT_ONCE:
                firsts[sandbox_id] = _Owed(event_id, failures, as_event(content))
        claimed = own & _column.event_id.in_([owed.event_id for owed in firsts.values()])
        db.execute(webhook_deliveries.update().where(claimed).values(due_at=now + _CLAIM_MS))
        return list(firsts.values())

    async def _attempt(self, webhook: Webhook, owed: _Owed) -> Attempt:
        attempt_id, sent_at, began = str(uuid.uuid4()), self._clock.now(), time.monotonic()
        headers, body = self._compose(webhook, owed.event, attempt_id)
        outcome = await self._sender.post(url := webhook.target.url, headers, body)
        duration = round(1000 * (time.monotonic() - began))
        return Attempt(attempt_id, sent_at, duration, url, headers, outcome)

    def _settle(self, db: Connection, owed: _Owed, row: dict[str, Any]) -> None:
        this = (_column.webhook_id == row["webhook_id"]) & (_column.event_id == owed.event_id)
        due_at = self._clock.now() + 1000 * wait_after(failures := owed.failures + 1)
        if row["failed"] and due_at < owed.event.time + GIVE_UP_AFTER_MS:
            again = webhook_deliveries.update().where(this).values(failures=failures, due_at=due_at)
            found = db.execute(again)
        else:
            found = db.execute(webhook_deliveries.delete().where(this))
        if found.rowcount:  # Otherwise its webhook or its event may have gone meanwhile.
            db.execute(webhook_attempts.insert(), row)
