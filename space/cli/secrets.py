"""`space secrets`: every scope. A change applies to the next request."""

import dataclasses
import getpass
import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from core.admin.keys import Keys
from core.host.logs import printable
from core.model.errors import InvalidRequest, NotFound
from core.model.settings import Settings
from core.secrets.model import Pins, Scope, Secret
from core.secrets.store import Secrets
from core.storage.database import Database
from core.teams.store import Teams
from core.templates.base import BASE
from core.templates.names import ID, Name
from core.templates.registry import Registry
from space.cli.options import with_settings
from space.cli.printing import AsJson, print_table
from space.cli.records import RECORDS, with_database

app = typer.Typer(help="Set, list and delete secrets.", no_args_is_help=True)

_Team = Annotated[str | None, typer.Option(help="For this team's sandboxes only.")]
_Template = Annotated[str | None, typer.Option(help="For this template's sandboxes only.")]
_Sandbox = Annotated[str | None, typer.Option(help="For this one sandbox only.")]


@app.command("set")
@with_settings(*RECORDS)
def set_secret(
    settings: Settings,
    name: str,
    team: _Team = None,
    template: _Template = None,
    sandbox: _Sandbox = None,
    host: Annotated[list[str] | None, typer.Option(help="Send it to this host only.")] = None,
    header: Annotated[list[str] | None, typer.Option(help="Send it in this header only.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Read the value from here at each use."),
    ] = None,
) -> None:
    """Create or rotate a secret, from standard input. With no scope, it is the deployment's."""
    # Not resolved: Kubernetes rotates a mounted secret by moving a symlink.
    source = file.absolute() if file else _read_value()

    async def work(database: Database) -> Secret:
        store, scope = _store(settings, database), await _scope(database, team, template, sandbox)
        try:
            old = (await store.get(scope, name)).pins
        except NotFound:
            return await store.create(scope, name, source, pins=Pins.of(host or [], header or []))
        pins = Pins.of(host or list(old.hosts), header or list(old.headers))
        return await store.update(scope, name, source, pins=pins)

    secret = with_database(settings, work)
    print(
        printable(f"Version {secret.version} is set. In a header rule, write {secret.placeholder}")
    )


@app.command("list")
@with_settings(*RECORDS)
def list_secrets(settings: Settings, as_json: AsJson = False) -> None:
    """List the secrets of every scope. Values are never shown."""

    async def work(database: Database) -> list[Secret]:
        names = await Teams(database).names()

        def readable(scope: str) -> str:
            parts = (part.split(":", 1) for part in scope.split())
            return " ".join(":".join(names.get(word, word) for word in part) for part in parts)

        return [
            dataclasses.replace(each, scope=readable(each.scope), random_reference=None)
            for each in await _store(settings, database).page(None)
        ]

    found = with_database(settings, work)
    if as_json:
        print(json.dumps([dataclasses.asdict(each) for each in found], indent=2))
        return
    rows: list[list[object]] = [
        [s.name, s.scope, s.version, *map(",".join, (s.pins.hosts, s.pins.headers)), s.file or ""]
        for s in found
    ]
    print_table(["NAME", "SCOPE", "VERSION", "HOSTS", "HEADERS", "FILE"], rows)


@app.command()
@with_settings(*RECORDS)
def delete(
    settings: Settings,
    name: str,
    team: _Team = None,
    template: _Template = None,
    sandbox: _Sandbox = None,
) -> None:
    """Delete a secret from one scope."""

    async def work(database: Database) -> None:
        scope = await _scope(database, team, template, sandbox)
        await _store(settings, database).delete(scope, name)

    with_database(settings, work)
    print(printable(f"Deleted {name}."))


def _store(settings: Settings, database: Database) -> Secrets:
    return Secrets(database, Keys.of(settings).vault)


async def _scope(
    database: Database, team: str | None, template: str | None, sandbox: str | None
) -> Scope:
    if "" in (team, template, sandbox):  # An unset shell variable must not widen the scope.
        raise InvalidRequest("--team, --template and --sandbox cannot be empty.")
    if sandbox and (team or template):
        raise InvalidRequest("--sandbox is a scope by itself: leave out --team and --template.")
    team_id = await Teams(database).id_of(team) if team else None
    return Scope(
        team_id, await _template_id(database, team_id, template) if template else None, sandbox
    )


async def _template_id(database: Database, team_id: str | None, reference: str) -> str:
    """Never its name, which any team could give to a template of its own."""
    name = Name.require(reference)
    if name.name == BASE or re.fullmatch(ID, name.name):
        return name.name
    owner = await Teams(database).id_of(name.team) if name.team else team_id
    if found := await Registry(database).find(owner or "", name):
        return found.entry.id
    raise NotFound(f"There is no template {reference!r}. For a team's own, write TEAM/NAME.")


def _read_value() -> str:
    """Never from an argument, which other users could see."""
    if sys.stdin.isatty():
        return getpass.getpass("Value: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except ValueError:
        raise InvalidRequest("The value must be UTF-8 text.") from None
