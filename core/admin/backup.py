"""Copying a data directory into an archive, whether or not it is being served, and back.

The server makes files before a record refers to them, and removes them only once none does. So
while nobody can write a record, all that the records name exists, and hard links can hold on to it.
Running sandboxes flush their disks, and give those alone. To a server, a restore looks like a
restart of the host.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from core.admin import archive
from core.host import files, linux, programs, progress
from core.machines import flushing
from core.machines.checkpoints.checkpoint import DISK, MANIFEST, Checkpoint
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import HostError, Unrestorable
from core.model.states import State
from core.storage import sharing
from core.storage.data_dir import DataDir
from core.storage.room import RESERVE, Room
from core.storage.sqlite import Sqlite
from core.storage.store import Store
from core.templates.model import Status

log = logging.getLogger(__name__)

_LOCK_SECONDS = 60


def back_up(data: DataDir, file: Path) -> None:
    runtime = data.require_used()
    _check_destination(data, file)
    with _workspace(data) as workspace, files.staged_file(file) as draft:
        copy = DataDir(workspace / "copy")
        try:
            _flush_the_running(data)
            _gather(data, copy, workspace / "live")
        except sqlite3.Error as error:
            raise HostError(f"Cannot copy {data.database}: {error}.") from None
        sharing.take_apart(copy.store)
        size = int(programs.run("du", "--summarize", "--block-size=1", copy.path).split()[0])
        header = archive.Header(archive.FORMAT, runtime, size)
        with progress.step(f"Writing {file}") as report:
            archive.pack(copy.path, header, draft, lambda done: report(_share(done, size)))
        _check_destination(data, file)


def restore(file: Path, data: DataDir, *, dedicated_disk: bool) -> None:
    header = archive.read_header(file)
    with data.restoring(header.runtime), progress.step(f"Restoring {file}") as report:
        store = Store(data, dedicated_disk=dedicated_disk)
        if (room := store.room.left()) < header.size:
            raise HostError(
                f"The backup needs {header.size >> 20} MiB, and {data.path} has room for "
                f"{room >> 20}. Free some space, or put --data-dir on a larger disk."
            )

        def keep_ahead(done: int) -> None:
            store.room.grow()
            report(_share(done, header.size))

        data.database.parent.mkdir()
        linux.overwrite_in_place(data.database.parent)
        archive.unpack(file, data.path, keep_ahead)
        Sqlite(data.database).close()  # Refuses the records of a later release.
        if header.format > 1:
            sharing.put_together(data.store)
        data.restored.touch()
        for directory in (data.store, data.path):
            with linux.opened(directory) as descriptor:
                linux.sync_file_system(descriptor)


def _check_destination(data: DataDir, file: Path) -> None:
    if os.path.lexists(file):
        raise HostError(f"{file} exists. Remove it, or name another file.")
    if not file.parent.is_dir():
        raise HostError(f"There is no directory {file.parent}. Make it, or name another file.")
    if file.resolve().is_relative_to(data.path):
        raise HostError(f"{file} would be lost along with {data.path}. Name a file outside it.")


@contextlib.contextmanager
def _workspace(data: DataDir) -> Iterator[Path]:
    """An empty directory in the store, since links cannot leave it."""
    if data.store_image.exists() and not data.store.is_mount():
        with data.locked():  # A second mount, beside one that we cannot see, would ruin the image.
            Store(data)
    (home := data.store / "backup").mkdir(mode=0o700, exist_ok=True)
    with linux.opened(home) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HostError(f"Another backup of {data.path} is running. Wait for it.") from None
        files.remove_tree(workspace := home / "work")
        workspace.mkdir()
        try:
            yield workspace
        finally:
            files.remove_tree(workspace)


def _flush_the_running(data: DataDir) -> None:
    """A paused microVM cannot answer, and did all this as it was paused."""
    states = State.RUNNING, State.PAUSED if data.runtime() == "container" else State.RUNNING
    with _connect(data.database, "rw") as records:
        running = records.execute("SELECT id FROM sandboxes WHERE state IN (?, ?)", states)
        sandbox_ids = [sandbox_id for (sandbox_id,) in running]
    asyncio.run(flushing.flush(data, sandbox_ids))


def _gather(data: DataDir, copy: DataDir, live: Path) -> None:
    """Makes `copy` a data directory whose files never change. `live` is for those that still do."""
    if (size := data.database.stat().st_size) > RESERVE // 12:  # Less harms no sandbox.
        Room(data, None).require(size, "a copy of the records")
    copy.database.parent.mkdir(mode=0o700, parents=True)
    copy.store.mkdir()
    with _connect(data.database, "rw") as writer, _connect(data.database, "rw") as records:
        writer.execute("BEGIN IMMEDIATE")  # Holds the server up, so do only what is quick.
        records.execute("BEGIN")  # From its first read on, it sees this moment alone.
        _link_recorded(records, data.store, copy.store, live)
        writer.execute("ROLLBACK")
        with _connect(copy.database, "rwc") as target:
            records.backup(target)
    for linked in live.glob("*"):
        (frozen := copy.store / "sandboxes" / linked.name).mkdir(mode=0o700, parents=True)
        Checkpoint.read(linked).copy_to(frozen, memory=False)
    for blob in data.store.glob("blobs/*"):
        if not blob.suffix:  # Otherwise it is on its way in or out.
            with contextlib.suppress(FileNotFoundError):
                _link(blob, copy.store / "blobs" / blob.name, os.listdir(blob))
    for key_file in data.key_files():
        shutil.copy2(key_file, copy.path)


def _link_recorded(records: sqlite3.Connection, store: Path, copy: Path, live: Path) -> None:
    ready = records.execute("SELECT id FROM builds WHERE status = ?", [Status.READY])
    saved = [Path(CheckpointKind.BUILDS, build_id) for (build_id,) in ready]
    records.row_factory = sqlite3.Row
    for row in map(dict, records.execute("SELECT * FROM sandboxes")):
        sandbox_id, state = row["id"], State(row["state"])
        if state is State.SUSPENDED:  # Records at revision 3 have no generations.
            saved.append(Path(*CheckpointId.of_suspended(sandbox_id, row.get("generation", 0))))
        elif state.has_machine:
            with _left_out_if_lost(home := store / "sandboxes" / sandbox_id):
                names = (MANIFEST, DISK, *Checkpoint.read(home).manifest.files)
                _link(home, live / sandbox_id, names)
    for place in saved:
        with _left_out_if_lost(store / place):
            _link(store / place, copy / place, os.listdir(store / place))


def _link(source: Path, target: Path, names: Iterable[str]) -> None:
    """All or none."""
    try:
        for name in names:
            target.mkdir(parents=True, exist_ok=True)
            os.link(source / name, target / name)
    except FileNotFoundError:
        files.remove_tree(target)
        raise


@contextlib.contextmanager
def _left_out_if_lost(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, Unrestorable) as error:  # One loss must not stop every backup.
        log.warning("Leaving out %s, which is already damaged: %s", path, error)


def _connect(path: Path, mode: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    """Not a `Database`, which would migrate records that an older server may be using."""
    uri = f"{path.as_uri()}?mode={mode}"
    return contextlib.closing(sqlite3.connect(uri, _LOCK_SECONDS, isolation_level=None, uri=True))


def _share(done: int, total: int) -> str:
    return f"{min(done, total) >> 20} of {total >> 20} MiB"
