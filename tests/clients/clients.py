"""The clients in the matrix, and the features that each kind is tried on.

A scenario program takes a feature's name. It prints `pass`, or `n/a` if the client has no such
feature. Anything else is a failure.
"""

import dataclasses
import json
import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

SCENARIOS = Path(__file__).with_name("scenarios")


@dataclasses.dataclass(frozen=True)
class Installed:
    version: str
    command: tuple
    path: str = os.defpath


@dataclasses.dataclass(frozen=True)
class PythonClient:
    title: str
    package: str
    scenarios: str
    series: str | None = None  # None for the newest.

    def install(self, environments, home):
        requirement = f"{self.package}=={self.series}.*" if self.series else self.package
        name = f"{self.package}-{self.series or 'newest'}"
        venv = environments.python(name, environments.pin(requirement))
        (found,) = metadata.distributions(name=self.package, path=[*venv.glob("lib/*/site-*")])
        return Installed(found.version, (venv / "bin/python", "-B", SCENARIOS / self.scenarios))


@dataclasses.dataclass(frozen=True)
class NodeClient:
    title: str
    package: str
    scenarios: str

    def install(self, environments, home):
        """Makes `home` a project, since Node looks for packages beside the file that imports."""
        modules = environments.node_modules(f"npm-{Path(self.package).name}", self.package)
        shutil.copytree(SCENARIOS, home, dirs_exist_ok=True)
        (home / "node_modules").symlink_to(modules)
        version = json.loads((modules / self.package / "package.json").read_text())["version"]
        interpreter = sys.executable if self.scenarios.endswith(".py") else "node"
        path = f"{modules}/.bin:{environments.node_bin}:{os.defpath}"
        return Installed(version, (interpreter, home / self.scenarios), path)


@dataclasses.dataclass(frozen=True)
class Kind:
    """One table of the matrix."""

    title: str
    server: str  # The fixture that its clients talk to.
    clients: tuple
    features: tuple


JAVASCRIPT_SDK = NodeClient("JS, newest", "e2b", "sdk.mjs")
SDKS = Kind(
    "`e2b`",
    "empty_server",
    (
        PythonClient("Python, newest", "e2b", "sdk.py"),
        *(PythonClient(f"Python {old}", "e2b", "sdk.py", old) for old in ("2.45", "2.31", "2.21")),
        JAVASCRIPT_SDK,
    ),
    (
        "Create, list, kill",
        "Timeouts",
        "Commands",
        "Standard input",
        "Closing standard input",
        "PTY",
        "Files",
        "File metadata",
        "Watching",
        "Signed URLs",
        "Ports",
        "Concurrent async calls",
        "Pause and resume",
        "Auto-pause and auto-resume",
        "Snapshots",
        "Fork",
        "Network policy",
        "Network updates",
        "Header rules",
        "Secrets",
        "Volumes",
        "Metrics",
        "Template builds",
        "Error classes",
    ),
)
INTERPRETERS = Kind(
    "Code interpreter",
    "interpreters",
    (
        PythonClient("Python, newest", "e2b-code-interpreter", "interpreter.py"),
        NodeClient("JS, newest", "@e2b/code-interpreter", "interpreter.mjs"),
    ),
    (
        "Cells and their state",
        "Streamed output",
        "Errors and timeouts",
        "Charts and tables",
        "Languages",
        "Contexts",
        "Variables",
        "Pause and resume",
    ),
)
CLI = Kind(
    "`@e2b/cli`",
    "empty_server",
    (NodeClient("Newest", "@e2b/cli", "cli.py"),),
    (
        "sandbox create",
        "sandbox list",
        "sandbox info",
        "sandbox exec",
        "sandbox connect",
        "sandbox logs",
        "sandbox metrics",
        "sandbox pause",
        "sandbox resume",
        "sandbox snapshot",
        "sandbox kill",
        "template create",
        "template list",
        "template publish",
        "template delete",
        "template migrate",
    ),
)
KINDS = (SDKS, INTERPRETERS, CLI)
