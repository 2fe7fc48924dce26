"""`space run`: a team's own program against a temporary server, and a report on how it went."""

import contextlib
import dataclasses
import functools
import json
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from core.admin import audit
from core.builds.public.interpreter.template import INTERPRETER
from core.host.logs import printable
from core.model import clock
from core.model.errors import HostError, SpaceError
from core.model.settings import CLUSTER_ONLY, FIELDS, Settings
from core.storage.data_dir import DataDir
from core.storage.database import Database
from space.cli import prebuilding
from space.cli.invoker import WITH_SUDO, Invoker
from space.cli.options import with_settings
from space.cli.temporary import Temporary, temporary_server
from space.migration import diverting, hosted
from space.migration.findings import Finding, refusal_at_the_gateway
from space.migration.tally import Tally
from space.records import with_database

log = logging.getLogger(__name__)

_CHOSEN_HERE = ("listen", "public_url", "data_dir", "tls", "tls_cert", "tls_key", *CLUSTER_ONLY)


@with_settings(*(name for name in FIELDS if name not in _CHOSEN_HERE))
def run(
    settings: Settings,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    interpreter: Annotated[
        bool, typer.Option("--interpreter", help="Build the code interpreter first.")
    ] = False,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep templates and secrets here for the next run."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report here too, as JSON.")
    ] = None,
) -> None:
    """Run your E2B program or tests against a temporary server, and report what differs."""
    if os.geteuid() != 0:
        raise HostError(f"Only the server needs root. Put this before `space run`: {WITH_SUDO}")
    invoker, began = Invoker.find(), clock.now()
    with invoker.acting():
        exemptions = diverting.exemptions(os.environ, Path())
    # The server uses TLS, because most programs put https:// before `get_host()`.
    settings = dataclasses.replace(settings, tls="local", tls_cert=None, tls_key=None)
    prebuild = dict.fromkeys([*settings.prebuild, *([INTERPRETER.name] if interpreter else [])])
    settings = dataclasses.replace(settings, prebuild=())  # They are followed here instead.
    with (
        _opened_for(invoker, report) as json_file,
        temporary_server(settings, keep=keep and keep.resolve(), watch=True) as server,
    ):
        for name in prebuild:
            prebuilding.build(server.settings, name)
        status, stopped = _run_against(server, invoker, command, exemptions)
        if (tally := server.stop()) is None:
            log.error("The server ended early, so there is no report.")
            raise typer.Exit(status or 1)
        for refusal in stopped:
            tally.refuse(refusal)
        try:
            with_database(server.settings, lambda database: _add_egress(database, tally, began))
            if json_file:
                json_file.write(json.dumps(tally.as_json(status), indent=2).encode())
        except (SpaceError, OSError) as error:
            log.error("The report is incomplete: %s", error)
            status = status or 1
        text = "\n".join(["", *map(printable, tally.lines()), ""])
        with contextlib.suppress(OSError):  # The reader may have exited, as `head` does.
            os.write(sys.stderr.fileno(), text.encode())
    raise typer.Exit(status)


def _run_against(
    server: Temporary, invoker: Invoker, command: list[str], variables: dict[str, str]
) -> tuple[int, list[Finding]]:
    """Returns the command's exit status, and the calls to hosted E2B that were stopped."""
    data = DataDir(server.settings.data_dir)
    with hosted.barrier() as barrier:
        with data.client_ca_bundle.open("a") as bundle:
            bundle.write(barrier.certificate)
        confined = functools.partial(diverting.with_names, barrier.address, data.path)
        return invoker.run(command, variables | server.variables, confined), barrier.refused


def _opened_for(
    invoker: Invoker, path: Path | None
) -> contextlib.AbstractContextManager[BinaryIO | None]:
    """Opens the report before the run, so that a long run never ends with nowhere to write."""
    with invoker.acting():
        return path.open("wb", buffering=0) if path else contextlib.nullcontext()


async def _add_egress(database: Database, tally: Tally, since: int) -> None:
    async for line in audit.read(database):
        if line.decision.time >= since and (refusal := refusal_at_the_gateway(line.decision)):
            tally.refuse(refusal)
