"""`space keys`. Changes apply at once, whether or not the server is running."""

import dataclasses
import json
from typing import Annotated

import typer

from core.admin.keys import Keys, operator_key
from core.model import clock
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from core.teams.store import DEFAULT_TEAM, Teams, new_key
from space.cli.options import with_settings
from space.cli.printing import AsJson, print_table
from space.cli.records import RECORDS, with_database

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@app.command()
@with_settings(*RECORDS)
def create(
    settings: Settings,
    team: Annotated[str, typer.Option(help="Made if it is new.")] = DEFAULT_TEAM,
) -> None:
    """Print a new key. It is stored as a hash, so it cannot be shown again."""
    key = new_key()
    with_database(settings, lambda database: Teams(database).add_key(team, key))
    print(key)


@app.command("list")
@with_settings(*RECORDS)
def list_keys(settings: Settings, as_json: AsJson = False) -> None:
    """List every team's keys."""
    keys = with_database(settings, lambda database: Teams(database).keys())
    if as_json:
        print(json.dumps([dataclasses.asdict(key) for key in keys], indent=2))
        return
    rows: list[list[object]] = [
        [key.id, key.team, key.hint, f"{clock.as_datetime(key.created_at):%F %R}"] for key in keys
    ]
    print_table(["ID", "TEAM", "KEY", "CREATED (UTC)"], rows)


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
    """Print the operator's key, which acts for any team and reads nodes and /metrics."""
    if not settings.database_url:
        DataDir(settings.data_dir).require_used()
    print(operator_key(settings, Keys.of(settings).tokens))
