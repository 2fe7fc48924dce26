"""Looks up the image's users and groups.

The files in /etc are read directly, because `pwd` would load the image's NSS libraries.
"""

import functools
import os

from .namespace import without_proc_self
from .wire import Fault, Refusal

_MAX_FILE = 4 * 1024 * 1024


class Account:
    def __init__(self, name: str) -> None:
        for row in _rows("/etc/passwd", columns=7):
            if row[0] == name and row[3].isdecimal():
                self.name, self.uid, self.gid, self.home = name, int(row[2]), int(row[3]), row[5]
                return
        raise Refusal(Fault.UNKNOWN_USER, f"invalid username: '{name}'")

    def groups(self) -> list[int]:
        rows = _rows("/etc/group", columns=4)
        return sorted({self.gid, *(int(row[2]) for row in rows if self.name in row[3].split(","))})

    def resolve(self, path: str) -> str:
        return without_proc_self(resolve_path(path, self.home))


def resolve_path(path: str, home: str) -> str:
    """Makes a path absolute. Relative paths, empty paths and `~` start at the home directory."""
    if "\0" in path:
        raise Refusal(Fault.INVALID, "a path cannot contain a NUL character")
    if path == "~" or path.startswith("~/"):
        path = path[1:].lstrip("/")
    elif path.startswith("~"):
        raise Refusal(Fault.INVALID, f"cannot expand '{path}': only ~ and ~/ are understood")
    return "/" + os.path.normpath(os.path.join("/", home, path)).lstrip("/")


def names_by_id(database: str, columns: int) -> dict[int, str]:
    return {int(row[2]): row[0] for row in reversed(_rows(database, columns))}


def _rows(database: str, columns: int) -> list[list[str]]:
    try:
        with open(database, "rb", 0) as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, _MAX_FILE))
    except FileNotFoundError:
        return []
    return _parse(content, columns)


@functools.lru_cache(2)  # Every command needs both files.
def _parse(content: bytes, columns: int) -> list[list[str]]:
    lines = content.decode(errors="replace").replace("\r\n", "\n").split("\n")
    rows = (line.split(":") for line in lines)
    return [row for row in rows if len(row) == columns and row[2].isdecimal()]
