"""`space nodes`."""

import typer

from space.cli.printing import AsJson, print_json, print_table
from space.cli.remote.client import Client, Json
from space.cli.remote.connecting import with_client

app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)

_COLUMNS = ("name", "phase", "sandboxes", "vacancies", "load", "cpu_model")


@app.command()
@with_client
def nodes(client: Client, as_json: AsJson = False) -> None:
    """List the machines and their warm pools. It takes SPACE_OPERATOR_KEY."""
    show(client.call("GET", "/nodes")["items"], as_json=as_json)


def show(found: list[Json], *, as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        print_table([*map(str.upper, _COLUMNS), "WARM"], list(map(_row, found)))


def _row(node: Json) -> list[object]:
    pools = " ".join(f"{pool['template']}={pool['ready']}" for pool in node["pools"])
    return [*(node[key] for key in _COLUMNS), pools]
