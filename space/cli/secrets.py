"""`space secrets`, which works in every scope. A change applies to the next request."""

import getpass
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from core.admin.changes import Changes
from core.admin.secrets import AllSecrets
from core.host.logs import printable
from core.model.errors import InvalidRequest
from core.model.settings import Settings
from core.secrets.model import Content
from core.storage.database import Database
from core.teams.credentials import Credentials
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing
from space.cli.remote.client import actor
from space.records import with_credentials

T = TypeVar("T")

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
    # Links are not resolved, because Kubernetes rotates a mounted secret by moving a symlink.
    content = Content(
        file.absolute() if file else _read_value(), None, host or None, header or None
    )
    change = f"Set {_describe(name, scope := (team, template, sandbox))}."
    secret = _with_secrets(settings, lambda secrets: secrets.put(scope, name, content), change)
    placeholder = printable(secret.placeholder)
    print(f"Version {secret.version} is set. In a header rule, write {placeholder}")


@app.command("list")
@with_settings(*RECORDS)
def list_secrets(settings: Settings, as_json: AsJson = False) -> None:
    """List the secrets of every scope. Values are never shown."""
    found = _with_secrets(settings, AllSecrets.describe)
    rows = (
        [s.name, s.scope, s.version, *map(",".join, (s.pins.hosts, s.pins.headers)), s.file or ""]
        for s in found
    )
    titles = ["NAME", "SCOPE", "VERSION", "HOSTS", "HEADERS", "FILE"]
    print_listing(found, titles, rows, as_json=as_json)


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
    change = f"Deleted {_describe(name, scope := (team, template, sandbox))}."
    _with_secrets(settings, lambda secrets: secrets.delete(scope, name), change)
    print(printable(f"Deleted {name}."))


def _with_secrets(
    settings: Settings, work: Callable[[AllSecrets], Coroutine[Any, Any, T]], change: str = ""
) -> T:
    async def run(database: Database, credentials: Credentials) -> T:
        result = await work(AllSecrets(database, credentials.keyring))
        if change:
            await Changes(database).note(f"{actor()} from the command line", change)
        return result

    return with_credentials(settings, run)


def _describe(name: str, scope: tuple[str | None, ...]) -> str:
    return f"the secret {name} of {' '.join(filter(None, scope)) or 'the deployment'}"


def _read_value() -> str:
    """The value is never an argument, because other users of the machine could see that."""
    if sys.stdin.isatty():
        return getpass.getpass("Value: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except ValueError:
        raise InvalidRequest("The value must be UTF-8 text.") from None
