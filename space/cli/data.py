"""The commands that migrate, back up and restore what a server has stored."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from conformance.runner.session import on_interrupt
from core.admin import backup as backups
from core.model.settings import Settings, required
from core.storage.data_dir import DataDir
from core.teams.store import Teams
from space.cli.options import CLUSTER, with_settings
from space.records import with_database


@with_settings(*CLUSTER)
def migrate(settings: Settings) -> None:
    """Make or migrate a cluster's tables. Each server also does so when it starts."""
    required(settings, "database_url")
    with_database(settings, lambda database: Teams(database).names())  # Opening it migrates it.
    print("The database is up to date.")


@with_settings("data_dir")
@on_interrupt(signal.default_int_handler)  # SIGTERM and SIGHUP get the same clean-up as Ctrl+C.
def backup(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="A new file, such as space.backup.")],
) -> None:
    """Save keys, records, secrets, templates, snapshots and sandboxes, even while serving."""
    backups.back_up(data := DataDir(settings.data_dir), file)
    print(f"Wrote {file} ({file.stat().st_size >> 20} MiB), encrypted with {data.backup_key}.")
    print("Nothing else opens it. Keep a copy of that key off this machine, apart from backups.")


@with_settings("data_dir", "dedicated_disk")
@on_interrupt(signal.default_int_handler)
def restore(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="From `space backup`.")],
    key_file: Annotated[
        Path | None, typer.Option(help="Its key, if that is not backup-key in the data directory.")
    ] = None,
) -> None:
    """Fill an empty data directory from a backup."""
    data = DataDir(settings.data_dir)
    backups.restore(file, data, key_file or data.backup_key, dedicated_disk=settings.dedicated_disk)
    print(f"Restored {settings.data_dir}. Start `space serve` on it.")
