"""The `space` command."""

import importlib
import os
import platform
import sys
from typing import Any

_CLIENTS = {
    "conformance": "conformance",
    "bench": "bench",
    "sandboxes": "remote.sandboxes",
    "templates": "remote.templates",
    "nodes": "remote.nodes",
}
"""Commands that can work on a server elsewhere, and the module that has each one's `app`."""


def main() -> None:
    name = "".join(sys.argv[1:2])
    # Before any import that needs Linux, so that elsewhere the user gets advice and no traceback.
    if sys.platform != "linux" and name not in _CLIENTS:
        sys.exit(
            f"space: SPACE runs on Linux, not {platform.system()}. "
            "Run it in an x86_64 Linux VM or on a server, and point the SDK at it. "
            f"What works here, with --url: {', '.join(f'`space {each}`' for each in _CLIENTS)}."
        )
    # Scripts call `space sandboxes` often, and the server's imports would take most of its time.
    if sys.platform != "linux" or name == "sandboxes":
        app = importlib.import_module(f"space.cli.{_CLIENTS[name]}").app
        _run(app, sys.argv[2:], prog_name=f"space {name}")
    else:
        app = importlib.import_module("space.cli.commands").app  # It notes the user's umask.
        os.umask(0o022)  # Images and mount points are for others too. Private files set a mode.
        _run(app)


def _run(app: Any, *arguments: Any, **options: Any) -> None:
    try:
        app(*arguments, **options)
    except Exception as error:
        from core.model.errors import SpaceError

        if not isinstance(error, SpaceError | OSError):
            raise
        sys.exit(f"space: {error}")
