"""What is stored, as plain values."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, get_args

from tuner.definition.demand import Demand
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.devices.device import Device

Status = Literal["ok", "build_error", "launch_error", "wrong", "crash", "timeout"]
STATUSES: tuple[Status, ...] = get_args(Status)
SHARED = "shared"
"""The variant of a device's one setting, which is keyed by its workload's largest shape."""
IMPORTED = "imported"
"""The variant of other tuners' results. It has only trials, so no reader of records meets one."""


@dataclass(frozen=True)
class Key:
    """What was tuned. Only the device's identity counts; its driver and limits come along."""

    kernel: str
    precision: str
    shape: dict[str, int | str]
    device: Device
    variant: str = ""

    @property
    def is_shared(self) -> bool:
        return is_shared(self.variant)

    @property
    def of_trials(self) -> "Key":
        """Searches under any demand pool their trials; only their records are kept apart."""
        if not self.variant or Demand.of_variant(self.variant.removeprefix(f"{SHARED},")) is None:
            return self
        return replace(self, variant=SHARED if self.is_shared else "")


def is_shared(variant: str) -> bool:
    return variant.partition(",")[0] == SHARED


def variant_of(demand: Demand, *, shared: bool = False) -> str:
    return ",".join(filter(None, (SHARED * shared, demand.variant)))


@dataclass(frozen=True)
class Trial:
    """One configuration's outcome. `time_ms` is corrected for drift, and set only when ok."""

    params: Params
    plan_hash: str
    driver: str
    status: Status
    time_ms: float | None = None
    error: float | None = None
    message: str = ""


@dataclass(frozen=True)
class Record:
    """A verified winner. `key.device.driver` is the driver that it was measured under."""

    key: Key
    params: Params
    plan: Plan
    plan_hash: str
    time_ms: float
    time_ci_ms: tuple[float, float]
    default_time_ms: float | None
    samples_ms: tuple[float, ...]
    timing_method: str
    """`event` or `wall`."""
    error: float
    reference: str
    """`host`, or `self` where the default configuration's output served as the reference."""
    flops: int
    bytes: int
    trials_seen: int
    """How many of the key's trials were stored when it last won a race."""
    created_at: str
    """UTC, as 2026-01-31T12:00:00Z."""


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
