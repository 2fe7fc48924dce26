"""The API key for which a sandbox takes calls without a token."""

from alembic import op
from sqlalchemy import Column, Text

revision = "11"
down_revision = "10"


def upgrade() -> None:
    op.add_column("sandboxes", Column("opened_by", Text))
