"""The server's keys, encrypted values, more about API keys, usage, and the operator's log."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Text,
    false,
    text,
    true,
)

revision = "7"
down_revision = "6"


def upgrade() -> None:
    _add_tables()
    _add_columns()
    for table in ("secrets", "objects", "sandbox_logs"):  # Alembic cannot add this one to SQLite.
        op.execute(f"ALTER TABLE {table} ADD COLUMN key_id TEXT REFERENCES server_keys (id)")
    for table in ("secrets", "objects"):
        op.create_index(f"ix_{table}_key_id", table, ["key_id"])
    some = text("key_id IS NOT NULL")
    op.create_index(
        "sandbox_logs_by_key", "sandbox_logs", ["key_id"], sqlite_where=some, postgresql_where=some
    )
    op.execute(
        "UPDATE sandboxes SET record_bytes = length(CAST(env AS TEXT)) "
        "+ length(CAST(egress AS TEXT)) + (SELECT coalesce(sum(length(key) + length(value)), 0) "
        "FROM sandbox_metadata WHERE sandbox_id = sandboxes.id)"
    )


def _add_tables() -> None:
    op.create_table(
        "server_keys",
        Column("id", Text, primary_key=True),
        Column("purpose", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("number", Integer, nullable=False),
        Column("wrapped", LargeBinary, nullable=False),
        Column("kms_key", Text),
        Column("created_at", BigInteger, nullable=False),
        Index("server_keys_by_owner", "purpose", "owner", "number", unique=True),
    )
    for table, parent in (("sandbox_variables", "sandboxes"), ("build_variables", "builds")):
        op.create_table(
            table,
            Column("id", Text, ForeignKey(f"{parent}.id", ondelete="CASCADE"), primary_key=True),
            Column("key_id", Text, ForeignKey("server_keys.id"), nullable=False, index=True),
            Column("sealed", LargeBinary, nullable=False),
        )
    op.create_table(
        "admin_log",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("actor", Text, nullable=False),
        Column("message", Text, nullable=False),
    )
    amounts = ("sandbox_seconds", "cpu_seconds", "memory_gib_seconds", "stored_gib_seconds")
    op.create_table(
        "usage",
        Column("digest", Text, primary_key=True),
        Column("team_id", Text, ForeignKey("teams.id"), primary_key=True),
        Column("day", Integer, primary_key=True, autoincrement=False),
        Column("labels", Text, nullable=False),
        *(Column(n, Double, nullable=False) for n in (*amounts, "sent_bytes", "received_bytes")),
        Index("usage_by_day", "team_id", "day", "digest"),
    )


def _add_columns() -> None:
    for table, column in (
        ("teams", Column("shared_tokens", Boolean, nullable=False, server_default=true())),
        ("teams", Column("is_deleted", Boolean, nullable=False, server_default=false())),
        ("api_keys", Column("label", Text, nullable=False, server_default="")),
        ("api_keys", Column("read_only", Boolean, nullable=False, server_default=false())),
        ("api_keys", Column("expires_at", BigInteger)),
        ("api_keys", Column("last_used_at", BigInteger)),
        ("sandboxes", Column("record_bytes", Integer, nullable=False, server_default="0")),
        ("sandbox_logs", Column("kind", Text)),
        ("sandbox_logs", Column("amount", BigInteger)),
        ("sandbox_logs", Column("sealed", LargeBinary)),
        ("nodes", Column("cluster_key", Text)),
        ("objects", Column("location", Text)),
        ("objects", Column("team_id", Text)),
        ("objects", Column("size", BigInteger, nullable=False, server_default="0")),
        ("objects", Column("sealed", LargeBinary)),
        ("doomed_objects", Column("not_before", BigInteger, nullable=False, server_default="0")),
    ):
        op.add_column(table, column)
