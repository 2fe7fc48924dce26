"""Copying a data directory into an archive, whether or not it is being served, and back.

The server makes a file before any record refers to it, and removes it only once none does. A backup
therefore locks the records briefly: every file that they name then exists, and a hard link keeps it
while the archive is written. Of a running sandbox, only the disk is saved, after a flush. To a
server, a restored directory looks as if the host had restarted.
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

from core.admin import archive, backup_key
from core.attachments.volumes.store import copy_image
from core.host import checks, files, linux, programs, progress
from core.machines import trimming
from core.machines.checkpoints.checkpoint import DISK, MANIFEST, Checkpoint
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import HostError, Unrestorable
from core.model.states import State
from core.storage import sharing
from core.storage.data_dir import DataDir
from core.storage.room import RESERVE, Room
from core.storage.sqlite import Sqlite
from core.storage.store import VOLUMES, Store
from core.templates.model import Status

log = logging.getLogger(__name__)

_LOCK_SECONDS = 60


def back_up(data: DataDir, file: Path) -> None:
    checks.require_root()
    checks.require_programs()
    runtime = data.require_used()
    _check_destination(data, file)
    with _workspace(data) as workspace, files.staged_file(file) as draft:
        copy = DataDir(workspace / "copy")
        try:
            _flush_disks(data)
            _gather(data, copy, workspace / "live")
        except sqlite3.Error as error:
            raise HostError(f"Cannot copy {data.database}: {error}.") from None
        sharing.take_apart(copy.store)
        size = int(programs.run("du", "--summarize", "--block-size=1", copy.path).split()[0])
        header = archive.Header(archive.FORMAT, runtime, size)
        with progress.step(f"Writing {file}") as report:
            key = backup_key.current(data.backup_key)
            archive.pack(copy.path, header, draft, key, lambda done: report(_share(done, size)))
        _check_destination(data, file)


def restore(file: Path, data: DataDir, key_file: Path, *, dedicated_disk: bool) -> None:
    checks.require_root()
    checks.require_programs()
    wanted = archive.fingerprint_in(file)
    key = backup_key.find(key_file, wanted) if wanted else None
    header = archive.read_header(file, key)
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
        archive.unpack(file, key, data.path, keep_ahead)
        Sqlite(data.database).close()  # Opening them refuses the records of a later release.
        if header.format > 1:
            sharing.put_together(data.store)
        data.restored.touch()
        if key and not data.backup_key.exists():  # Later backups then open with the same file.
            files.write(data.backup_key, key_file.read_bytes())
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
    """Yields an empty directory in the store, since hard links cannot cross file systems."""
    if data.store_image.exists() and not data.store.is_mount():
        # A server may have the image mounted in another namespace. A second mount would ruin it.
        with data.locked():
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


def _flush_disks(data: DataDir) -> None:
    with _connect(data.database, "rw") as records:
        states = dict(records.execute("SELECT id, state FROM sandboxes"))
    asyncio.run(trimming.trim_all(data, states))
    loops = linux.loop_devices()
    for disk in (data.store / VOLUMES).glob(f"*/{DISK}"):
        with contextlib.suppress(FileNotFoundError):  # It is not in use.
            trimming.trim_mounted(disk, loops)


def _gather(data: DataDir, copy: DataDir, live: Path) -> None:
    """Makes `copy` a data directory whose files never change. Disks in use pass through `live`."""
    if (size := data.database.stat().st_size) > RESERVE // 12:  # A small copy harms nobody.
        Room(data, None).require(size, "a copy of the records")
    copy.database.parent.mkdir(mode=0o700, parents=True)
    copy.store.mkdir()
    with _connect(data.database, "rw") as writer, _connect(data.database, "rw") as records:
        writer.execute("BEGIN IMMEDIATE")  # The server waits from here, so do only quick work.
        records.execute("BEGIN")  # This transaction sees the records as they are now.
        _link_recorded(records, data.store, copy.store, live)
        for disk in (data.store / VOLUMES).glob(f"*/{DISK}"):
            with contextlib.suppress(FileNotFoundError):
                _link(disk.parent, live / VOLUMES / disk.parent.name, [DISK])
        for key_file in data.key_files():  # A rotation changes them under this same lock.
            shutil.copy2(key_file, copy.path)
        writer.execute("ROLLBACK")
        with _connect(copy.database, "rwc") as target:
            records.backup(target)
    for disk in live.glob(f"{VOLUMES}/*/{DISK}"):
        (copy.store / VOLUMES).mkdir(exist_ok=True)
        copy_image(disk, copy.store / disk.relative_to(live))
    for linked in live.glob("sandboxes/*"):
        (frozen := copy.store / "sandboxes" / linked.name).mkdir(mode=0o700, parents=True)
        Checkpoint.read(linked).copy_to(frozen, memory=False)
    for blob in data.store.glob("blobs/*"):
        if not blob.suffix:  # A blob with a suffix is being added or removed.
            with contextlib.suppress(FileNotFoundError):
                _link(blob, copy.store / "blobs" / blob.name, os.listdir(blob))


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
                _link(home, live / "sandboxes" / sandbox_id, names)
    for place in saved:
        with _left_out_if_lost(store / place):
            _link(store / place, copy / place, os.listdir(store / place))


def _link(source: Path, target: Path, names: Iterable[str]) -> None:
    """Links all of the files or, if one is missing, none of them."""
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
    """Avoids `Database`, which would migrate records that an older server may still be using."""
    uri = f"{path.as_uri()}?mode={mode}"
    return contextlib.closing(sqlite3.connect(uri, _LOCK_SECONDS, isolation_level=None, uri=True))


def _share(done: int, total: int) -> str:
    return f"{min(done, total) >> 20} of {total >> 20} MiB"
