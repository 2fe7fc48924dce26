"""Following a sandbox's or a build's log."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from core.host.logs import printable
from space.cli.printing import when
from space.cli.remote.client import Client, Json

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Wait for more, until it ends.")]

_POLL = 0.5


def read_log(client: Client, path: str, is_over: Callable[[], bool]) -> Iterator[Json]:
    cursor = ""
    while True:
        was_over = is_over()  # Asked before reading, so that the last lines are not missed.
        for line in client.items(path, cursor=cursor):
            cursor = line["id"]
            yield line
        if was_over:
            return
        time.sleep(_POLL)


def as_text(line: Json, *, as_json: bool) -> str:
    return json.dumps(line) if as_json else f"{when(line['time'])}  {printable(line['message'])}"
