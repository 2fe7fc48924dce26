"""Each language's names, and the command that starts its kernel."""

import sys
from dataclasses import dataclass
from pathlib import Path

from .errors import BadInput


@dataclass(frozen=True)
class Language:
    name: str
    family: str  # Languages of one family share a default context.
    command: tuple[str, ...]  # The connection file's path is appended to this.
    reports_children: bool = True  # Whether the kernel itself sends its child processes' output.


def _python(module: str) -> tuple[str, ...]:
    # -P, or a user's random.py in the working directory would stop the kernel from starting.
    return (sys.executable, "-P", "-m", f"{__package__}.kernels.{module}", "-f")


_NODE = ("node", "--no-warnings", str(Path(__file__).with_name("node") / "kernel.js"))

PYTHON = Language("python", "python", _python("python"))
JAVASCRIPT = Language("javascript", "javascript", _NODE, reports_children=False)
TYPESCRIPT = Language("typescript", "javascript", _NODE, reports_children=False)
BASH = Language("bash", "bash", _python("bash"))

FAMILIES = {language.family: language for language in (PYTHON, JAVASCRIPT, BASH)}
_BY_NAME = {**FAMILIES, "typescript": TYPESCRIPT, "js": JAVASCRIPT, "ts": TYPESCRIPT}


def named(name: str | None) -> Language:
    try:
        return _BY_NAME[(name or "python").strip().lower()]
    except KeyError:
        raise BadInput(
            f"There is no kernel for the language {name!r:.100}. "
            "Use python, javascript (js), typescript (ts) or bash."
        ) from None
