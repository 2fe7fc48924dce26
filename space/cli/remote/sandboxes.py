"""`space sandboxes`."""

import contextlib
import enum
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from core.model.errors import InvalidRequest, NotFound, SpaceError
from core.model.settings import mebibytes, seconds
from space.cli.printing import AsJson, Follow, print_json, print_listing, print_log, when
from space.cli.remote import copying, running, volumes
from space.cli.remote.client import Client, Json, Refused, path
from space.cli.remote.connecting import from_flags, with_client
from space.settings import parse_flag

app = typer.Typer(
    help="Work with sandboxes, on this machine's server or another.",
    no_args_is_help=True,
    add_completion=False,
)


def _complete(context: typer.Context, incomplete: str) -> list[str]:
    with contextlib.suppress(SpaceError, OSError):
        url, team, data_dir, config = map(context.params.get, ("url", "team", "data_dir", "config"))
        client = from_flags(url, team, data_dir, config and Path(config))
        return [s["id"] for s in client.items("/sandboxes") if s["id"].startswith(incomplete)]
    return []


class State(enum.StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    SUSPENDED = "suspended"


_Id = Annotated[str, typer.Argument(metavar="ID", autocompletion=_complete, show_default=False)]
_Ids = Annotated[list[str], typer.Argument(metavar="ID...", autocompletion=_complete)]
_Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 90s or 2h. By default 5m.")
]
_OwnTimeout = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Such as 90s or 2h. By default its own timeout."),
]
_Pairs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="May be repeated.")]
_User = Annotated[str | None, typer.Option("--user", "-u", help="By default the template's.")]
_Cwd = Annotated[str | None, typer.Option(metavar="PATH", help="The directory to start in.")]


@app.command("list")
@with_client
def list_sandboxes(
    client: Client,
    state: Annotated[list[State] | None, typer.Option(help="Only those in this state.")] = None,
    template: Annotated[str, typer.Option(help="Only those of this template.")] = "",
    metadata: _Pairs = None,
    as_json: AsJson = False,
) -> None:
    """List a team's sandboxes, the last started first."""
    states = [each.value for each in state or ()]
    found = list(
        client.items("/sandboxes", state=states, template=template, metadata=metadata or [])
    )
    titles = ["ID", "STATE", "TEMPLATE", "CPUS", "MIB", "ENDS (UTC)", "METADATA"]
    print_listing(found, titles, map(_row, found), as_json=as_json)


@app.command()
@with_client
def create(
    client: Client,
    template: Annotated[str, typer.Argument(help="A template or a snapshot.")] = "base",
    timeout: _Timeout = None,
    cpus: Annotated[int | None, typer.Option(help="By default the template's.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GiB.")] = None,
    env: _Pairs = None,
    metadata: _Pairs = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Let it reach these and nothing else.")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Let it reach nothing.")] = False,
    volume: Annotated[
        list[str] | None, typer.Option(metavar="NAME:PATH[:ro]", help="Mount a volume there.")
    ] = None,
    pause_on_timeout: Annotated[
        bool, typer.Option("--pause-on-timeout", help="Keep it at its deadline.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create a sandbox, and print its id."""
    if allow and offline:
        raise InvalidRequest("Give --allow or --offline, not both.")
    body: Json = {
        "template": template,
        "timeout": _seconds(timeout),
        "cpus": cpus,
        "memory_mb": parse_flag("--memory", memory, mebibytes(1)),
        "env": _pairs(env),
        "metadata": _pairs(metadata),
        "on_timeout": "pause" if pause_on_timeout else "kill",
        "network": {"internet": False, "allow": allow or []} if allow or offline else None,
    }
    if volume:
        body["volumes"] = list(map(volumes.parse_mount, volume))
    made = client.call("POST", "/sandboxes", content=json.dumps(body))
    print(json.dumps(made, indent=2) if as_json else made["id"])
    _tell_deadlines([] if as_json else [made])


@app.command("exec")
@running.failing_with_125()
@with_client
def execute(
    client: Client,
    sandbox: _Id,
    command: Annotated[
        list[str], typer.Argument(help="After --: a program and its arguments, or one script.")
    ],
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass standard input on.")] = False,
    env: _Pairs = None,
    user: _User = None,
    cwd: _Cwd = None,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help="Kill it after this.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as JSON.")] = False,
) -> None:
    """Run a command, and exit with its status. 125 is a failure to run or follow it."""
    options = {"env": _pairs(env), "user": user, "cwd": cwd, "timeout": _seconds(timeout)}
    status = running.execute(client, sandbox, command, options, stdin=stdin, as_json=as_json)
    raise typer.Exit(status)


@app.command()
@running.failing_with_125()
@with_client
def shell(client: Client, sandbox: _Id, user: _User = None, cwd: _Cwd = None) -> None:
    """Open a shell in this terminal, and exit with its status."""
    raise typer.Exit(running.shell(client, sandbox, {"user": user, "cwd": cwd}))


@app.command()
@with_client
def cp(
    client: Client,
    source: Annotated[str, typer.Argument(help="A path, ID:PATH, or - for standard input.")],
    target: Annotated[str, typer.Argument(help="ID:PATH, a path, or - for standard output.")],
    user: _User = None,
) -> None:
    """Copy a file or a directory into or out of a sandbox."""
    copying.copy(client, source, target, user or "")


