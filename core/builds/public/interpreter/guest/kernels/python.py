"""IPython's kernel, with a run's variables, rich results, and fresh randomness in each clone."""

import contextlib
import functools
import importlib
import json
import os
import random
import ssl
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from ..environment import CloneWatch
from . import rich_results


class PythonKernel(IPythonKernel):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._clone_watch = CloneWatch()
        rich_results.install(self.shell)
        # IPython's exit() would end the kernel a moment later, in the middle of another cell.
        self.shell.ask_exit = sys.exit
        self.session.pack = functools.partial(_pack, self.session.pack)

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Any = None,
        allow_stdin: bool = False,
    ) -> Any:
        if changes := self._clone_watch.changes():
            _apply(changes)
            _reseed()
            with contextlib.suppress(OSError):  # A volume may have been mounted over it since.
                os.chdir(os.getcwd())
        if "" not in sys.path:  # `-P` left the working directory out while the kernel started.
            sys.path.insert(0, "")
        importlib.invalidate_caches()  # A command may just have installed a package.
        variables = self.get_parent()["metadata"].get("variables", {})
        before = {name: os.environ.get(name) for name in variables}
        try:
            _apply(variables)
            return await super().do_execute(
                code, silent, store_history, user_expressions, allow_stdin
            )
        finally:
            _apply(before)


def _pack(usual: Callable[[Any], bytes], part: Any) -> bytes:
    try:
        return usual(part)
    except UnicodeEncodeError:  # A lone surrogate. The message, perhaps an error, would be lost.
        return json.dumps(part, default=str).encode()


def _apply(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in changes:
        time.tzset()


def _reseed() -> None:
    random.seed()
    ssl.RAND_add(os.urandom(32), 32)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


if __name__ == "__main__":
    config = Config()
    config.HistoryManager.enabled = False  # History is kept on disk, and cells may hold secrets.
    config.InteractiveShell.colors = "nocolor"
    config.PlainTextFormatter.max_seq_length = 0
    IPKernelApp.launch_instance(kernel_class=PythonKernel, config=config)
