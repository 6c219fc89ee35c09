"""Today's definition of a stored kernel, and whether a record still fits it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.label import claims_of
from tuner.definition.metrics import ENERGY, OBJECTIVES, Metric, Ranking, Score, as_metrics
from tuner.definition.parameters import Config, value_key
from tuner.definition.paths import differs_only_in_paths
from tuner.definition.plan import Plan
from tuner.definition.registry import (
    builtin_kernel,
    find_kernel,
    installed_kernel,
    kernel_in,
    registered_kernel,
    trusted_files,
)
from tuner.definition.shape import PRECISIONS, Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import is_valid
from tuner.devices.device import Device
from tuner.errors import InputError, TunerError
from tuner.locations import own_database_path
from tuner.store.reader import Reader, StoredKernel
from tuner.store.records import Record, Trial


@dataclass(frozen=True, eq=False)
class StoredOnlyKernel(Kernel):
    """Stands for a kernel that has records but no definition: it can read a shape, and no more."""

    refusal: InputError = field(kw_only=True)

    @classmethod
    def of(cls, name: str, stored: StoredKernel) -> "StoredOnlyKernel":
        no_file = InputError(
            f"{name} has records but no definition file, which this needs; put its "
            "tune_source arguments in a file as KERNEL = from_source(...), and tune that file"
        )
        refusal = not_named(name, stored.location) if stored.location else no_file

        def refuse(*_: object) -> NoReturn:
            raise refusal

        algorithm, precisions = Algorithm((), refuse, offered=refuse), tuple(PRECISIONS)
        return cls(
            name,
            [algorithm],
            lambda _: {},
            fields=stored.fields,
            precisions=precisions,
            refusal=refusal,
        )

    def lends_to_other_shapes(self, stored: Plan) -> bool:
        return claims_of(stored)[0]


def not_named(name: str, location: str) -> InputError:
    return InputError(
        f"{name} is defined in {location}, which you have not named on this machine; if you trust "
        "that file, give its path in place of the name"
    )


def find_definition(kernel: str | Kernel, path: Path) -> Kernel:
    """For what the user has named: a family, a definition's file, or a stored kernel."""
    if isinstance(kernel, Kernel) or kernel.endswith(".py"):
        return find_kernel(kernel)
    return stored_definition(kernel, path)


def stored_definition(name: str, path: Path) -> Kernel:
    """For a name that may have come from a database."""
    if not builtin_kernel(name.lower()):
        with Reader(path) as reader:
            stored = reader.kernels().get(name)
        if stored and is_trusted(stored):
            return kernel_in(Path(stored.location))
        if stored and not registered_kernel(name):
            return StoredOnlyKernel.of(name, stored)
    return installed_kernel(name)


def is_trusted(stored: StoredKernel) -> bool:
    """Whether it has a definition file that may be run. Anyone could have written a database."""
    if not stored.location or stored.location in trusted_files():
        return bool(stored.location)
    with suppress(TunerError), Reader(own_database_path()) as own:
        if stored.location in (each.location for each in own.kernels().values()):
            return True
    return False


def usable_plan(record: Record, kernel: Kernel, shape: Shape, device: Device) -> Plan | None:
    """What the record's parameters give today, if they pass this shape's and device's rules."""
    if not is_valid(kernel, record.params, shape, device):
        return None
    try:
        plan = kernel.plan(record.params, shape, device)
    except FixedSizeError:
        return None
    return None if plan.obstacle(device) else as_tuned(record, plan, kernel, shape, device)


def as_tuned(record: Record, plan: Plan, kernel: Kernel, shape: Shape, device: Device) -> Plan:
    """Today's `plan`, or its form for smaller work-groups if the record was tuned in that."""
    if plan.hash == record.plan_hash or plan.largest_group <= record.plan.largest_group:
        return plan
    smaller = kernel.plan(record.params, shape, device.limited_to(record.plan.largest_group))
    return smaller if has_plan(record, smaller) else plan


def why_stale(
    stored: Record | Trial, plan: Plan | None, device: Device, kernel: Kernel | None = None
) -> str | None:
    """The one rule. `plan` is what the stored parameters give today, if they still give one.

    Only with today's `kernel` can it tell that a winner's metric was edited.
    """
    driver = stored.driver if isinstance(stored, Trial) else stored.key.device.driver
    if driver != device.driver:
        return f"under driver {driver}, not {device.driver}"
    if plan is None or not has_plan(stored, plan):
        return "its parameters now give another plan"
    if kernel is not None and isinstance(stored, Record) and _is_metric_edited(stored, kernel):
        return f"its metric {stored.key.variant.objective} has changed"
    if kernel is not None and isinstance(stored, Record) and kernel.has_outdated_meta(stored.plan):
        return "its definition has been edited"
    return None


def has_plan(stored: Record | Trial, plan: Plan) -> bool:
    if plan.hash == stored.plan_hash:
        return True
    return isinstance(stored, Record) and differs_only_in_paths(stored.plan, plan)


def metrics_of(kernel: Kernel, shape: Shape, device: Device) -> dict[str, Metric]:
    """They see a stored parameter as the kernel defines it, although JSON made a tuple a list."""

    def as_defined(config: Config) -> Config:
        params = {**config}
        algorithm = kernel.algorithm_of(params)
        for each in algorithm.parameters if algorithm else ():
            if isinstance(stored := params.get(each.name), list | dict):
                defined = {value_key(value): value for value in each.values_for(shape, device)}
                params[each.name] = defined.get(value_key(stored), stored)
        return Config(params)

    def adapted(metric: Metric) -> Metric:
        return replace(metric, function=lambda c, s, m: metric.function(as_defined(c), s, m))

    return {name: adapted(metric) for name, metric in as_metrics(kernel.metrics).items()}


def _is_metric_edited(record: Record, kernel: Kernel) -> bool:
    name = record.key.variant.objective
    if name is None or name in OBJECTIVES or isinstance(kernel, StoredOnlyKernel):
        return False
    if name not in kernel.metrics:
        return True
    values = record.metrics.get(ENERGY), record.metrics.get(name)
    try:
        shape = kernel.shape(record.key.shape, record.key.precision)
        metric = metrics_of(kernel, shape, record.key.device)[name]
        # A record that was stored with no ranking has only its own score to go by.
        own = Score(record.params, record.time_ms, record.error, *values)
        return not (record.ranking or Ranking(metric.maximize, [own])).fits(name, metric, shape)
    except InputError:
        return True


def is_stale(record: Record, kernel: Kernel | None, device: Device) -> bool:
    """`device` is as it is now. With no definition at hand, only the driver can tell."""
    plan: Plan | None = record.plan
    try:
        if kernel is not None:
            shape = kernel.shape(record.key.shape, record.key.precision)
            plan = usable_plan(record, kernel, shape, device)
    except InputError:  # the definition no longer takes its shape
        plan = None
    return why_stale(record, plan, device, kernel) is not None


def definition_at_hand(name: str, stored: StoredKernel) -> Kernel | None:
    try:
        return kernel_in(Path(stored.location)) if is_trusted(stored) else installed_kernel(name)
    except InputError:  # there never was a file, or it is on another machine, or half edited
        return None
