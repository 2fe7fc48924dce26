"""Taking turns between the sides of a comparison, and a result with its target."""

import dataclasses
import statistics
from collections.abc import Callable

from conformance.bench.measures import timed

Trial = Callable[[], float]


@dataclasses.dataclass(frozen=True)
class Target:
    least: float = 0
    most: float | None = None

    def __str__(self) -> str:
        return f"at least {self.least:g}" if self.least else f"at most {self.most:,g}"

    def is_met_by(self, score: float) -> bool:
        return score >= self.least if self.most is None else score <= self.most


@dataclasses.dataclass(frozen=True)
class Result:
    """With a `floor`, the target is for the ratio to that. Without one it is for `ours` itself."""

    name: str
    unit: str
    samples: int
    ours: float
    floor: float | None = None
    target: Target | None = None

    @property
    def score(self) -> float:
        return self.ours / self.floor if self.floor else self.ours

    @property
    def is_missed(self) -> bool:
        return self.target is not None and not self.target.is_met_by(self.score)

    def __str__(self) -> str:
        text = f"{self.name} (n={self.samples}): {self.ours:,.2f} {self.unit}"
        if self.floor:
            text += f" against {self.floor:,.2f}, a ratio of {self.score:.2f}"
        if self.target:
            text += f". Target {self.target}: {'MISSED' if self.is_missed else 'met'}"
        return text


def milliseconds(call: Callable[[], object]) -> Trial:
    return lambda: 1000 * timed(call)[0]


def rate(amount: float, call: Callable[[], object]) -> Trial:
    return lambda: amount / timed(call)[0]


def compared(rounds: int, ours: Trial, floor: Trial) -> tuple[int, float, float]:
    """The samples, `ours` and `floor` of a `Result`."""
    first, second = medians(rounds, ours, floor)
    return rounds, first, second


def medians(rounds: int, *sides: Trial) -> list[float]:
    """Each side has a turn in every round, so that a change in the machine's load hits all alike.

    One more round goes first and is not counted.
    """
    table = [[side() for side in sides] for _ in range(1 + rounds)][1:]
    return [statistics.median(column) for column in zip(*table, strict=True)]
