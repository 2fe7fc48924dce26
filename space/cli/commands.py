"""The commands that run and look after a server. At the end is the list of all commands."""

import shlex
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from conformance.runner.session import on_interrupt
from core.admin import backup as backups
from core.admin import setup as host_setup
from core.admin.keys import first_api_key
from core.host import checks
from core.model.errors import HostError
from core.model.settings import FIELDS, Settings, required
from core.storage.data_dir import DataDir
from core.teams.store import Teams
from e2b_compat import environment
from space import server
from space.cli import audit, bench, conformance, run, secrets, systemd, teams
from space.cli.options import CLUSTER, RECORDS, with_settings
from space.cli.remote import nodes, sandboxes, templates
from space.cluster import api, node
from space.records import with_database

_HOST_SETTINGS = ("data_dir", "cache_dir", "runtime", "firecracker_dir")


@with_settings(*FIELDS)
def serve(settings: Settings) -> None:
    """Serve sandboxes. Each flag is also a SPACE_* variable and a key in the --config file."""

    def announce(variables: Mapping[str, str]) -> None:
        if systemd.output_is_the_journal():  # A key must not end up in the journal.
            print("SPACE is ready. `space env` prints your program's variables.", flush=True)
        else:
            print("\nSPACE is ready. Give your program these variables:\n")
            _print_exports(variables)
        systemd.report_ready()

    if settings.role == "api":
        api.serve(settings)
    elif settings.role == "node":
        node.serve(settings)
    else:
        server.serve(settings, announce)


@with_settings(*RECORDS, "public_url")
def env(settings: Settings) -> None:
    """Print the variables that point an E2B SDK at the server, for `eval`."""
    data = DataDir(settings.data_dir)
    source = first_api_key(settings) if settings.database_url else data.first_api_key
    key = with_database(settings, lambda database: Teams(database).first_key(source))
    if not (settings.database_url or data.url.exists()):
        raise HostError(f"The server on {data.path} is still starting. Try again once it is ready.")
    url = required(settings, "public_url") if settings.database_url else data.url.read_text()
    _print_exports(environment.for_client(url, key, data.client_ca_bundle))


@with_settings(*CLUSTER)
def migrate(settings: Settings) -> None:
    """Make or migrate a cluster's tables. Each server also does so when it starts."""
    required(settings, "database_url")
    with_database(settings, lambda database: Teams(database).names())  # Opening it migrates it.
    print("The database is up to date.")


@with_settings(*_HOST_SETTINGS)
def doctor(settings: Settings) -> None:
    """Check this machine, and say how to mend what is wrong."""
    try:
        runtime, why_containers = host_setup.choose_runtime(settings)
    except HostError:  # Reading the data directory takes root, which is one of the checks.
        checks.require_root()
        raise
    print(f"Runtime: {runtime}" + (f", because {why_containers}" if why_containers else ""))
    results = list(checks.all_checks(settings, runtime))
    for check in results:
        print(
            f"ok    {check.subject}" if check.passed else f"FAIL  {check.subject}: {check.remedy}"
        )
    if not all(check.passed for check in results):
        raise typer.Exit(1)


@with_settings(*_HOST_SETTINGS)
def setup(
    settings: Settings,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Rebuild the images from Debian's newest packages.")
    ] = False,
    images_only: Annotated[
        bool, typer.Option("--images-only", help="Build --runtime's images for another machine.")
    ] = False,
) -> None:
    """Install the host programs that are missing, and build the images."""
    if images_only:
        checks.require_root()
        host_setup.build_images(settings, host_setup.choose_runtime(settings)[0], refresh=refresh)
        return
    runtime = host_setup.prepare(settings, refresh=refresh)
    print(f"This machine is ready for the {runtime} runtime.")


@with_settings("data_dir")
def destroy(
    settings: Settings, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Kill a data directory's sandboxes, and remove its mounts, cgroups, keys and files."""
    checks.require_root()
    if not yes:
        typer.confirm(f"Delete {settings.data_dir}, with every sandbox and key in it?", abort=True)
    host_setup.destroy(DataDir(settings.data_dir))
    print(f"Removed {settings.data_dir}.")


@with_settings("data_dir")
@on_interrupt(signal.default_int_handler)  # SIGTERM and SIGHUP get the same clean-up as Ctrl+C.
def backup(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="A new file, such as space.tar.zst.")],
) -> None:
    """Save keys, records, secrets, templates, snapshots and sandboxes, even while serving."""
    backups.back_up(DataDir(settings.data_dir), file)
    megabytes = file.stat().st_size >> 20
    print(f"Wrote {file} ({megabytes} MiB). It holds the keys to every secret: keep it private.")


@with_settings("data_dir", "dedicated_disk")
@on_interrupt(signal.default_int_handler)
def restore(
    settings: Settings, file: Annotated[Path, typer.Argument(help="From `space backup`.")]
) -> None:
    """Fill an empty data directory from a backup."""
    backups.restore(file, DataDir(settings.data_dir), dedicated_disk=settings.dedicated_disk)
    print(f"Restored {settings.data_dir}. Start `space serve` on it.")


def _print_exports(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    if "E2B_API_KEY" not in variables:
        print("# The first key was revoked or deleted. Get E2B_API_KEY from `space keys create`.")
    sys.stdout.flush()


app = typer.Typer(help="A self-hosted sandbox server for the E2B SDKs.", no_args_is_help=True)
app.add_typer(conformance.app, name="conformance")
app.add_typer(teams.keys_app, name="keys")
app.add_typer(teams.quotas_app, name="quotas")
app.add_typer(sandboxes.app, name="sandboxes")
app.add_typer(secrets.app, name="secrets")
app.add_typer(templates.app, name="templates")
for command in (audit.audit, backup, restore, bench.bench, systemd.unit, nodes.nodes):
    app.command()(command)
# In `space run pytest -x`, the flag belongs to pytest even without `--`.
app.command(context_settings={"allow_interspersed_args": False})(run.run)
for command in (serve, env, migrate, doctor, setup, destroy):
    app.command()(command)
