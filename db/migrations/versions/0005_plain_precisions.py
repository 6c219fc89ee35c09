"""Schema 2: the precision no longer repeats a part of the variant, and older programs are refused.

tuner/store/database.py then rewrites the records, as that needs today's plans and checksums.
"""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute(
        "UPDATE problems SET precision = substr(precision, 1, instr(precision || '/', '/') - 1)"
    )
    op.execute("DROP TRIGGER IF EXISTS clear_leftovers")
