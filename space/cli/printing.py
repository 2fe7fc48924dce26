"""Tables for people, and JSON for scripts."""

import json
from typing import Annotated

import typer

from core.host.logs import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(titles: list[str], rows: list[list[object]]) -> None:
    lines = [titles, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def when(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""
