"""Numbered keys in a file outside the database. What a key protects records its number."""

import secrets
from pathlib import Path

import msgspec

from core.host import files


def load(path: Path) -> dict[int, bytes]:
    """Makes the file, with key 1, if it is new. The highest number is the one to use."""
    if not path.exists():
        files.write(path, msgspec.json.encode({1: secrets.token_bytes(32)}))
    return msgspec.json.decode(path.read_bytes(), type=dict[int, bytes])
