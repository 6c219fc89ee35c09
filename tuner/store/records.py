"""What is stored: plain values, and the JSON that rows, exports and shipped files share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

from tuner.definition.constraints import Constraints
from tuner.definition.metrics import Metrics, Ranking
from tuner.definition.parameters import ALGORITHM, Params, value_key
from tuner.definition.paths import shareable
from tuner.definition.plan import Plan, Sizing, Step
from tuner.definition.shape import Range
from tuner.devices.device import Device

Status = Literal["ok", "build_error", "launch_error", "wrong", "crash", "timeout"]
STATUSES: tuple[Status, ...] = get_args(Status)
Kind = Literal["", "shared", "range"]
"""What a record is for: one shape; all shapes, and keyed by the largest; or one part of a range."""
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Variant:
    """What sets a record apart from the others of its kernel, shape and device."""

    kind: str = ""
    """A `Kind`; else `imported`, or the whole text of a later release's variant."""
    cache: str = "warm"
    objective: str | None = None
    portable: bool = False
    max_error: float | None = None

    @classmethod
    def of(cls, constraints: Constraints, kind: str = "") -> "Variant":
        limit = constraints.max_error
        limit = None if limit is None else abs(float(limit))  # -0.0 would give another text
        cache = constraints.cache or "warm"
        return cls(kind, cache, constraints.objective, constraints.portable, limit)

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Variant":
        words = dict(word.partition("=")[::2] for word in text.split(","))
        kind = next((each for each in KINDS if each in words), "")
        cache = "cold" if "cold" in words else "warm"
        with suppress(ValueError):
            limit = float(words["max_error"]) if "max_error" in words else None
            constraints = Constraints("portable" in words, limit, cache, words.get("objective"))
            if (variant := Variant.of(constraints, kind)).text == text:
                return variant
        return Variant(text)

    @cached_property
    def text(self) -> str:
        """As it is stored and shown, such as `shared,cold,portable`."""
        words = [self.kind] if self.kind else []
        if self.cache == "cold":
            words.append("cold")
        if self.objective:
            words.append(f"objective={self.objective}")
        if self.portable:
            words.append("portable")
        if self.max_error is not None:
            words.append(f"max_error={self.max_error!r}")
        return ",".join(words)

    @property
    def constraints(self) -> Constraints | None:
        """None for a kind that no lookup may return."""
        if self.kind not in KINDS:
            return None
        return Constraints(self.portable, self.max_error, self.cache, self.objective)

    def __str__(self) -> str:
        return self.text


PLAIN = Variant()
SHARED = Variant("shared")
IMPORTED = Variant("imported")
"""Other tuners' results. They are only trials, so no reader of records meets one."""


@dataclass(frozen=True)
class Key:
    """What was tuned. Only the device's identity counts; its driver and limits come along."""

    kernel: str
    precision: str
    shape: dict[str, int | str]
    device: Device
    variant: Variant = PLAIN

    @property
    def is_shared(self) -> bool:
        return self.variant.kind == "shared"

    @property
    def ranges(self) -> dict[str, Range]:
        given = self.shape.items() if self.variant.kind == "range" else ()
        return {name: span for name, value in given if (span := Range.of(value))}

    def is_inside(self, other: "Key", *, wholly: bool) -> bool:
        """For two parts of ranges: whether all of this one's sizes are the other's, or any."""
        if self.shape.keys() != other.shape.keys() or self.ranges.keys() != other.ranges.keys():
            return False
        for name, (low, high) in self.ranges.items():
            least, most = other.ranges[name]
            if not (least <= low and high <= most if wholly else least <= high and low <= most):
                return False
        return all(v == other.shape[n] for n, v in self.shape.items() if n not in self.ranges)

    @property
    def of_trials(self) -> "Key":
        """Searches that time alike pool their trials; only their records are kept apart."""
        return replace(self, variant=Variant(self.variant.kind, self.variant.cache))


