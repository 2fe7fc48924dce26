"""Tables for people, and JSON for scripts."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from core.host.logs import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Wait for more, until it ends.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=vars))


def print_listing(
    found: object, titles: Sequence[str], rows: Iterable[Iterable[object]], *, as_json: bool
) -> None:
    """Prints either `found` as JSON, or its `rows` as a table."""
    if as_json:
        print_json(found)
        return
    lines = [titles, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_log(lines: Iterable[Mapping[str, Any]], *, as_json: bool) -> None:
    for line in lines:
        text = f"{when(line['time'])}  {printable(line['message'])}"
        print(json.dumps(line) if as_json else text, flush=True)


def when(time: str | None) -> str:
    """Shortens one of the API's times to the date and the second."""
    return time[:19].replace("T", " ") if time else ""


def remark(text: str) -> None:
    """For a person only, since a script may take both streams together for the result."""
    if sys.stdout.isatty():
        print(text, file=sys.stderr)
