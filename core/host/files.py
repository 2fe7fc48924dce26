"""Writes files atomically, even across a power cut, by write, fsync and rename.

Only one writer may use a path at a time.
"""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from core.host.linux import opened
from core.model.errors import DiskFull


def write(path: Path, content: bytes) -> None:
    with staged_file(path) as stage:
        stage.write_bytes(content)


@contextlib.contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yields an empty, private file that replaces `path` if the block succeeds."""
    stage = _stage_for(path)
    stage.unlink(missing_ok=True)
    stage.touch(mode=0o600)
    try:
        yield stage
        publish(stage, path)
    finally:
        stage.unlink(missing_ok=True)


@contextlib.contextmanager
def staged_directory(path: Path) -> Iterator[Path]:
    """Yields an empty directory that replaces `path` if the block succeeds.

    A crash may leave neither, so no record may rely on what is at `path`.
    """
    stage = _stage_for(path)
    remove_tree(stage)
    stage.mkdir(parents=True)
    try:
        yield stage
        for file in stage.rglob("*"):
            if not file.is_symlink() and (file.is_file() or file.is_dir()):
                sync(file)
        remove_tree(path)
        publish(stage, path)
    finally:
        remove_tree(stage)


def remove_tree(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)


def ages(directory: Path) -> dict[Path, float]:
    """Returns the seconds since each entry of a directory was last modified."""
    found, now = {}, time.time()
    for path in directory.iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[path] = now - path.stat().st_mtime
    return found


def _stage_for(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def publish(stage: Path, path: Path) -> None:
    sync(stage)
    stage.rename(path)
    sync(path.parent)


def sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


@contextlib.contextmanager
def full_disk_named() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull("the host's disk is full") from None
        raise
