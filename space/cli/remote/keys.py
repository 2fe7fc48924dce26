"""`space keys`: teams' API keys, and the server's own."""

import datetime
import enum
import secrets
import sys
from typing import Annotated

import typer

from core.model.errors import HostError, InvalidRequest
from core.model.settings import Settings, seconds
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing, remark, when
from space.cli.remote.client import Client, Json, path
from space.cli.remote.connecting import with_administration

app = typer.Typer(help="Make, list, revoke and rotate keys.", no_args_is_help=True)

_TIMES = ("created_at", "expires_at", "last_used_at")
_TITLES = ["ID", "TEAM", "KEY", "CREATED (UTC)", "EXPIRES", "LAST USED", "KIND", "LABEL"]
_NEXT_STEP = {
    "tokens": "New tokens have a new key. `space keys retire tokens` ends the old ones.",
    "identity": "The new key is published. After `space keys retire identity`, it signs.",
    "encryption": "All stored data is under new keys.",
    "cluster": "Both keys work. Restart each process with this one, and then retire the old one.",
    "operator": "That is the operator's key now.",
    "metrics": "That is the key for metrics now.",
}


class Rotatable(enum.StrEnum):
    tokens = enum.auto()
    identity = enum.auto()
    encryption = enum.auto()
    cluster = enum.auto()
    operator = enum.auto()
    metrics = enum.auto()


class Retirable(enum.StrEnum):
    tokens = enum.auto()
    identity = enum.auto()
    cluster = enum.auto()


@app.command()
@with_administration
def create(
    client: Client,
    team: Annotated[str, typer.Option(help="Made if it is new.")] = "default",
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    expires: Annotated[str | None, typer.Option(help="Its lifetime, such as 90d.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
) -> None:
    """Print a new key. It is stored as a hash, so it cannot be shown again."""
    try:
        lifetime = None if expires is None else seconds(expires.strip())
    except ValueError as error:
        raise InvalidRequest(f"--expires cannot be {expires!r}: {error}.") from None
    body = {"team": team, "label": label, "expires_in": lifetime, "read_only": read_only}
    known = [each["name"] for each in client.call("GET", "/teams")["items"]]
    print((made := client.call("POST", "/keys", json=body))["key"])
    whose = f"the team {team}" if team in known else f"the new team {team}"
    end = f"expires at {when(made['expires_at'])} UTC" if lifetime else "does not expire"
    remark(f"That is the key {made['id']}, for {whose}. It {end}.")


@app.command("list")
@with_administration
def list_keys(client: Client, as_json: AsJson = False) -> None:
    """List every team's keys."""
    keys = client.call("GET", "/keys")["items"]
    print_listing(list(map(_for_scripts, keys)), _TITLES, map(_row, keys), as_json=as_json)


@app.command()
@with_administration
def revoke(
    client: Client,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `space keys list`.")],
) -> None:
    """Stop a key from working, and all that was got with it. The team's sandboxes run on."""
    client.call("DELETE", path("keys", key_id))
    print(f"Revoked {key_id}.")


@app.command()
@with_settings(*RECORDS, "operator_key")
def operator(settings: Settings) -> None:
    """Print the operator's key, which acts for any team and administers the server."""
    _require_linux()
    from space.records import credentials_of

    print(credentials_of(settings).operator_key)


@app.command()
@with_settings(*RECORDS)
def metrics(settings: Settings) -> None:
    """Print the key for Prometheus, which can only read /metrics."""
    _require_linux()
    from space.records import credentials_of

    print(credentials_of(settings).metrics_key)


@app.command()
@with_administration
def rotate(client: Client, kind: Rotatable) -> None:
    """Replace one of the server's keys. If people need the new one, it is printed."""
    body = {"key": secrets.token_hex(32)} if kind is Rotatable.cluster else {}
    _report(body | client.call("POST", path("server-keys", kind, "rotate"), json=body))
    print(_NEXT_STEP[kind], file=sys.stderr)


@app.command()
@with_administration
def retire(client: Client, kind: Retirable) -> None:
    """Stop accepting the keys from before a rotation."""
    _report(client.call("POST", path("server-keys", kind, "retire")))
    if kind is Retirable.cluster:
        news = "That is the operator's key now. If the old cluster key has leaked, revoke the"
        print(f"{news} first API key too, and retire `tokens` and `identity`.", file=sys.stderr)
    elif kind is Retirable.identity:
        print("The new key signs identity tokens, and the old is not published.", file=sys.stderr)
    else:
        print("Clients that hold an old token must connect again.", file=sys.stderr)


@app.command("rotate-backup")
@with_settings("data_dir")
def rotate_backup(settings: Settings) -> None:
    """Encrypt later backups with a new key. The file keeps the old ones, for earlier backups."""
    _require_linux()
    from core.admin import backup_key
    from core.storage.data_dir import DataDir

    (data := DataDir(settings.data_dir)).require_used()
    backup_key.add(data.backup_key)
    print(f"Added a key to {data.backup_key}. Copy that file off this machine again.")


def _require_linux() -> None:
    if sys.platform != "linux":
        raise HostError("Run this on the server's own machine.")


def _report(outcome: Json) -> None:
    if key := outcome.get("key"):
        print(key)
    for team in outcome.get("skipped", ()):
        print(f"The data of {team} keeps its key, which KMS refuses to open.", file=sys.stderr)


def _row(key: Json) -> list[object]:
    kind = "read-only" if key["read_only"] else "full"
    times = (when(key[name])[:16] for name in _TIMES)
    return [key["id"], key["team"], key["hint"], *times, kind, key["label"]]


def _for_scripts(key: Json) -> Json:
    """Times are milliseconds since the epoch."""
    times = {name: datetime.datetime.fromisoformat(key[name]) for name in _TIMES if key[name]}
    shown = {name: value for name, value in key.items() if name != "key"}
    return shown | {name: round(1000 * time.timestamp()) for name, time in times.items()}
