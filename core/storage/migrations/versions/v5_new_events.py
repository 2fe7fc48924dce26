"""Events that are written with their change of state, and numbered later."""

from alembic import op
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, Text

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "new_events",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("sandbox_id", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("previous", Text),
    )
