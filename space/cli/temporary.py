"""A server that lasts for one command, in a process of its own."""

import asyncio
import contextlib
import dataclasses
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from starlette.types import ASGIApp

from conformance.runner.session import on_interrupt
from core.admin import setup
from core.host import checks, linux
from core.model.errors import HostError, SpaceError
from core.model.settings import Address, Settings
from core.sandboxes.create import Creator
from core.sandboxes.locks import Locks
from core.sandboxes.node import Node
from core.sandboxes.records import Records
from core.storage.data_dir import DataDir
from space import server
from space.migration.tally import Tally
from space.migration.tap import Tap
from space.parts import Parts

log = logging.getLogger(__name__)

_SCRATCH = "/var/tmp"  # /tmp is often in memory, and mounted nodev.
_STOP_SECONDS = 120


@dataclasses.dataclass
class Temporary:
    settings: Settings
    variables: dict[str, str]
    _process: BaseProcess
    _messages: Connection

    def stop(self) -> Tally | None:
        """Stops the server. Returns its tally of the clients' calls, unless it ended early."""
        self._process.terminate()
        tally = None
        with contextlib.suppress(EOFError):
            while self._messages.poll(_STOP_SECONDS):
                tally = self._messages.recv()
        self._process.kill()
        self._process.join()
        if isinstance(tally, str):
            log.error("The server failed: %s", tally)
        return tally if isinstance(tally, Tally) else None


@contextlib.contextmanager
def temporary_server(
    settings: Settings, *, keep: Path | None = None, watch: bool = False
) -> Iterator[Temporary]:
    """Listens on a free loopback port. Its data directory is `keep`, or else a temporary one."""
    checks.require_root()
    directory = keep or Path(tempfile.mkdtemp(prefix="space-run-", dir=_SCRATCH))
    settings = dataclasses.replace(settings, listen=Address("127.0.0.1", 0), public_url=None)
    settings = dataclasses.replace(settings, data_dir=directory, role="all", database_url=None)
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe(duplex=False)
    process = forking.Process(target=_serve, args=(settings, theirs, watch, keep is not None))
    temporary = Temporary(settings, {}, process, ours)
    with on_interrupt(_leave):
        process.start()
        try:
            theirs.close()
            temporary.variables = _first_message(ours)
            yield temporary
        finally:
            with on_interrupt(signal.SIG_IGN):  # A second Ctrl+C would leave mounts behind.
                temporary.stop()
                _clean_up(DataDir(directory), keep is not None)


def _first_message(messages: Connection) -> dict[str, str]:
    try:
        message: dict[str, str] | str = messages.recv()
    except EOFError:
        raise HostError("The server ended as it started.") from None
    if isinstance(message, str):
        raise HostError(message)
    return message


def _clean_up(data: DataDir, keep: bool) -> None:
    if not keep:
        setup.destroy(data)
    elif data.is_ours() and not data.is_served():
        if data.cgroup.children():
            log.warning("Sandboxes still run. `space destroy --data-dir %s` ends them.", data.path)
        else:
            setup.release(data)


def _leave(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


# The rest runs in the server's process.


def _serve(settings: Settings, messages: Connection, watch: bool, keep: bool) -> None:
    parent, tally = os.getppid(), Tally()
    os.setsid()  # Ctrl+C must reach only the command, which may need the server to clean up.
    linux.signal_at_parents_end(signal.SIGTERM)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def announce(variables: dict[str, str], is_first: bool) -> None:
        if settings.log_level == "info":  # Show the start-up, but no line for each sandbox.
            logging.getLogger("core.sandboxes").setLevel(logging.ERROR)
        messages.send(variables)

    @contextlib.asynccontextmanager
    async def around(app: ASGIApp, parts: Parts) -> AsyncIterator[ASGIApp]:
        tally.saves_memory = parts(Node).saves_memory
        records, abandon = parts(Records), parts(Creator).abandon
        older = {sandbox.id for sandbox in await records.own()}  # Only these outlive the run.
        yield Tap(app, tally.add) if watch else app
        await parts(Locks).drain()
        await asyncio.gather(*(abandon(s) for s in await records.own() if s.id not in older))

    if watch:  # The tap sees only what this process serves.
        settings = dataclasses.replace(settings, data_workers=0)
    try:
        setup.install_programs(setup.choose_runtime(settings)[0])
        server.serve(settings, announce, around)
    except (SpaceError, OSError) as error:
        messages.send(str(error))
    else:
        if os.getppid() == parent:
            messages.send(tally)
    finally:
        if os.getppid() != parent:
            _clean_up(DataDir(settings.data_dir), keep)
