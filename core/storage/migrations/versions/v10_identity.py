"""The identity tokens that a sandbox was created with."""

from alembic import op
from sqlalchemy import JSON, Column

revision = "10"
down_revision = "9"


def upgrade() -> None:
    op.add_column("sandboxes", Column("identity", JSON))
