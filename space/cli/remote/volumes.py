"""`space volumes`."""

import json
from typing import Annotated

import typer

from core.model.errors import InvalidRequest
from core.model.settings import mebibytes
from space.cli.printing import AsJson, print_listing, when
from space.cli.remote.client import Client, Json, path
from space.cli.remote.connecting import with_client
from space.settings import parse_flag

app = typer.Typer(
    help="Create, list, snapshot, clone and delete volumes.",
    no_args_is_help=True,
    add_completion=False,
)

_Source = Annotated[str, typer.Argument(help="A volume or a snapshot.")]


@app.command("list")
@with_client
def list_volumes(client: Client, as_json: AsJson = False) -> None:
    """List a team's volumes and their snapshots."""
    found = list(client.items("/volumes"))
    titles = ["NAME", "KIND", "USED MIB", "LIMIT MIB", "CREATED (UTC)"]
    print_listing(found, titles, map(_row, found), as_json=as_json)


@app.command()
@with_client
def create(
    client: Client,
    name: str,
    size: Annotated[str | None, typer.Option(help="The most that it holds, such as 50GiB.")] = None,
) -> None:
    """Create an empty volume."""
    body = {"name": name, "size_mb": parse_flag("--size", size, mebibytes(1))}
    made = client.call("POST", "/volumes", content=json.dumps(body))
    print(f"Created {made['name']}, which holds up to {made['size_mb']} MiB.")


@app.command()
@with_client
def snapshot(client: Client, source: _Source, name: str) -> None:
    """Make a copy that nothing can change."""
    client.call("POST", path("volumes", source, "snapshots"), content=json.dumps({"name": name}))
    print(f"Created the snapshot {name}.")


@app.command()
@with_client
def clone(client: Client, source: _Source, name: str) -> None:
    """Make a new volume with the files of a volume or a snapshot."""
    client.call("POST", path("volumes", source, "clones"), content=json.dumps({"name": name}))
    print(f"Created {name}.")


@app.command()
@with_client
def delete(client: Client, name: str) -> None:
    """Delete a volume or a snapshot. Sandboxes that have mounted it keep it until they end."""
    client.call("DELETE", path("volumes", name))
    print(f"Deleted {name}.")


def parse_mount(text: str) -> Json:
    match text.split(":"):
        case [name, place] | [name, place, "rw"]:
            return {"name": name, "path": place}
        case [name, place, "ro"]:
            return {"name": name, "path": place, "read_only": True}
    raise InvalidRequest(f"--volume {text!r} must be NAME:PATH, or NAME:PATH:ro for read-only.")


def _row(volume: Json) -> list[object]:
    kind, used_mb = "snapshot" if volume["is_snapshot"] else "volume", volume["used_bytes"] >> 20
    return [volume["name"], kind, used_mb, volume["size_mb"], when(volume["created_at"])]
