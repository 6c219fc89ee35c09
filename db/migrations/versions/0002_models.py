"""The table of tuned models. Programs that do not know it can still read and write the file."""

from alembic import op
from sqlalchemy import Column, PrimaryKeyConstraint, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    names = "path", "title", "device_key", "coverage", "layers", "tuned_at"
    columns = (Column(name, Text, nullable=False) for name in names)
    op.create_table("models", *columns, PrimaryKeyConstraint(*names[:3], name="pk_models"))
