"""Metrics of trials and records. Programs that do not know them can still use the file."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("trials", "records"):
        op.add_column(table, Column("metrics", Text))
