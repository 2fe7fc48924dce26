"""A team's webhooks. Each one's URL and secret are encrypted, since a URL can be a secret too."""

import uuid
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

import msgspec
from sqlalchemy import Connection, Row, func, select

from core.model import clock
from core.model.errors import InvalidRequest, NotFound, OverQuota
from core.sandboxes.history import Kind
from core.storage.database import Database, delete_all
from core.storage.schema import webhook_attempts, webhook_deliveries, webhooks
from core.teams.credentials import Caller
from core.teams.keyring import Keyring
from core.webhooks.sender import Sender

MAX_WEBHOOKS = 20  # Of one team.
MAX_NAME, MAX_SECRET = 256, 1024

_column = webhooks.c


class Target(msgspec.Struct, frozen=True):
    url: str
    secret: str

    def __repr__(self) -> str:
        return "Target(...)"


class Webhook(msgspec.Struct, frozen=True):
    id: str
    team_id: str
    name: str
    kinds: Collection[Kind]
    enabled: bool
    created_at: int
    target: Target

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= MAX_NAME or "\0" in self.name:
            raise InvalidRequest(
                f"a webhook's name must have 1 to {MAX_NAME} characters, and no NUL"
            )
        if not 0 < len(self.target.secret) <= MAX_SECRET:
            raise InvalidRequest(f"a webhook's secret must have 1 to {MAX_SECRET} characters")
        if not self.kinds:
            raise InvalidRequest("a webhook must want at least one type of event")


def url_for(caller: Caller, url: str) -> str:
    """A URL's login, path or query may be a credential, which a read-only key must not learn."""
    if not caller.is_read_only:
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"


class Webhooks:
    def __init__(self, database: Database, keyring: Keyring, sender: Sender) -> None:
        self._database, self._keyring, self._sender = database, keyring, sender

    async def create(
        self, team_id: str, name: str, kinds: Collection[Kind], target: Target, *, enabled: bool
    ) -> Webhook:
        webhook = Webhook(str(uuid.uuid4()), team_id, name, kinds, enabled, clock.now(), target)
        await self._sender.check(target.url)
        row = msgspec.structs.asdict(webhook) | await self._sealed(webhook)
        del row["target"]

        def create(db: Connection) -> None:
            count = db.execute(select(func.count()).where(_column.team_id == team_id)).scalar_one()
            if count >= MAX_WEBHOOKS:
                raise OverQuota(f"a team may have {MAX_WEBHOOKS} webhooks")
            db.execute(webhooks.insert(), row)

        await self._database.run(create)
        return webhook

    async def get(self, team_id: str, webhook_id: str) -> Webhook:
        return await self._opened(await self._row(team_id, webhook_id))

    async def all(self, team_id: str) -> list[Webhook]:
        query = select(webhooks).where(_column.team_id == team_id)
        query = query.order_by(_column.created_at, _column.id)
        rows = await self._database.read(lambda db: db.execute(query).all())
        return [await self._opened(row) for row in rows]

    async def update(self, webhook: Webhook, **changes: Any) -> Webhook:
        """Deliveries that are still owed go to the new URL, signed with the new secret."""
        new = Webhook(**msgspec.structs.asdict(webhook) | changes)
        if new.target.url != webhook.target.url:
            await self._sender.check(new.target.url)
        if changes.pop("target", webhook.target) != webhook.target:
            changes |= await self._sealed(new)
        if changes:
            statement = webhooks.update().where(_column.id == webhook.id).values(changes)
            await self._database.run(lambda db: db.execute(statement).close())
        return new

    async def delete(self, team_id: str, webhook_id: str) -> None:
        await self._row(team_id, webhook_id)
        this = _column.id == webhook_id
        await self._database.run(
            lambda db: db.execute(webhooks.update().where(this).values(enabled=False)).close()
        )
        for column in (webhook_deliveries.c.event_id, webhook_attempts.c.id):
            await delete_all(self._database, column, column.table.c.webhook_id == webhook_id)
        await self._database.run(lambda db: db.execute(webhooks.delete().where(this)).close())

    async def _row(self, team_id: str, webhook_id: str) -> Row[Any]:
        query = select(webhooks).where(_column.team_id == team_id, _column.id == webhook_id)
        if row := await self._database.read(lambda db: db.execute(query).first()):
            return row
        raise NotFound(f"webhook {webhook_id[:100]!r} not found")

    async def _sealed(self, webhook: Webhook) -> dict[str, Any]:
        plain = msgspec.json.encode(webhook.target)
        return (await self._keyring.seal(webhook.team_id, plain))._asdict()

    async def _opened(self, row: Row[Any]) -> Webhook:
        target = msgspec.json.decode(await self._keyring.open(row.key_id, row.sealed), type=Target)
        kinds = list(map(Kind, row.kinds))
        return Webhook(row.id, row.team_id, row.name, kinds, row.enabled, row.created_at, target)
