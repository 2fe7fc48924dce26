"""Describes files, including the metadata that is kept in their extended attributes."""

import contextlib
import os
import stat

from .accounts import names_by_id

_METADATA = "user.e2b."  # Programs written for E2B read and set these names themselves.


class Describer:
    """Describes any number of files, reading the user and group names only once."""

    def __init__(self) -> None:
        self._users = names_by_id("/etc/passwd", columns=7)
        self._groups = names_by_id("/etc/group", columns=4)

    def __call__(self, path: str) -> dict[str, object]:
        status = os.lstat(path)
        entry: dict[str, object] = {
            "path": path,
            "mode": status.st_mode,
            "size": status.st_size,
            "owner": self._users.get(status.st_uid, str(status.st_uid)),
            "group": self._groups.get(status.st_gid, str(status.st_gid)),
            "modified": status.st_mtime_ns // 1000,
            "metadata": read_metadata(path),
        }
        if stat.S_ISLNK(status.st_mode):
            entry["target"] = os.path.realpath(path)
            with contextlib.suppress(OSError):
                entry["target_mode"] = os.stat(path).st_mode
        return entry


def read_metadata(file: str | int) -> dict[str, str]:
    try:
        return {
            name.removeprefix(_METADATA): os.getxattr(file, name).decode(errors="replace")
            for name in _metadata_names(file)
        }
    except OSError:
        return {}


def replace_metadata(descriptor: int, metadata: dict[str, str]) -> None:
    for name in _metadata_names(descriptor):
        os.removexattr(descriptor, name)
    for key, value in metadata.items():
        os.setxattr(descriptor, _METADATA + key, value.encode())


def _metadata_names(file: str | int) -> list[str]:
    try:
        return [name for name in os.listxattr(file) if name.startswith(_METADATA)]
    except OSError:  # Not every file system has attributes.
        return []
