"""`space teams`, `space quotas`, `space usage` and `space changes`."""

import datetime
import sys
import time
from collections.abc import Callable
from typing import Annotated

import typer

from core.model.errors import InvalidRequest
from core.model.settings import count, mebibytes
from space.cli.printing import AsJson, print_json, print_listing, remark, when
from space.cli.remote.client import Client, path
from space.cli.remote.connecting import with_administration

teams_app = typer.Typer(help="Make, list and delete teams.", no_args_is_help=True)
quotas_app = typer.Typer(help="Show and set how much each team may have.", no_args_is_help=True)

NONE = "none"
_DELETION_SECONDS = 60
_count, _size = count(0, 10**9), mebibytes(0, 900)


@teams_app.command()
@with_administration
def create(client: Client, name: str) -> None:
    """Make a team. `space keys create --team` then gives it a key."""
    client.call("POST", "/teams", json={"name": name})
    print(f"Made the team {name}.")


@teams_app.command("list")
@with_administration
def list_teams(client: Client, as_json: AsJson = False) -> None:
    """List the teams."""
    teams = client.call("GET", "/teams")["items"]
    rows = ([t["name"], "deleting" if t["deleting"] else "", t["kms_key"] or ""] for t in teams)
    print_listing(teams, ["NAME", "STATE", "KMS KEY"], rows, as_json=as_json)


@teams_app.command()
@with_administration
def delete(
    client: Client,
    name: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a team, with its keys, sandboxes, templates, secrets, logs and usage."""
    if not yes:
        typer.confirm(f"Delete the team {name}, with all that it owns?", abort=True)
    client.call("DELETE", path("teams", name))
    remark(f"Waiting up to {_DELETION_SECONDS} s for the server to remove what {name} owns.")
    for _ in range(_DELETION_SECONDS):
        if name not in [team["name"] for team in client.call("GET", "/teams")["items"]]:
            print(f"Deleted the team {name}.")
            return
        time.sleep(1)
    print(f"The keys of {name} are revoked. A running server will remove the rest.")


@teams_app.command("data-key")
@with_administration
def data_key(
    client: Client,
    name: str,
    kms_key: Annotated[str, typer.Option(help="The ARN of a key in AWS KMS, or `none`.")],
) -> None:
    """Move a team's data under a new key, which the team may hold in AWS KMS."""
    arn = None if kms_key.strip().lower() == NONE else kms_key.strip()
    client.call("PUT", path("teams", name, "data-key"), json={"kms_key": arn})
    print(f"The data of {name} is under a new key, held by {arn or 'the server'}.")


@quotas_app.command("list")
@with_administration
def list_quotas(client: Client, as_json: AsJson = False) -> None:
    """List every team's quota."""
    quotas = {each.pop("team"): each for each in client.call("GET", "/quotas")["items"]}
    names = ("team", *next(iter(quotas.values()), ()))
    rows = ([team, *(NONE if n is None else n for n in q.values())] for team, q in quotas.items())
    titles = [name.upper().replace("_MB", " (MiB)") for name in names]
    print_listing(quotas, titles, rows, as_json=as_json)


@quotas_app.command("set")
@with_administration
def set_quota(
    client: Client,
    team: str,
    running: Annotated[str | None, typer.Option(help="Sandboxes running at once.")] = None,
    cpus: Annotated[str | None, typer.Option(help="Their CPUs together.")] = None,
    memory: Annotated[str | None, typer.Option(help="Their memory together.")] = None,
    disk: Annotated[str | None, typer.Option(help="Their disks together.")] = None,
    sandboxes: Annotated[str | None, typer.Option(help="Sandboxes, paused ones too.")] = None,
    snapshots: Annotated[str | None, typer.Option(help="Snapshots.")] = None,
    templates: Annotated[str | None, typer.Option(help="Builds of templates kept.")] = None,
    builds: Annotated[str | None, typer.Option(help="Builds in progress at once.")] = None,
    stored: Annotated[str | None, typer.Option(help="Size of all that is saved.")] = None,
    requests: Annotated[str | None, typer.Option(help="Requests in a second.")] = None,
    volumes: Annotated[str | None, typer.Option(help="Volumes and their snapshots.")] = None,
) -> None:
    """Change some of a team's limits. `none` removes a limit."""
    counts = {"running": running, "cpus": cpus, "sandboxes": sandboxes, "snapshots": snapshots}
    counts |= {"templates": templates, "builds": builds, "requests": requests, "volumes": volumes}
    sizes = {"memory": memory, "disk": disk, "stored": stored}
    limits = {n: _parse(n, text, _count) for n, text in counts.items() if text is not None}
    limits |= {f"{n}_mb": _parse(n, text, _size) for n, text in sizes.items() if text is not None}
    if not limits:
        raise InvalidRequest("Name a limit to set, such as --running 20.")
    client.call("PATCH", path("quotas", team), json=limits)
    shown = (f"{name} {NONE if most is None else most}" for name, most in limits.items())
    print(f"Changed the quota of {team}: {', '.join(shown).replace('_mb', ' (MiB)')}.")


@with_administration
def usage(
    client: Client,
    team: Annotated[str | None, typer.Option(help="Only this team.")] = None,
    since: Annotated[str | None, typer.Option(help="The first day, such as 2026-01-01.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day. By default today.")] = None,
    by: Annotated[str | None, typer.Option(help="A key of the sandboxes' metadata.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what each team has used on each day. A team's key shows that team's."""
    if team == "":
        raise InvalidRequest("--team cannot be empty.")
    given = {"since": _day("since", since), "until": _day("until", until), "by": by}
    query = {name: text for name, text in given.items() if text is not None}
    if team:
        client.act_for(team)
    elif not client.has_a_teams_key:
        query["all_teams"] = "true"
    if as_csv:
        with client.stream("GET", "/usage", params=query | {"format": "csv"}) as response:
            sys.stdout.buffer.writelines(response.iter_bytes())
        return
    lines = client.call("GET", "/usage", params=query)["items"]
    if as_json:
        print_json(lines)
    elif lines:
        names = [name for name in lines[0] if by or name != "value"]
        rows = (["" if line[name] is None else line[name] for name in names] for line in lines)
        print_listing(lines, [n.upper().replace("_", " ") for n in names], rows, as_json=False)
    else:
        print("Nothing was used on those days.")


@with_administration
def changes(client: Client, as_json: AsJson = False) -> None:
    """Print the log of who changed what."""
    found = list(client.items("/changes"))
    rows = ([when(each["time"]), each["actor"], each["message"]] for each in found)
    print_listing(found, ["TIME (UTC)", "WHO", "WHAT"], rows, as_json=as_json)


def _day(name: str, text: str | None) -> str | None:
    try:
        return text and str(datetime.date(*time.strptime(text.strip(), "%Y-%m-%d")[:3]))
    except ValueError:
        raise InvalidRequest(f"--{name} cannot be {text!r}: write it like 2026-01-31.") from None


def _parse(name: str, text: str, parse: Callable[[str], int]) -> int | None:
    try:
        return None if text.strip().lower() == NONE else parse(text.strip())
    except ValueError as error:
        raise InvalidRequest(f"--{name} cannot be {text!r}: {error}, or {NONE}.") from None
