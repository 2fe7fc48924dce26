"""Each language's names, and the command that starts its kernel."""

import sys
from dataclasses import dataclass
from pathlib import Path

from . import assignments
from .errors import BadInput


@dataclass(frozen=True)
class Language:
    name: str
    family: str  # Languages of one family share a default context.
    command: tuple[str, ...]  # The connection file's path is appended to this.
    reports_children: bool = True  # Whether the kernel itself sends its child processes' output.
    assigning: str | None = None  # The code that sets a run's variables, if the kernel does not.
    is_on_the_jvm: bool = False  # There, ZeroMQ has no Unix sockets, and SIGINT ends the process.
    splits_lines: bool = False  # Whether a line and its end are separate outputs, as on E2B.


def _python(module: str) -> tuple[str, ...]:
    # -P, or a user's random.py in the working directory would stop the kernel from starting.
    return (sys.executable, "-P", "-m", f"{__package__}.kernels.{module}", "-f")


_NODE = ("node", "--no-warnings", str(Path(__file__).with_name("node") / "kernel.js"))
_R = ("R", "--no-echo", "-e", "IRkernel::main()", "--args")
_JJAVA = Path(sys.prefix, "share/jupyter/kernels/java")
_JAVA = ("java", "-jar", str(_JJAVA / "jjava-launcher.jar"), str(_JJAVA / "jjava.jar"))

PYTHON = Language("python", "python", _python("python"))
JAVASCRIPT = Language("javascript", "javascript", _NODE, reports_children=False)
TYPESCRIPT = Language("typescript", "javascript", _NODE, reports_children=False)
BASH = Language("bash", "bash", _python("bash"))
R = Language("r", "r", _R, reports_children=False, assigning=assignments.IN_R)
JAVA = Language(
    *("java", "java", _JAVA),
    reports_children=False,
    assigning=assignments.IN_JAVA,
    is_on_the_jvm=True,
    splits_lines=True,
)

FAMILIES = {language.family: language for language in (PYTHON, JAVASCRIPT, BASH, R, JAVA)}
_BY_NAME = {**FAMILIES, "typescript": TYPESCRIPT, "js": JAVASCRIPT, "ts": TYPESCRIPT}


def named(name: str | None) -> Language:
    try:
        return _BY_NAME[(name or "python").strip().lower()]
    except KeyError:
        raise BadInput(
            f"There is no kernel for the language {name!r:.100}. "
            "Use python, javascript (js), typescript (ts), r, java or bash."
        ) from None
