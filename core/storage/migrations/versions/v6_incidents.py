"""Events that are not changes of state."""

from alembic import op
from sqlalchemy import Column, Text

revision = "6"
down_revision = "5"


def upgrade() -> None:
    for table in ("sandbox_events", "new_events"):
        op.add_column(table, Column("incident", Text))
