"""Reading the egress audit log across teams."""

import asyncio
from collections.abc import AsyncIterator

from core.attachments.egress.audit import AuditLog, Line
from core.storage.database import Database
from core.teams.store import Teams


async def read(
    database: Database, team: str | None = None, sandbox: str | None = None, *, follow: bool = False
) -> AsyncIterator[Line]:
    """Yields the oldest line first. With `follow`, it waits for new lines and never ends."""
    team_id = await Teams(database).id_of(team) if team else None
    log, after = AuditLog(database), 0
    while (page := await log.read(team_id, sandbox, after)) or follow:
        for line in page:
            yield line
            after = line.id
        if not page:
            await asyncio.sleep(0.3)
