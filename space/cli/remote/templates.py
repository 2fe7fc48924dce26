"""`space templates`, all but `build`."""

from typing import Annotated

import typer

from core.model.errors import BuildFailed, NotFound
from space.cli.printing import AsJson, print_json, print_table, when
from space.cli.remote.client import Client, Json, path
from space.cli.remote.connecting import with_client
from space.cli.remote.logs import Follow, print_log

app = typer.Typer(
    help="List and delete templates, and read their builds' logs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)


@app.command("list")
@with_client
def list_templates(client: Client, as_json: AsJson = False) -> None:
    """List the templates that a team can start from, with each one's latest build."""
    found = list(client.items("/templates"))
    if as_json:
        print_json(found)
    else:
        print_table(["NAME", "FOR", "STATUS", "CPUS", "MIB", "BUILT (UTC)"], list(map(_row, found)))


@app.command()
@with_client
def logs(client: Client, name: str, follow: Follow = False, as_json: AsJson = False) -> None:
    """Print the log of a template's latest build. With --follow, exit 1 if it fails."""
    if not (builds := client.call("GET", path("templates", name))["builds"]):
        raise NotFound(f"{name} has no build.")
    build = path("templates", name, "builds", builds[0]["id"])

    def is_over() -> bool:
        return not follow or client.call("GET", build)["status"] in ("ready", "error")

    print_log(client, f"{build}/logs", is_over, as_json=as_json)
    if follow and client.call("GET", build)["status"] == "error":
        raise BuildFailed(f"{name} was not built.")


@app.command()
@with_client
def delete(
    client: Client, name: Annotated[str, typer.Argument(help="With a :TAG, that one build.")]
) -> None:
    """Delete a template or a snapshot. Sandboxes that were made from it carry on."""
    client.call("DELETE", path("templates", name))
    print(f"Deleted {name}.")


def _row(template: Json) -> list[object]:
    latest = next(iter(template["builds"]), {"status": "ready"})
    sizes = (latest.get(key, "") for key in ("cpus", "memory_mb"))
    owner = "this team" if template["own"] else "every team"
    return [template["name"], owner, latest["status"], *sizes, when(latest.get("finished_at"))]
