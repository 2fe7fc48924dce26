"""Pages of a team's templates and snapshots, newest first."""

from collections.abc import AsyncGenerator, Collection
from typing import NamedTuple

from sqlalchemy import func, select, tuple_

from core.storage.database import Database
from core.storage.schema import builds, tags, teams, templates
from core.templates.model import SHARED_TEAM, Overview
from core.templates.names import Name
from core.templates.registry import ENTRIES, as_entry, overview

_AT_ONCE = 10
Position = tuple[int, str]  # The time and id of the last item on the previous page.


class Snapshot(NamedTuple):
    team: str
    template_id: str
    name: str | None
    tag: str
    sandbox_id: str
    created_at: int
    has_memory: bool
    position: Position = (0, "")


class Listing:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def templates(
        self, team_id: str, after: Position | None, limit: int | None
    ) -> list[Overview]:
        built = select(builds).where(builds.c.template_id == templates.c.id)
        query = ENTRIES.where(
            templates.c.team_id == team_id, built.where(builds.c.sandbox_id.is_(None)).exists()
        )
        if after:
            query = query.where(tuple_(templates.c.created_at, templates.c.id) < after)
        query = query.order_by(templates.c.created_at.desc(), templates.c.id.desc()).limit(limit)
        return await self._database.read(
            lambda db: [overview(db, as_entry(row)) for row in db.execute(query).all()]
        )

    async def all_templates(self, team_id: str) -> AsyncGenerator[list[Overview], None]:
        after = None
        while batch := await self.templates(team_id, after, _AT_ONCE):
            yield batch
            after = batch[-1].entry.created_at, batch[-1].entry.id

    async def shared(self) -> list[Overview]:
        query = select(teams.c.id).where(teams.c.name == SHARED_TEAM)
        team_id = await self._database.read(lambda db: db.scalar(query))
        return await self.templates(team_id, None, None) if team_id else []

    async def names_of(self, build_ids: Collection[str]) -> dict[str, str]:
        """Maps each build's id to the `team/name` of its template."""
        query = select(builds.c.id, teams.c.name, func.coalesce(templates.c.name, templates.c.id))
        query = query.select_from(builds.join(templates).join(teams))
        query = query.where(builds.c.id.in_(build_ids))
        rows = await self._database.read(lambda db: db.execute(query).all())
        return {build_id: f"{team}/{name}" for build_id, team, name in rows}

    async def snapshots(
        self,
        team_id: str,
        name: Name | None,
        sandbox_id: str | None,
        after: Position | None,
        limit: int,
        containing: str = "",
    ) -> list[Snapshot]:
        """`containing` is looked for in each one's name and in the id of its sandbox."""
        query = select(
            *(teams.c.name, templates.c.id, templates.c.name, tags.c.tag),
            *(builds.c.sandbox_id, builds.c.created_at, builds.c.has_memory, tags.c.id),
        )
        query = query.select_from(tags.join(builds).join(templates).join(teams))
        source = builds.c.sandbox_id == sandbox_id if sandbox_id else builds.c.sandbox_id != ""
        conditions = [templates.c.team_id == team_id, source]
        if name:
            conditions.append((templates.c.name == name.name) | (templates.c.id == name.name))
            conditions += [teams.c.name == name.team] if name.team else []
            conditions += [tags.c.tag == name.tag] if name.tag else []
        if containing:
            label = func.coalesce(templates.c.name, templates.c.id).concat(":").concat(tags.c.tag)
            text = label.concat(" ").concat(builds.c.sandbox_id)
            conditions.append(text.icontains(containing, autoescape=True))
        if after:
            conditions.append(tags.c.id < after[0])
        query = query.where(*conditions).order_by(tags.c.id.desc()).limit(limit)
        rows = await self._database.read(lambda db: db.execute(query).all())
        return [Snapshot._make((*row[:-1], (row[-1], row[1]))) for row in rows]
