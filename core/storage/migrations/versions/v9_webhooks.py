"""The history of sandboxes, and the webhooks that are told of it."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, Text

revision = "9"
down_revision = "8"

_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.add_column("sandboxes", Column("build_id", Text, nullable=False, server_default=""))
    op.create_table(
        "lifecycle_events",
        Column("id", _SERIAL, primary_key=True),
        Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("sandbox_id", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("running_change", Integer, nullable=False),
        Column("content", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("lifecycle_events_by_team", "lifecycle_events", ["team_id", "time", "id"])
    by_sandbox = ["sandbox_id", "team_id", "time", "id"]
    op.create_index("lifecycle_events_by_sandbox", "lifecycle_events", by_sandbox)
    op.create_table(
        "webhooks",
        Column("id", Text, primary_key=True),
        Column("team_id", Text, ForeignKey("teams.id"), nullable=False, index=True),
        Column("name", Text, nullable=False),
        Column("kinds", JSON, nullable=False),
        Column("enabled", Boolean, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("key_id", Text, ForeignKey("server_keys.id"), nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
    op.create_table(
        "webhook_deliveries",
        Column("event_id", _SERIAL, _goes_with("lifecycle_events.id"), primary_key=True),
        Column("webhook_id", Text, _goes_with("webhooks.id"), primary_key=True),
        Column("due_at", BigInteger, nullable=False),
        Column("failures", Integer, nullable=False),
    )
    by_time = ["webhook_id", "due_at", "event_id"]
    op.create_index("webhook_deliveries_by_time", "webhook_deliveries", by_time)
    op.create_table(
        "webhook_attempts",
        Column("id", _SERIAL, primary_key=True),
        Column("event_id", _SERIAL, _goes_with("lifecycle_events.id"), nullable=False, index=True),
        Column("webhook_id", Text, _goes_with("webhooks.id"), nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("duration_ms", Integer, nullable=False),
        Column("failed", Boolean, nullable=False),
        Column("key_id", Text, ForeignKey("server_keys.id"), nullable=False, index=True),
        Column("sealed", LargeBinary, nullable=False),
    )
    op.create_index("webhook_attempts_by_webhook", "webhook_attempts", ["webhook_id", "event_id"])


def _goes_with(column: str) -> ForeignKey:
    return ForeignKey(column, ondelete="CASCADE")
