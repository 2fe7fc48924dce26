"""The `space` command. Its modules parse flags, call an operation, and print the result.

`commands` lists every command with its module. Those in `remote` call the native API, which
`in_process` can serve for the operator's commands. `options` and `printing` are shared by all of
them. `temporary` is the server that `run`, `bench` and
`conformance` start, `targets` chooses between that and a URL, and `invoker` acts as the user who
ran sudo.
"""

import gc
import os
import platform
import sys

from space.cli.commands import CLIENTS, COMMANDS, app_with


def main() -> None:
    name = "".join(sys.argv[1:2])
    # This comes before any import that needs Linux, so that the user gets advice, not a traceback.
    if sys.platform != "linux" and name not in CLIENTS:
        sys.exit(
            f"space: SPACE runs on Linux, not {platform.system()}. "
            "Run it in an x86_64 Linux VM or on a server, and point the SDK at it. "
            f"What works here, with --url: {', '.join(f'`space {each}`' for each in CLIENTS)}."
        )
    gc.disable()  # Imports leave no garbage, and looking for it would take a quarter of their time.
    app = app_with([name] if name in COMMANDS else COMMANDS)  # This saves the user's umask.
    gc.freeze()
    gc.enable()
    if name != "sandboxes":  # That one copies files for the user.
        os.umask(0o022)  # Other users need images and mount points. Private files set their mode.
    try:
        app()
    except Exception as error:
        from core.model.errors import SpaceError

        if not isinstance(error, SpaceError | OSError):
            raise
        sys.exit(f"space: {error}")
