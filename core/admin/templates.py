"""Building a template that SPACE has a recipe for. Every team can then start from it."""

import asyncio
from collections.abc import AsyncIterator

from core.builds.public.interpreter import template as interpreter
from core.builds.service import Builds
from core.model.errors import NotFound
from core.teams.store import Teams
from core.templates.model import SHARED_TEAM, Build


async def start_public_build(builds: Builds, teams: Teams, name: str, *, force: bool) -> Build:
    if name.lower() != interpreter.NAME:
        raise NotFound(f"SPACE has a recipe for {interpreter.NAME} alone.")
    team_id = await teams.ensure(SHARED_TEAM)
    digest, archive = await asyncio.to_thread(interpreter.archive)

    async def upload() -> AsyncIterator[bytes]:
        yield archive

    await builds.uploads.write(team_id, digest, upload())
    entry, build = await builds.register(
        team_id, interpreter.NAME, (), None, interpreter.MEMORY_MB, None
    )
    await builds.start(entry, build, interpreter.recipe(digest, force=force))
    return build
