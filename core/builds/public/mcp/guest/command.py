"""The program `mcp-gateway`. The SDK waits 60 s for it to end, and shows its stderr if it fails."""

import argparse
import asyncio
import contextlib
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO

import msgspec

from . import config, installing
from .config import Problem, Server

TOKEN = Path("/etc/mcp-gateway/.token")  # A client that reconnects reads this.
LOG = Path("/var/log/mcp-gateway/gateway.log")
_LOCK = Path("/run/mcp-gateway.pid")  # The daemon holds a lock on it for as long as it lives.


def main() -> None:
    parser = argparse.ArgumentParser("mcp-gateway", description="Serves MCP servers on port 50005.")
    parser.add_argument("--config", metavar="JSON", help="the servers to start, with settings")
    pull = parser.add_subparsers().add_parser("pull", help="install servers, and start nothing")
    pull.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    try:
        if "names" in arguments:
            for server in list(map(config.listed, arguments.names)):
                asyncio.run(installing.install(server))
        elif arguments.config is None:
            parser.error("give --config or pull")
        else:
            _start(config.parse(arguments.config))
    except (Problem, OSError, ValueError) as problem:
        sys.exit(str(problem))


def _start(servers: list[Server]) -> None:
    if not (token := os.environ.pop("GATEWAY_ACCESS_TOKEN", "")):
        raise Problem("Set GATEWAY_ACCESS_TOKEN to the token that clients must send.")
    for file in (TOKEN, LOG):
        file.parent.mkdir(mode=0o700, exist_ok=True)
    TOKEN.write_text(token)
    with _LOCK.open("a+") as lock, LOG.open("a") as log:
        _end_the_last_daemon(lock)
        daemon = subprocess.Popen(
            [sys.executable, "-I", "-m", f"{__package__}.daemon"],
            stdin=subprocess.PIPE,  # Settings hold keys, which arguments would show to any user.
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
        lock.write(str(daemon.pid))
    assert daemon.stdin
    assert daemon.stdout
    with daemon.stdin:
        daemon.stdin.write(msgspec.json.encode([token, servers]))
    if (report := daemon.stdout.read().decode()) != "ready":
        raise Problem(report or f"The gateway ended:\n{LOG.read_text()[-installing.QUOTED :]}")


def _end_the_last_daemon(lock: IO[str]) -> None:
    """A sandbox that comes from a snapshot may have its source's daemon, with the old token."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(_LOCK.read_text()), signal.SIGKILL)  # Its servers end with their input.
        fcntl.flock(lock, fcntl.LOCK_EX)
    lock.truncate(0)


if __name__ == "__main__":
    main()
