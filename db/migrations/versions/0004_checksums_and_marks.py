"""A record's checksum and ranking, and the mark of a busy machine on trials and records."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

revision = "0004"
down_revision = "0003"

# A writer that knows none of these columns leaves the previous winner's values in them, and that
# checksum would make a sound record look damaged.
_CLEAR_LEFTOVERS = """
    CREATE TRIGGER clear_leftovers AFTER UPDATE OF created_at ON records
    WHEN new.checksum = old.checksum AND (new.params != old.params OR new.plan != old.plan)
    BEGIN
        UPDATE records SET checksum = NULL, ranking = NULL WHERE problem_id = new.problem_id;
    END
"""


def upgrade() -> None:
    for table in ("trials", "records"):
        op.add_column(table, Column("busy", Boolean, nullable=False, server_default="0"))
    for name in ("checksum", "ranking"):
        op.add_column("records", Column(name, Text))
    op.execute(_CLEAR_LEFTOVERS)
