"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import Column, Double, ForeignKey, Integer, Text
from sqlalchemy import PrimaryKeyConstraint as Primary
from sqlalchemy import UniqueConstraint as Unique

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "devices",
        *_required(Integer, "id"),
        *_required(Text, "key", "vendor", "name", "architecture", "implementation"),
        *_required(Integer, "compute_units"),
        *_required(Text, "type", "description"),
        Primary("id", name="pk_devices"),
        Unique("key", name="uq_devices"),
    )
    op.create_table(
        "kernels",
        *_required(Integer, "id"),
        *_required(Text, "name", "fields", "location"),
        Primary("id", name="pk_kernels"),
        Unique("name", name="uq_kernels"),
    )
    op.create_table(
        "problems",
        *_required(Integer, "id"),
        _link("problems", "kernel"),
        *_required(Text, "precision", "variant"),
        _link("problems", "device"),
        *_required(Text, "shape"),
        Primary("id", name="pk_problems"),
        Unique("kernel_id", "precision", "variant", "device_id", "shape", name="uq_problems"),
    )
    op.create_table("sources", *_required(Text, "hash", "text"), Primary("hash", name="pk_sources"))
    op.create_table(
        "records",
        _link("records", "problem"),
        *_required(Text, "driver", "params", "plan", "plan_hash"),
        *_required(Double, "time_ms", "time_low_ms", "time_high_ms"),
        Column("default_time_ms", Double),
        *_required(Text, "samples_ms", "timing_method"),
        *_required(Double, "error"),
        *_required(Text, "reference"),
        *_required(Integer, "flops", "bytes", "trials_seen"),
        *_required(Text, "created_at"),
        Primary("problem_id", name="pk_records"),
    )
    op.create_table(
        "trials",
        *_required(Integer, "id"),
        _link("trials", "problem"),
        *_required(Text, "driver", "plan_hash", "params", "status"),
        Column("time_ms", Double),
        Column("error", Double),
        *_required(Text, "message"),
        Primary("id", name="pk_trials"),
        Unique("problem_id", "driver", "plan_hash", name="uq_trials"),
    )
    op.create_index("ix_trials_problem_id_status", "trials", ["problem_id", "status"])
    op.create_table(
        "attempts",
        *_required(Integer, "id"),
        _link("attempts", "problem"),
        *_required(Text, "driver", "plan_hash", "host"),
        *_required(Integer, "pid"),
        *_required(Double, "started_at"),
        Primary("id", name="pk_attempts"),
    )
    op.create_table(
        "checks",
        *_required(Integer, "id"),
        *_required(Text, "checked_at", "kernel", "precision", "shape", "variant"),
        *_required(Text, "device_key", "device", "driver", "verdict", "reason"),
        *_required(Double, "threshold"),
        *(Column(name, Double) for name in ("ratio", "ratio_low", "ratio_high", "time_ms")),
        Primary("id", name="pk_checks"),
    )
    op.create_table(
        "peaks",
        *_required(Text, "device_key", "driver", "measure"),
        *_required(Double, "rate"),
        *_required(Text, "measured_at"),
        Primary("device_key", "driver", "measure", name="pk_peaks"),
    )


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _link(table: str, target: str) -> Column[int]:
    key = ForeignKey(f"{target}s.id", name=f"fk_{table}_{target}_id")
    return Column(f"{target}_id", Integer, key, nullable=False)
