"""Running the host's programs."""

import collections
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from core.model.errors import HostError

# `sudo` and service managers often leave the administrator's directories off the PATH.
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LINES_IN_ERROR = 15


def _search_path() -> str:
    return f"{_SYSTEM_PATH}:{os.environ.get('PATH', '')}".rstrip(":")


def find(program: str) -> str | None:
    return shutil.which(program, path=_search_path())


def bare_environment() -> dict[str, str]:
    """An environment with nothing of the server's own, for programs that run near a sandbox."""
    return {"PATH": _search_path()}


def detached(stdin: int = DEVNULL, stdout: int = DEVNULL, stderr: int = DEVNULL) -> dict[str, Any]:
    """The `subprocess` options for a process that must outlive the server, even after Ctrl+C."""
    streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
    return {**streams, "env": bare_environment(), "cwd": "/", "start_new_session": True}


def python_command(module: str) -> list[str]:
    """A command that runs a module's `main` from this source tree, whatever `PYTHONPATH` says."""
    # Imports leave no garbage, and looking for it would take a quarter of their time.
    load = f"gc.disable(); import {module} as m; gc.freeze(); gc.enable()"
    program = f"import gc, sys; sys.path[:0] = [sys.argv.pop(1)]; {load}; m.main()"
    return [sys.executable, "-Ic", program, str(Path(__file__).parents[2])]


def run(*command: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    """Runs a short command and returns its output."""
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, cwd=cwd, env=bare_environment(), timeout=900
        )
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        raise HostError(f"{command[0]} did not run: {error}. Try `space doctor`.") from None
    if done.returncode:
        raise _failure(command[0], done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout


def run_verbose(
    *command: str | Path, report: Callable[[str], None], env: Mapping[str, str] | None = None
) -> None:
    """Runs a long command with the operator's environment (proxies, CAs), reporting each line."""
    last: collections.deque[str] = collections.deque(maxlen=_LINES_IN_ERROR)
    with subprocess.Popen(
        command,
        stdin=DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **bare_environment(), **(env or {})},
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            last.append(line)
            report(line.strip())
    if process.returncode:
        raise _failure(command[0], process.returncode, "".join(last))


def _failure(program: str | Path, status: int, output: str) -> HostError:
    tail = "\n".join(output.strip().splitlines()[-_LINES_IN_ERROR:])
    return HostError(f"{program} failed with status {status}:\n{tail}")
