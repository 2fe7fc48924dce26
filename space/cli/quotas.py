"""`space quotas`. Changes apply at once, whether or not the server is running."""

from typing import Annotated

import msgspec
import typer

from core.model.errors import InvalidRequest
from core.model.settings import Settings, count, mebibytes
from core.teams.quotas import MAX_LIMIT, Quota
from core.teams.store import Teams
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing
from space.records import with_database

app = typer.Typer(help="Show and set how much each team may have.", no_args_is_help=True)

_NO_LIMIT = "none"
_TITLES = [name.upper().replace("_MB", " (MiB)") for name in ("team", *Quota.__struct_fields__)]


@app.command("list")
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


@app.command("set")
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
