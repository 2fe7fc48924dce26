"""Volumes, and sandboxes' mounts of them."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Text

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("sandboxes", Column("volumes", JSON))
    op.create_table(
        "volumes",
        Column("id", Text, primary_key=True),
        Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
        Column("name", Text),
        Column("size_mb", Integer, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("is_snapshot", Boolean, nullable=False),
        Column("used_bytes", BigInteger, nullable=False),
        Column("revision", Text),
        Column("sole_user", Text),
        Column("stored", Text, ForeignKey("objects.key"), index=True),
        Column("node_id", Text, ForeignKey("nodes.id", ondelete="SET NULL"), index=True),
        Column("home_id", Text),
        Index("volumes_by_name", "name", "team_id", unique=True),
        Index("volumes_by_team", "team_id", "name"),
    )
