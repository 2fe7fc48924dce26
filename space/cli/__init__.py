"""The `space` command. Its modules parse flags, call an operation, and print the result.

`commands` registers every command, and has those that look after a server. `teams` has keys and
quotas, `remote` has those that call the native API, and the rest have modules of their own names.
`options` and `printing` are shared by all of them. `temporary` is the server that `run`, `bench`
and `conformance` start, `targets` chooses between that and a URL, and `invoker` acts as the user
who ran sudo.
"""

import gc
import importlib
import os
import platform
import sys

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
    # This comes before any import that needs Linux, so that the user gets advice, not a traceback.
    if sys.platform != "linux" and name not in _CLIENTS:
        sys.exit(
            f"space: SPACE runs on Linux, not {platform.system()}. "
            "Run it in an x86_64 Linux VM or on a server, and point the SDK at it. "
            f"What works here, with --url: {', '.join(f'`space {each}`' for each in _CLIENTS)}."
        )
    gc.disable()  # Imports leave no garbage, and looking for it would take a quarter of their time.
    # Scripts call `space sandboxes` often, and the server's imports would take most of its time.
    if sys.platform != "linux" or name == "sandboxes":
        app = importlib.import_module(f"space.cli.{_CLIENTS[name]}").app
        invocation = {"args": sys.argv[2:], "prog_name": f"space {name}"}
    else:
        app = importlib.import_module("space.cli.commands").app  # This saves the user's umask.
        os.umask(0o022)  # Other users need images and mount points. Private files set their mode.
        invocation = {}
    gc.freeze()
    gc.enable()
    app.pretty_exceptions_enable = False
    try:
        app(**invocation)
    except Exception as error:
        from core.model.errors import SpaceError

        if not isinstance(error, SpaceError | OSError):
            raise
        sys.exit(f"space: {error}")
