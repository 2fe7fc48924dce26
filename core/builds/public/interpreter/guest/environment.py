"""Reads the sandbox's variables, which a process that started at build time did not inherit."""

import json
from pathlib import Path

FILE = Path("/run/environment.json")
_ID = "E2B_SANDBOX_ID"

Changes = dict[str, str | None]  # None unsets.


def read(file: Path = FILE) -> dict[str, str]:
    try:
        variables: dict[str, str] = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return variables


class CloneWatch:
    def __init__(self, file: Path = FILE) -> None:
        self._file = file
        self._seen: dict[str, str] = {}

    def changes(self) -> Changes:
        """Returns the variables to change, if the sandbox's id has changed since the last call."""
        current = read(self._file)
        if current.get(_ID) in (None, self._seen.get(_ID)):
            return {}
        previous, self._seen = self._seen, current
        return {**dict.fromkeys(previous), **current}
