"""The table of selectors. tuner/store/database.py fills it when it closes the file."""

from alembic import op
from sqlalchemy import Boolean, Column, Integer, PrimaryKeyConstraint, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "selectors",
        *(Column(name, Text, nullable=False) for name in ("kernel", "precision")),
        Column("level", Integer, nullable=False),
        Column("is_shared", Boolean, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("device_key", "selector", "state")),
        PrimaryKeyConstraint(
            "kernel", "precision", "level", "is_shared", "device_key", name="pk_selectors"
        ),
    )
