"""`space keys` and `space quotas`. Changes apply at once, whether or not the server is running."""

from typing import Annotated

import msgspec
import typer

from core.admin.keys import operator_key
from core.model import clock
from core.model.errors import InvalidRequest
from core.model.settings import Settings, count, mebibytes
from core.storage.data_dir import DataDir
from core.teams.quotas import MAX_LIMIT, Quota
from core.teams.store import DEFAULT_TEAM, Teams
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing
from space.records import keys_of, with_database

keys_app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
quotas_app = typer.Typer(help="Show and set how much each team may have.", no_args_is_help=True)

_NO_LIMIT = "none"
_TITLES = [name.upper().replace("_MB", " (MiB)") for name in ("team", *Quota.__struct_fields__)]


@keys_app.command()
@with_settings(*RECORDS)
def create(
    settings: Settings, team: Annotated[str, typer.Option(help="Made if it is new.")] = DEFAULT_TEAM
) -> None:
    """Print a new key. It is stored as a hash, so it cannot be shown again."""
    key, _ = with_database(settings, lambda database: Teams(database).create_key(team))
    print(key)


@keys_app.command("list")
@with_settings(*RECORDS)
def list_keys(settings: Settings, as_json: AsJson = False) -> None:
    """List every team's keys."""
    keys = with_database(settings, lambda database: Teams(database).keys())
    rows = ([k.id, k.team, k.hint, f"{clock.as_datetime(k.created_at):%F %R}"] for k in keys)
    print_listing(keys, ["ID", "TEAM", "KEY", "CREATED (UTC)"], rows, as_json=as_json)


@keys_app.command()
@with_settings(*RECORDS)
def revoke(
    settings: Settings,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `space keys list`.")],
) -> None:
    """Stop a key from working. The team's sandboxes run on."""
    with_database(settings, lambda database: Teams(database).revoke(key_id))
    print(f"Revoked {key_id}.")


@keys_app.command()
@with_settings(*RECORDS, "operator_key")
def operator(settings: Settings) -> None:
    """Print the operator's key, which acts for any team and administers the server."""
    if not settings.database_url:
        DataDir(settings.data_dir).require_used()
    print(operator_key(settings, keys_of(settings).tokens))


@quotas_app.command("list")
@with_settings(*RECORDS)
def list_quotas(settings: Settings, as_json: AsJson = False) -> None:
    """List every team's quota."""
    quotas = with_database(settings, lambda database: Teams(database).quotas())
    limits = {team: msgspec.structs.asdict(quota) for team, quota in quotas.items()}
    rows = (
        [team, *(_NO_LIMIT if most is None else most for most in quota.values())]
        for team, quota in limits.items()
    )
    print_listing(limits, _TITLES, rows, as_json=as_json)


@quotas_app.command("set")
@with_settings(*RECORDS)
def set_quota(
    settings: Settings,
    team: str,
    running: Annotated[str | None, typer.Option(help="Sandboxes running at once.")] = None,
    cpus: Annotated[str | None, typer.Option(help="Their CPUs together.")] = None,
    memory: Annotated[str | None, typer.Option(help="Their memory together.")] = None,
    sandboxes: Annotated[str | None, typer.Option(help="Sandboxes, paused ones too.")] = None,
    snapshots: Annotated[str | None, typer.Option(help="Snapshots.")] = None,
    templates: Annotated[str | None, typer.Option(help="Builds of templates kept.")] = None,
    builds: Annotated[str | None, typer.Option(help="Builds in progress at once.")] = None,
) -> None:
    """Change some of a team's limits. `none` removes a limit."""
    given = {"running": running, "cpus": cpus, "memory_mb": memory, "sandboxes": sandboxes}
    given |= {"snapshots": snapshots, "templates": templates, "builds": builds}
    limits = {name: _parse(name, text) for name, text in given.items() if text is not None}
    if not limits:
        raise InvalidRequest("Name a limit to set, such as --running 20.")
    with_database(settings, lambda database: Teams(database).change_quota(team, limits))
    print(f"Changed the quota of {team}.")


def _parse(name: str, text: str) -> int | None:
    flag = "--" + name.removesuffix("_mb")
    parse = mebibytes(0) if name == "memory_mb" else count(0, MAX_LIMIT)
    try:
        return None if text.strip().lower() == _NO_LIMIT else parse(text.strip())
    except ValueError as error:
        raise InvalidRequest(f"{flag} cannot be {text!r}: {error}, or {_NO_LIMIT}.") from None
