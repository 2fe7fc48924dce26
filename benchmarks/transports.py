"""The official SDKs over each version of HTTP, and against the server of an earlier commit."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.comparison import Result, Target, compared
from benchmarks.rig import PROGRAMS, Rig
from core.storage.data_dir import DataDir
from e2b_compat.environment import TRUST_VARIABLES
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving

_ROOT = PROGRAMS.parents[1]
_MEBIBYTES = 64
_OPERATIONS = {"command": 300, "upload": 11, "download": 11, "output": 11}  # With their rounds.
_NO_SLOWER = Target(most=1.05)  # Two sides that are the same differ by up to so much.
_PYTHON = (sys.executable, PROGRAMS / "sdk_client.py", str(_MEBIBYTES))

Side = Callable[[str], float]  # Gives the milliseconds of one operation.


def http2(rig: Rig) -> Iterator[Result]:
    """Over TLS, with the SDKs' HTTP/2 on, as it is by default, and with it off."""
    (home := rig.scratch / "javascript").mkdir()
    (home / "node_modules").symlink_to(rig.environments.node_modules("npm-e2b", "e2b"))
    program = shutil.copy(PROGRAMS / "sdk_client.mjs", home)
    javascript = (rig.environments.node_bin / "node", program, str(_MEBIBYTES))
    with rig.server() as (server, _):
        url = server.url.replace("http://", "https://")
        trust = dict.fromkeys(TRUST_VARIABLES, str(DataDir(Path(server.data_dir)).client_ca_bundle))
        on = trust | {"E2B_API_URL": url, "E2B_SANDBOX_URL": url}
        off = on | {"E2B_HTTP_VERSION": "1.1"}
        for title, command, plain, target in (
            ("Python with HTTP/2 on", _PYTHON, _PYTHON, _NO_SLOWER),
            ("JavaScript with HTTP/2 on", javascript, javascript, _NO_SLOWER),
            ("Python made to use HTTP/2", (*_PYTHON, "only-http2"), _PYTHON, None),
        ):
            with _side(server, command, on) as ours, _side(server, plain, off) as floor:
                yield from _compare(f"{title}, against HTTP/1.1", ours, floor, target)


def against_the_baseline(rig: Rig) -> Iterator[Result]:
    """In the clear over HTTP/1.1. Both servers run from this checkout's packages."""
    (source := rig.scratch / "baseline").mkdir()
    archive = subprocess.check_output(["git", "-C", _ROOT, "archive", rig.baseline])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    host = ThisMachine()
    host.space = str(program := source / "space-of-then")
    program.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {ThisMachine.space} "$@"\n')
    program.chmod(0o755)
    subprocess.run([*rig.outside, program, "setup", "--runtime", "container"], check=True)
    with (
        rig.server() as (now, _),
        serving(host, "container") as then,
        _side(now, _PYTHON, {}) as ours,
        _side(then, _PYTHON, {}) as floor,
    ):
        yield from _compare(f"Python, against {rig.baseline}", ours, floor, _NO_SLOWER)


def _compare(title: str, ours: Side, floor: Side, target: Target | None) -> Iterator[Result]:
    for name, rounds in _OPERATIONS.items():
        both = compared(rounds, functools.partial(ours, name), functools.partial(floor, name))
        size = "" if name == "command" else f" of {_MEBIBYTES} MiB"
        yield Result(f"{title}: {name}{size}", "ms", *both, target)


@contextlib.contextmanager
def _side(
    server: Any, command: tuple[str | Path, ...], variables: dict[str, str]
) -> Iterator[Side]:
    """Each side is a process of its own, because an SDK has one pool of connections for all."""
    env, pipe = os.environ | server.env | variables, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True) as client:

        def milliseconds(operation: str) -> float:
            assert client.stdin
            assert client.stdout
            print(operation, file=client.stdin, flush=True)
            return 1000 * float(client.stdout.readline())

        yield milliseconds
