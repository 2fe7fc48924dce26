"""Selects the cases to run. A selected case always runs with all of its variants."""

import difflib
import fnmatch
from collections.abc import Iterable
from pathlib import Path

import msgspec

from conformance.runner.errors import CannotRun
from conformance.runner.text import line

SUITE = Path(__file__).parents[1]


class Selection(msgspec.Struct, frozen=True):
    essential: bool = False
    features: tuple[str, ...] = ()
    pattern: str | None = None
    extensions: bool = True

    def modules(self, suite: Path) -> list[Path]:
        return [path for name, path in _modules(suite).items() if name in (self.features or [name])]

    def takes(self, case_id: str, *, essential: bool, extension: bool) -> bool:
        pattern = f"*{self.pattern or ''}*".lower().replace(" ", "_")
        return (
            (essential or not self.essential)
            and (self.extensions or not extension)
            and fnmatch.fnmatchcase(case_id.lower(), pattern)
        )

    def __str__(self) -> str:
        words = ["essential cases" if self.essential else "all cases"]
        if self.features:
            words.append(f"of {', '.join(self.features)}")
        if self.pattern:
            words.append(f"that match '{self.pattern}'")
        if not self.extensions:
            words.append("without extensions")
        return " ".join(words)


def feature_of(module: Path) -> str:
    return module.stem.removeprefix("test_")


def features_named(typed: Iterable[str]) -> tuple[str, ...]:
    """Parses feature names. Each item of `typed` is one name or a comma-separated list."""
    known = list(_modules(SUITE))
    names = [name.strip().lower().replace("-", "_") for each in typed for name in each.split(",")]
    for name in names:
        if name not in known:
            nearest = "".join(
                f" Did you mean {n}?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise CannotRun(
                f"There is no feature '{line(name)}'.{nearest} The features: {', '.join(known)}."
            )
    return tuple(dict.fromkeys(names))


def _modules(suite: Path) -> dict[str, Path]:
    return {feature_of(path): path for path in sorted(suite.glob("test_*.py"))}
