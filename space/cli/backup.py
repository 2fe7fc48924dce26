"""`space backup` and `space restore`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from conformance.runner.session import on_interrupt
from core.admin import backup as backups
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from space.cli.options import with_settings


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
