"""The log of what operators have changed, and who they were. Nothing in it is ever deleted."""

from typing import NamedTuple

from sqlalchemy import select

from core.host.logs import printable
from core.model import clock
from core.storage.database import Database
from core.storage.schema import admin_log

_LONGEST_ACTOR = 200


class Change(NamedTuple):
    id: int
    time: int
    actor: str
    message: str


class Changes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def note(self, actor: str, message: str) -> None:
        texts = {"actor": printable(actor[:_LONGEST_ACTOR]), "message": printable(message)}
        await self._database.run(
            lambda db: db.execute(admin_log.insert(), {"time": clock.now(), **texts}).close()
        )

    async def read(self, after: int | None, limit: int, *, newest_first: bool) -> list[Change]:
        number = admin_log.c.id
        query = select(admin_log).order_by(number.desc() if newest_first else number).limit(limit)
        if after is not None:
            query = query.where(number < after if newest_first else number > after)
        return await self._database.read(lambda db: [Change(*row) for row in db.execute(query)])
