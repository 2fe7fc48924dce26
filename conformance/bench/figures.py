"""Summarises samples as a median and percentiles, and renders those as a table or JSON."""

import math
import statistics
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

import msgspec
from rich import box
from rich.table import Column, Table

FORMAT = 1


def percentile(samples: Sequence[float], percent: int) -> float:
    """Uses the nearest-rank method, so the result is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


class Figure(msgspec.Struct, frozen=True):
    """Percentiles describe the slow end. For a rate, 90% of transfers reached `p90` or more."""

    name: str
    unit: Literal["ms", "MiB/s"]
    samples: int
    median: float
    p90: float
    p99: float

    @classmethod
    def of(cls, name: str, seconds: Sequence[float], mebibytes: int | None = None) -> Self:
        times = statistics.median(seconds), percentile(seconds, 90), percentile(seconds, 99)
        values = (round(mebibytes / time if mebibytes else time * 1000, 2) for time in times)
        return cls(name, "MiB/s" if mebibytes else "ms", len(seconds), *values)


class Failure(msgspec.Struct, frozen=True):
    measure: str
    reason: str


class Results(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT
    server_url: str
    sdk_version: str
    template: str
    started_at: datetime
    machine: str | None = None  # Known only for a temporary server.
    figures: list[Figure] = []
    failures: list[Failure] = []

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def to_table(self) -> Table:
        numbers = (Column(title, justify="right") for title in ("Samples", "Median", "P90", "P99"))
        table = Table("Measure", *numbers, "Unit", box=box.SIMPLE_HEAD, show_edge=False)
        table.caption = self.machine
        for each in self.figures:
            values = (f"{value:,.1f}" for value in (each.median, each.p90, each.p99))
            table.add_row(each.name, str(each.samples), *values, each.unit)
        return table
