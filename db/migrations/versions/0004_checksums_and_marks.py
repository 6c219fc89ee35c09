"""A record's checksum and ranking, and the mark of a busy machine on trials and records."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("trials", "records"):
        op.add_column(table, Column("busy", Boolean, nullable=False, server_default="0"))
    for name in ("checksum", "ranking"):
        op.add_column("records", Column(name, Text))