@app.command()
@with_client
def logs(client: Client, sandbox: _Id, follow: Follow = False, as_json: AsJson = False) -> None:
    """Print what has happened to a sandbox, even after its end. Times are UTC."""

    def is_over() -> bool:
        try:
            return not follow or not client.call("GET", path("sandboxes", sandbox))
        except NotFound:
            return True

    print_log(client.log_lines(path("sandboxes", sandbox, "logs"), is_over), as_json=as_json)


@app.command()
@with_client
def timeline(client: Client, sandbox: _Id, as_json: AsJson = False) -> None:
    """Say why a sandbox ended, and what failed or was refused in it. Times are UTC."""
    found = client.call("GET", path("sandboxes", sandbox, "timeline"))
    if as_json:
        print_json(found)
        return
    peak = f"{found['peak_memory'] >> 20} MiB" if found["peak_memory"] else "unknown"
    print(f"State: {found['state']}. {found['end_reason'] or ''}".strip())
    print(f"Peak memory: {peak}. Processes killed for lack of memory: {found['oom_kills']}.\n")
    for item in found["items"]:
        if command := item.get("command"):
            item["message"] += f" It ran: {command}"
        elif item["type"] == "host_denied" and item["count"] > 1:
            item["message"] += f" That happened {item['count']} times."
    print_log(found["items"], as_json=False)


@app.command()
@with_client
def pause(client: Client, sandboxes: _Ids, as_json: AsJson = False) -> None:
    """Freeze sandboxes in memory."""
    _change(client, sandboxes, "pause", {}, as_json)


@app.command()
@with_client
def suspend(client: Client, sandboxes: _Ids, as_json: AsJson = False) -> None:
    """Save sandboxes to disk. A microVM keeps its processes, and a container its files alone."""
    _change(client, sandboxes, "suspend", {}, as_json)


@app.command()
@with_client
def wake(
    client: Client,
    sandboxes: _Ids,
    timeout: _OwnTimeout = None,
    reboot: Annotated[bool, typer.Option("--reboot", help="Boot from the disk alone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let paused or suspended sandboxes run again."""
    _change(
        client, sandboxes, "wake", {"timeout": _seconds(timeout), "memory": not reboot}, as_json
    )


@app.command()
@with_client
def fork(
    client: Client,
    sandbox: _Id,
    count: Annotated[int, typer.Option("--count", "-n", help="How many.")] = 1,
    timeout: _OwnTimeout = None,
    as_json: AsJson = False,
) -> None:
    """Start copies of a running sandbox, and print their ids."""
    body = {"count": count, "timeout": _seconds(timeout)}
    forks = client.call("POST", path("sandboxes", sandbox, "fork"), json=body)
    made = forks["sandboxes"]
    print(json.dumps(made, indent=2) if as_json else "\n".join(each["id"] for each in made))
    _tell_deadlines([] if as_json else made)
    _fail_for([Refused(error) for error in forks["errors"]])


@app.command()
@with_client
def kill(client: Client, sandboxes: _Ids, as_json: AsJson = False) -> None:
    """Delete sandboxes, with their files."""
    _change(client, sandboxes, None, {}, as_json)


def _change(client: Client, ids: list[str], action: str | None, body: Json, as_json: bool) -> None:
    """An `action` of None kills them. If one sandbox fails, the others are still changed."""
    changed, failures = [], []
    for each in ids:
        try:
            if action:
                changed.append(client.call("POST", path("sandboxes", each, action), json=body))
            else:
                client.call("DELETE", path("sandboxes", each))
                changed.append({"id": each, "state": "deleted"})
        except SpaceError as error:
            failures.append(error)
    if as_json:
        print_json(changed)
    for done in [] if as_json else changed:
        lost = ", with its files alone" if done.get("has_memory") is False else ""
        print(f"{done['id']} is {done['state']}{lost}.")
    _tell_deadlines([] if as_json else changed)
    _fail_for(failures)


def _tell_deadlines(sandboxes: list[Json]) -> None:
    """Prints to standard error, because scripts read the ids from standard output."""
    for each in sandboxes:
        if ends_at := when(each.get("ends_at")):
            fate = "deleted" if each["on_timeout"] == "kill" else "paused"
            print(f"space: {each['id']} will be {fate} at {ends_at} UTC.", file=sys.stderr)


def _fail_for(failures: list[SpaceError]) -> None:
    if failures:
        raise SpaceError("\nspace: ".join(map(str, failures)))


def _row(sandbox: Json) -> list[object]:
    metadata = " ".join(f"{key}={value}" for key, value in sandbox["metadata"].items())
    shortened = metadata if len(metadata) <= 60 else f"{metadata:.57}..."
    plain = (sandbox[key] for key in ("id", "state", "template", "cpus", "memory_mb"))
    return [*plain, when(sandbox["ends_at"]), shortened]


def _pairs(given: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in given or ()):
        raise InvalidRequest("Write each of --env and --metadata as KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in given or ())


def _seconds(text: str | None) -> int | None:
    return parse_flag("--timeout", text, seconds)
