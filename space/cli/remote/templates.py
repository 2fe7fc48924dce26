"""`space templates`."""

import functools
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from core.host.logs import printable
from core.model.errors import BuildFailed, NotFound
from core.model.settings import Settings
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, Follow, print_listing, print_log, when
from space.cli.remote.client import Client, Json, path
from space.cli.remote.connecting import connect, with_client

app = typer.Typer(
    help="List, build and delete templates, and read their builds' logs.",
    no_args_is_help=True,
    add_completion=False,
)


@app.command("list")
@with_client
def list_templates(client: Client, as_json: AsJson = False) -> None:
    """List the templates that a team can start from, with each one's latest build."""
    found = list(client.items("/templates"))
    titles = ["NAME", "FOR", "STATUS", "CPUS", "MIB", "BUILT (UTC)"]
    print_listing(found, titles, map(_row, found), as_json=as_json)


@app.command()
@with_client
def catalogue(client: Client, as_json: AsJson = False) -> None:
    """List the public templates, which the server builds at their first use."""
    found = list(client.items("/public-templates"))
    rows = ([each["name"], each["status"] or "not built", each["summary"]] for each in found)
    print_listing(found, ["NAME", "STATUS", "HAS"], rows, as_json=as_json)


@app.command()
@with_client
def logs(client: Client, name: str, follow: Follow = False, as_json: AsJson = False) -> None:
    """Print the log of a template's latest build. With --follow, exit 1 if it fails."""
    if not (builds := client.call("GET", path("templates", name))["builds"]):
        raise NotFound(f"{name} has no build.")
    print_log(_build_log(client, name, builds[0]["id"], follow=follow), as_json=as_json)


@app.command()
@with_settings(*RECORDS, "operator_key")
def build(
    settings: Settings,
    names: Annotated[list[str], typer.Argument(help="From `space templates catalogue`.")],
    force: Annotated[bool, typer.Option("--force", help="Use no cached step.")] = False,
    url: Annotated[str | None, typer.Option(help="Another server. Set SPACE_OPERATOR_KEY.")] = None,
) -> None:
    """Build public templates now. Teams build their own with the SDK."""
    # E2B_API_URL is ignored, because the key that `space env` sets beside it is only a team's.
    for name in names:
        build_public(
            connect(url, settings), name, functools.partial(print, flush=True), force=force
        )


def build_public(
    client: Client, name: str, show: Callable[[str], None], *, force: bool = False
) -> None:
    started = client.call("POST", path("public-templates", name, "builds"), json={"force": force})
    client.act_for(started["team"])
    for line in _build_log(client, name, started["id"], follow=True):
        show(printable(line["message"]))


@app.command()
@with_client
def delete(
    client: Client, name: Annotated[str, typer.Argument(help="With a :TAG, that one build.")]
) -> None:
    """Delete a template or a snapshot. Sandboxes that were made from it carry on."""
    client.call("DELETE", path("templates", name))
    print(f"Deleted {name}.")


def _build_log(client: Client, name: str, build_id: str, *, follow: bool) -> Iterator[Json]:
    route = path("templates", name, "builds", build_id)

    def is_over() -> bool:
        return not follow or client.call("GET", route)["status"] in ("ready", "error")

    yield from client.log_lines(f"{route}/logs", is_over)
    if follow and (error := client.call("GET", route)["error"]):
        raise BuildFailed(f"{name} was not built: {printable(error)}")


def _row(template: Json) -> list[object]:
    latest = next(iter(template["builds"]), {"status": "ready"})
    sizes = (latest.get(key, "") for key in ("cpus", "memory_mb"))
    owner = "this team" if template["own"] else "every team"
    return [template["name"], owner, latest["status"], *sizes, when(latest.get("finished_at"))]
