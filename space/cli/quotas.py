"""`space quotas`. Changes apply at once, whether or not the server is running."""

import json
from collections.abc import Callable
from typing import Annotated

import msgspec
import typer

from core.model import settings as parsers
from core.model.errors import InvalidRequest
from core.model.settings import Settings
from core.storage.database import Database
from core.teams.quotas import Quotas
from core.teams.store import Teams
from space.cli.options import with_settings
from space.cli.printing import AsJson, print_table
from space.cli.records import RECORDS, with_database

app = typer.Typer(help="Show and set how much each team may have.", no_args_is_help=True)

_NO_LIMIT = "none"


@app.command("list")
@with_settings(*RECORDS)
def list_quotas(settings: Settings, as_json: AsJson = False) -> None:
    """List every team's quota."""
    quotas = with_database(settings, lambda database: Quotas(database).by_team_name())
    limits = {team: msgspec.structs.asdict(quotas[team]) for team in sorted(quotas)}
    if as_json:
        print(json.dumps(limits, indent=2))
        return
    rows: list[list[object]] = [
        [team, *(_NO_LIMIT if most is None else most for most in quota.values())]
        for team, quota in limits.items()
    ]
    print_table(
        [
            "TEAM",
            "RUNNING",
            "CPUS",
            "MEMORY (MiB)",
            "SANDBOXES",
            "SNAPSHOTS",
            "TEMPLATES",
            "BUILDS",
        ],
        rows,
    )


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
    """Change some of a team's limits. `none` lifts one."""
    counts = {"running": running, "cpus": cpus, "sandboxes": sandboxes, "snapshots": snapshots}
    counts |= {"templates": templates, "builds": builds}
    whole_number = parsers.count(0, 10**9)
    limits = {n: _parse(n, text, whole_number) for n, text in counts.items() if text is not None}
    if memory is not None:
        limits["memory_mb"] = _parse("memory", memory, parsers.mebibytes(0))
    if not limits:
        raise InvalidRequest("Name a limit to set, such as --running 20.")

    async def change(database: Database) -> None:
        await Quotas(database).change(await Teams(database).id_of(team), **limits)

    with_database(settings, change)
    print(f"Changed the quota of {team}.")


def _parse(flag: str, text: str, parse: Callable[[str], int]) -> int | None:
    try:
        return None if text.strip().lower() == _NO_LIMIT else parse(text.strip())
    except ValueError as error:
        raise InvalidRequest(f"--{flag} cannot be {text!r}: {error}, or {_NO_LIMIT}.") from None
