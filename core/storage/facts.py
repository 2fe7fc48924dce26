"""Single values that all of a deployment's processes share, each under a name."""

import secrets

from sqlalchemy import Connection, bindparam, select, text

from core.storage.schema import cluster_facts, receipts

KEYS = "revision of the keys"  # It changes with every change to a team, an API key or a server key.

_GET = select(cluster_facts.c.value).where(cluster_facts.c.name == bindparam("name"))
_PUT = text(
    "INSERT INTO cluster_facts (name, value) VALUES (:name, :value) "
    "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)
_PUT_MARK = text(
    "INSERT INTO receipts (writer, last_write, time) VALUES (:name, '', :time) "
    "ON CONFLICT (writer) DO UPDATE SET time = excluded.time"
)


def get(db: Connection, name: str) -> str | None:
    value: str | None = db.scalar(_GET, {"name": name})
    return value


def put(db: Connection, name: str, value: str) -> None:
    db.execute(_PUT, {"name": name, "value": value})


def note_new_keys(db: Connection) -> None:
    put(db, KEYS, secrets.token_hex(8))


def mark(db: Connection, name: str) -> int | None:
    """The time up to which something has been done. A cluster forgets one that is 30 days old."""
    time: int | None = db.scalar(select(receipts.c.time).where(receipts.c.writer == name))
    return time


def put_mark(db: Connection, name: str, time: int) -> None:
    db.execute(_PUT_MARK, {"name": name, "time": time})
