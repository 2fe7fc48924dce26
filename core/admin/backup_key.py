"""The file of keys that backups are encrypted with. Each line is a key, and the last is in use."""

import re
from pathlib import Path

from core.host import files
from core.model.errors import HostError
from core.storage import cipher
from core.teams.keyring import fingerprint


def current(file: Path) -> bytes:
    """Makes the file if there is none."""
    return _read(file)[-1] if file.exists() else add(file)


def add(file: Path) -> bytes:
    keys = [*(_read(file) if file.exists() else ()), cipher.new_key()]
    files.write(file, "".join(f"{key.hex()}\n" for key in keys).encode())
    return keys[-1]


def find(file: Path, wanted: str) -> bytes:
    """Returns the key with that fingerprint."""
    if not file.exists():
        raise HostError(
            f"The backup is encrypted, and there is no {file}. "
            "Name the backup-key file of the server that made it, with --key-file."
        )
    for key in _read(file):
        if fingerprint(key) == wanted:
            return key
    raise HostError(f"No key in {file} opens this backup. Name another with --key-file.")


def _read(file: Path) -> list[bytes]:
    lines = file.read_text("utf-8-sig", errors="replace").split()
    if not lines or not all(re.fullmatch("[0-9a-fA-F]{64}", line) for line in lines):
        raise HostError(f"{file} is no backup key: each line must be 64 hex digits, in UTF-8.")
    return list(map(bytes.fromhex, lines))
