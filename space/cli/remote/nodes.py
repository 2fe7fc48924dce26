"""`space nodes`."""

import sys
from typing import Annotated

import msgspec
import typer

from core.model.settings import Settings
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson, print_listing
from space.cli.remote.client import Json, path
from space.cli.remote.connecting import Url, chosen_url, connect

_COLUMNS = ("name", "phase", "sandboxes", "vacancies", "load", "mode", "cpu_model")


def _node(about: str) -> object:
    return typer.Option(metavar="NAME", help=about)


@with_settings(*RECORDS, "operator_key")
def nodes(
    settings: Settings,
    context: typer.Context,
    url: Url = None,
    cordon: Annotated[str | None, _node("Give this machine no new sandboxes.")] = None,
    drain: Annotated[str | None, _node("Also move its sandboxes to the others.")] = None,
    uncordon: Annotated[str | None, _node("Let it take sandboxes again.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the machines and their warm pools. With a URL, it takes SPACE_OPERATOR_KEY."""
    modes = {"cordoned": cordon, "drained": drain, "open": uncordon}
    if changes := {name: mode for mode, name in modes.items() if name is not None}:
        client = connect(chosen_url(url, context.params["data_dir"]), settings)
        for name, mode in changes.items():
            client.call("PUT", path("nodes", name), json={"mode": mode})
            print(f"{name} is {mode}.")
        return
    if settings.database_url and url is None and sys.platform == "linux":
        from core.admin.nodes import in_cluster
        from space.records import with_database

        found = msgspec.to_builtins(with_database(settings, in_cluster))  # No node has to be up.
    else:
        client = connect(chosen_url(url, context.params["data_dir"]), settings)
        found = client.call("GET", "/nodes")["items"]
    print_listing(found, [*map(str.upper, _COLUMNS), "WARM"], map(_row, found), as_json=as_json)


def _row(node: Json) -> list[object]:
    pools = " ".join(f"{pool['template']}={pool['ready']}" for pool in node["pools"])
    return [*(node[key] for key in _COLUMNS), pools]
