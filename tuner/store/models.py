"""The tables. A change here needs a migration in db/migrations, and docs/reference/database.md."""

from sqlalchemy import Double, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    # SQLite can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "uq": "uq_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    # SQLAlchemy 2.0 would map float to FLOAT.
    type_annotation_map = {str: Text, float: Double}  # noqa: RUF012


class DeviceRow(Base):
    __tablename__ = "devices"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    vendor: Mapped[str]
    name: Mapped[str]
    architecture: Mapped[str]
    implementation: Mapped[str]
    compute_units: Mapped[int]
    type: Mapped[str]
    description: Mapped[str]


class KernelRow(Base):
    __tablename__ = "kernels"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    fields: Mapped[str]
    location: Mapped[str]


class ProblemRow(Base):
    __tablename__ = "problems"
    __table_args__ = (UniqueConstraint("kernel_id", "precision", "variant", "device_id", "shape"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    kernel_id: Mapped[int] = mapped_column(ForeignKey("kernels.id"))
    precision: Mapped[str]
    variant: Mapped[str]
    device_id: Mapped[int] = mapped_column(ForeignKey("devices.id"))
    shape: Mapped[str]


class SourceRow(Base):
    __tablename__ = "sources"

    hash: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str]


class RecordRow(Base):
    __tablename__ = "records"

    problem_id: Mapped[int] = mapped_column(ForeignKey("problems.id"), primary_key=True)
    driver: Mapped[str]
    params: Mapped[str]
    plan: Mapped[str]
    plan_hash: Mapped[str]
    time_ms: Mapped[float]
    time_low_ms: Mapped[float]
    time_high_ms: Mapped[float]
    default_time_ms: Mapped[float | None]
    samples_ms: Mapped[str]
    timing_method: Mapped[str]
    error: Mapped[float]
    reference: Mapped[str]
    flops: Mapped[int]
    bytes: Mapped[int]
    trials_seen: Mapped[int]
    created_at: Mapped[str]
    metrics: Mapped[str | None]
    busy: Mapped[bool] = mapped_column(server_default="0")
    checksum: Mapped[str | None]
    ranking: Mapped[str | None]


class TrialRow(Base):
    __tablename__ = "trials"
    __table_args__ = (
        UniqueConstraint("problem_id", "driver", "plan_hash"),
        Index(None, "problem_id", "status"),  # counts by status without reading the rows
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    problem_id: Mapped[int] = mapped_column(ForeignKey("problems.id"))
    driver: Mapped[str]
    plan_hash: Mapped[str]
    params: Mapped[str]
    status: Mapped[str]
    time_ms: Mapped[float | None]
    error: Mapped[float | None]
    message: Mapped[str]
    metrics: Mapped[str | None]
    busy: Mapped[bool] = mapped_column(server_default="0")


class AttemptRow(Base):
    """A candidate that is running, or that was when its tuner died."""

    __tablename__ = "attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    problem_id: Mapped[int] = mapped_column(ForeignKey("problems.id"))
    driver: Mapped[str]
    plan_hash: Mapped[str]
    host: Mapped[str]
    pid: Mapped[int]
    started_at: Mapped[float]


class CheckRow(Base):
    """One record's verdict in one `tune check`. It outlives the record, so it links to nothing."""

    __tablename__ = "checks"

    id: Mapped[int] = mapped_column(primary_key=True)
    checked_at: Mapped[str]
    kernel: Mapped[str]
    precision: Mapped[str]
    shape: Mapped[str]
    variant: Mapped[str]
    device_key: Mapped[str]
    device: Mapped[str]
    driver: Mapped[str]
    verdict: Mapped[str]
    reason: Mapped[str]
    threshold: Mapped[float]
    ratio: Mapped[float | None]
    ratio_low: Mapped[float | None]
    ratio_high: Mapped[float | None]
    time_ms: Mapped[float | None]


class PeakRow(Base):
    """A device's measured multiply-add rate in one precision, or its copy bandwidth."""

    __tablename__ = "peaks"

    device_key: Mapped[str] = mapped_column(primary_key=True)
    driver: Mapped[str] = mapped_column(primary_key=True)
    measure: Mapped[str] = mapped_column(primary_key=True)
    rate: Mapped[float]
    measured_at: Mapped[str]


class ModelRow(Base):
    """The layers of a model that `tune model` has tuned. They name their records by key."""

    __tablename__ = "models"

    path: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str] = mapped_column(primary_key=True)
    device_key: Mapped[str] = mapped_column(primary_key=True)
    coverage: Mapped[str]
    layers: Mapped[str]
    tuned_at: Mapped[str]


class SelectorRow(Base):
    """Derived from the records and trials, for the C++ reader, which cannot fit one."""

    __tablename__ = "selectors"

    kernel: Mapped[str] = mapped_column(primary_key=True)
    precision: Mapped[str] = mapped_column(primary_key=True)
    level: Mapped[int] = mapped_column(primary_key=True)
    is_shared: Mapped[bool] = mapped_column(primary_key=True)
    device_key: Mapped[str] = mapped_column(primary_key=True)
    selector: Mapped[str]
    state: Mapped[str]
