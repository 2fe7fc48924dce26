"""Generations of a sandbox's checkpoint."""

from alembic import op
from sqlalchemy import Column, Integer

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("sandboxes", Column("generation", Integer, nullable=False, server_default="0"))