WINNERS = "winners"
"""What a store can be told to forget, besides the trials of a status."""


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
    metrics: Metrics = field(default_factory=dict)
    """The kernel's own, and `energy_j` if that was measured."""
    busy: bool = False
    """Whether other programs disturbed the run that timed it."""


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
    metrics: Metrics = field(default_factory=dict)
    """The kernel's own, and `energy_j` if that was measured."""
    busy: bool = False
    """Whether other programs disturbed the timings that it was chosen by."""
    ranking: Ranking | None = field(default=None, repr=False)
    """Set if it is the winner by one of the kernel's metrics."""

    @property
    def speed_up(self) -> float:
        """Over the default, or 1 if that has no time."""
        return (self.default_time_ms or self.time_ms) / self.time_ms


def shareable_record(record: Record) -> Record:
    """With no path of this machine in its plan."""
    plan = shareable(record.plan)
    return record if plan is record.plan else replace(record, plan=plan, plan_hash=plan.hash)


def largest_part(records: Sequence[Record]) -> Record:
    """Of the parts of one range, that which holds its largest sizes."""
    return max(records, key=lambda record: [span.high for span in record.key.ranges.values()])


def versions(tried: Sequence[Params]) -> list[int]:
    """Where each version of the source starts among one driver's trials.

    A configuration is stored again only if its plan has changed, and a search after an edit starts
    with the earlier ones. So a repeat marks an edit, and so does a new list of parameters.
    """
    starts, seen, names = [0], set[Hashable](), dict[object, frozenset[str]]()
    for index, params in enumerate(tried):
        key, own = value_key(params), frozenset(params)
        if key in seen or names.setdefault(value_key(params.get(ALGORITHM)), own) != own:
            starts.append(index)
            seen, names = set(), {value_key(params.get(ALGORITHM)): own}
        seen.add(key)
    return starts


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class StoredPlan(Plan):
    """Read when first used: most readers of a record want only its parameters."""

    def __init__(self, read: Callable[[], Plan]) -> None:
        vars(self).update(_read=read)

    @cached_property
    def _plan(self) -> Plan:
        plan: Plan = vars(self)["_read"]()
        return plan

    @property
    def steps(self) -> Sequence[Step]:
        return self._plan.steps

    @property
    def needs(self) -> Sequence[str]:
        return self._plan.needs

    @property
    def sizing(self) -> Sizing | None:
        return self._plan.sizing

    @property
    def meta(self) -> Mapping[str, Any]:
        return self._plan.meta


def encode_record(record: Record) -> dict[str, Any]:
    key = record.key
    ranking = asdict(record.ranking) if record.ranking else None
    optional = {"metrics": record.metrics, "busy": record.busy, "ranking": ranking}
    apart = ("key", "plan", *optional)
    measured = {name: value for name, value in vars(record).items() if name not in apart}
    return {
        "kernel": key.kernel,
        "precision": key.precision,
        "shape": key.shape,
        "variant": key.variant.text,
        "device": key.device.key,
        "driver": key.device.driver,
        **measured,
        **{name: value for name, value in optional.items() if value},
        "plan": record.plan.to_json(),
    }


def decode_record(item: Mapping[str, Any], device: Device, plan: Plan) -> Record:
    """The device and the plan's sources are stored apart from `item`."""
    if device.driver != item["driver"]:
        device = replace(device, driver=item["driver"])
    # To JSON 64.0 is 64, but in a key it would be another shape.
    shape = {name: int(v) if isinstance(v, float) else v for name, v in item["shape"].items()}
    (low, high), default = item["time_ci_ms"], item["default_time_ms"]
    return Record(
        Key(item["kernel"], item["precision"], shape, device, Variant.parse(item["variant"])),
        params={**item["params"]},
        plan=plan,
        time_ms=float(item["time_ms"]),
        time_ci_ms=(float(low), float(high)),
        default_time_ms=None if default is None else float(default),
        samples_ms=tuple(map(float, item["samples_ms"])),
        error=float(item["error"]),
        flops=int(item["flops"]),
        bytes=int(item["bytes"]),
        trials_seen=int(item["trials_seen"]),
        metrics={name: float(value) for name, value in item.get("metrics", {}).items()},
        busy=bool(item.get("busy")),
        ranking=Ranking.from_json(item["ranking"]) if item.get("ranking") else None,
        **{name: item[name] for name in ("plan_hash", "timing_method", "reference", "created_at")},
    )
