"""`space templates build`. The running server does the building; this command follows its log."""

import asyncio
import uuid
from typing import Annotated

import msgspec
import typer

from core.builds.logs import MAX_PAGE, BuildLog
from core.builds.public.interpreter import template as interpreter
from core.builds.service import Order
from core.host.logs import printable
from core.model.errors import BuildFailed, HostError, InvalidRequest
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.schema import build_orders
from core.teams.store import Teams
from core.templates.model import SHARED_TEAM, Build, Status
from core.templates.names import Name
from core.templates.registry import Registry
from space.cli.options import with_settings
from space.cli.records import RECORDS, with_database
from space.cli.remote import templates as remote

app = typer.Typer(help="List, build and delete templates.", no_args_is_help=True)
app.add_typer(remote.app)

_POLL, _TAKEN_UP_WITHIN = 0.25, 30


@app.command()
@with_settings(*RECORDS)
def build(
    settings: Settings,
    name: Annotated[str, typer.Argument(help=interpreter.NAME)],
    force: Annotated[bool, typer.Option("--force", help="Use no cached step.")] = False,
) -> None:
    """Build a template that SPACE provides. Teams build their own with the SDK."""
    if name.lower() != interpreter.NAME:
        raise InvalidRequest(f"SPACE has a recipe for {interpreter.NAME} alone.")
    build_interpreter(settings, force=force)


def build_interpreter(settings: Settings, *, force: bool) -> None:
    data = DataDir(settings.data_dir)
    if not settings.database_url and data.require_used() and not data.is_served():
        raise HostError(f"No server is running on {data.path}. Start `space serve` first.")
    with_database(settings, lambda database: _build(database, force))


async def _build(database: Database, force: bool) -> None:
    team_id, build_id = await Teams(database).ensure(SHARED_TEAM), str(uuid.uuid4())
    digest, archive = interpreter.archive()
    recipe = interpreter.recipe(digest, force=force)
    order = Order(team_id, interpreter.NAME, interpreter.MEMORY_MB, recipe, {digest: archive})
    row = {"build_id": build_id, "order": msgspec.to_builtins(order)}
    await database.run(lambda db: db.execute(build_orders.insert(), row))

    shown, unstarted = 0, 0.0
    while True:
        build = await _find(database, team_id, build_id)
        while lines := await BuildLog(database, build_id).read(shown, MAX_PAGE):
            shown += len(lines)
            print(*(printable(line.message) for line in lines), sep="\n", flush=True)
        if build and build.failure:
            raise BuildFailed(f"{interpreter.NAME} was not built.")
        if build and build.status is Status.READY:
            return
        unstarted += 0 if build and build.status is Status.BUILDING else _POLL
        if unstarted > _TAKEN_UP_WITHIN:
            raise HostError("The server did not start the build. Its log says why.")
        await asyncio.sleep(_POLL)


async def _find(database: Database, team_id: str, build_id: str) -> Build | None:
    found = await Registry(database).find(team_id, Name(None, interpreter.NAME, None))
    return next((build for build in found.builds if build.id == build_id), None) if found else None
