"""Keeps the latest results in `figures.json`, and writes the docs' tables and plot from them.

A page asks for a table with a line `<!-- KIND: BENCHMARK... -->`, and `<!-- end -->` further down.
`python -m benchmarks.figures` writes what lies between the two again.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from benchmarks import plot
from benchmarks.comparison import Result

_ROOT = Path(__file__).parents[1]
_SAVED = Path(__file__).with_name("figures.json")
_PLOT = _ROOT / "docs/performance.svg"
_PLOTTED = "hit", "miss", "burst", "interpreter", "command", "crowd", "transfers", "splice", "https"
_REGION = re.compile(r"^<!-- (\w+): ([\w -]+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


class Run(msgspec.Struct):
    machine: str
    results: list[Result]


def record(benchmark: str, run: Run) -> None:
    saved = msgspec.json.encode(dict(sorted((_load() | {benchmark: run}).items())))
    _SAVED.write_bytes(msgspec.json.format(saved, indent=1) + b"\n")


def pages() -> dict[Path, str]:
    """Returns what each file should hold."""
    runs = _load()

    def fill(region: re.Match[str]) -> str:
        lines = _KINDS[region[1]]([runs[name] for name in region[2].split()])
        return "\n".join([region[0].partition("\n")[0], *lines, "<!-- end -->"])

    found = _ROOT / "README.md", *(_ROOT / "docs").glob("*.md")
    picture = plot.svg(_results(runs[name] for name in _PLOTTED))
    return {page: _REGION.sub(fill, page.read_text()) for page in found} | {_PLOT: picture}


def write_pages() -> None:
    for page, text in pages().items():
        page.write_text(text)


def _load() -> dict[str, Run]:
    return msgspec.json.decode(_SAVED.read_bytes(), type=dict[str, Run])


def _table(runs: Sequence[Run]) -> Iterator[str]:
    yield from _head("Measure", "Samples", "SPACE", "Baseline", "Ratio", "Target")
    for each in _results(runs):
        both = (_number(each.floor), f"{each.score:.2f}") if each.floor else ("", "")
        target = str(each.target or "").capitalize() + ": **missed**" * each.is_missed
        ours = f"{_number(each.ours)} {each.unit}".strip()
        yield _row(each.name, f"{each.samples:,}", ours, *both, target)
    yield from _machines(runs)


def _grid(runs: Sequence[Run]) -> Iterator[str]:
    """For results whose names are `ROW: COLUMN`. It has only their scores, with misses in bold."""
    rows: dict[str, dict[str, str]] = {}
    for each in _results(runs):
        row, _, column = each.name.rpartition(": ")
        score = f"{each.score:.2f}" if each.floor else f"{_number(each.ours)} {each.unit}"
        rows.setdefault(row, {})[column] = f"**{score}**" if each.is_missed else score
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    yield from _head("", *(column for column in columns))
    for name, cells in rows.items():
        yield _row(name, *(cells.get(column, "") for column in columns))
    yield from _machines(runs)


def _headline(runs: Sequence[Run]) -> Iterator[str]:
    hit, command, memory = (_number(run.results[0].ours) for run in runs)
    yield "With the container runtime on two cores, creating a sandbox and running its first"
    yield f"command takes {hit} ms. Each further command takes {command} ms, and an idle sandbox"
    yield f"uses {memory} MiB."


def _results(runs: Iterable[Run]) -> list[Result]:
    return [result for run in runs for result in run.results]


def _machines(runs: Sequence[Run]) -> Iterator[str]:
    yield ""
    yield f"Measured on {' and on '.join(dict.fromkeys(run.machine for run in runs))}."


def _head(*titles: str) -> list[str]:
    return [_row(*titles), "|" + "---|" * len(titles)]


def _row(*cells: str) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def _number(value: float) -> str:
    places = 0 if abs(value) >= 100 or value == round(value) else 1 if abs(value) >= 2 else 2
    return f"{value:,.{places}f}"


_KINDS: dict[str, Callable[[Sequence[Run]], Iterator[str]]] = {
    "table": _table,
    "grid": _grid,
    "headline": _headline,
}

if __name__ == "__main__":
    write_pages()
