"""Printing a sandbox's or a build's log."""

import json
import time
from collections.abc import Callable
from typing import Annotated

import typer

from core.host.logs import printable
from space.cli.remote.client import Client

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Wait for more, until it ends.")]

_POLL = 0.5


def print_log(client: Client, path: str, is_over: Callable[[], bool], *, as_json: bool) -> None:
    cursor = ""
    while True:
        was_over = is_over()  # First, so that its last lines are not missed.
        for line in client.items(path, cursor=cursor):
            cursor = line["id"]
            shown = f"{line['time'][:19].replace('T', ' ')}  {printable(line['message'])}"
            print(json.dumps(line) if as_json else shown, flush=True)
        if was_over:
            return
        time.sleep(_POLL)
