"""Numbered keys, in a file outside the database. Data records the number of its key."""

import secrets
from pathlib import Path

import msgspec

from core.host import files


def load(path: Path) -> dict[int, bytes]:
    """Loads the keys, creating the file with key 1 if needed. Use the highest for new data."""
    if not path.exists():
        files.write(path, msgspec.json.encode({1: secrets.token_bytes(32)}))
    return msgspec.json.decode(path.read_bytes(), type=dict[int, bytes])
