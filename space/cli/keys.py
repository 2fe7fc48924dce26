"""`space keys`. Changes apply at once, whether or not the server is running."""

from typing import Annotated

import typer

from core.admin.keys import operator_key
from core.model import clock
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from core.teams.store import DEFAULT_TEAM, Teams
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing
from space.records import keys_of, with_database

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@app.command()
@with_settings(*RECORDS)
def create(
    settings: Settings, team: Annotated[str, typer.Option(help="Made if it is new.")] = DEFAULT_TEAM
) -> None:
    """Print a new key. It is stored as a hash, so it cannot be shown again."""
    key, _ = with_database(settings, lambda database: Teams(database).create_key(team))
    print(key)


@app.command("list")
@with_settings(*RECORDS)
def list_keys(settings: Settings, as_json: AsJson = False) -> None:
    """List every team's keys."""
    keys = with_database(settings, lambda database: Teams(database).keys())
    rows = ([k.id, k.team, k.hint, f"{clock.as_datetime(k.created_at):%F %R}"] for k in keys)
    print_listing(keys, ["ID", "TEAM", "KEY", "CREATED (UTC)"], rows, as_json=as_json)


@app.command()
@with_settings(*RECORDS)
def revoke(
    settings: Settings,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `space keys list`.")],
) -> None:
    """Stop a key from working. The team's sandboxes run on."""
    with_database(settings, lambda database: Teams(database).revoke(key_id))
    print(f"Revoked {key_id}.")


@app.command()
@with_settings(*RECORDS, "operator_key")
def operator(settings: Settings) -> None:
    """Print the operator's key, which acts for any team and administers the server."""
    if not settings.database_url:
        DataDir(settings.data_dir).require_used()
    print(operator_key(settings, keys_of(settings).tokens))
