"""Which spaces a run covers, and how they share one total effort."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.definition.kernel import Kernel
from tuner.definition.precision import PRECISIONS
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.tuning.job import Effort, check_feasible

# Once the budget is spent, each space that is left still gets its default measured.
LEAST_SECONDS = 1e-3


def spaces_of(
    kernel: Kernel,
    device: Device,
    precision: str | None = None,
    shapes: Sequence[Shape] = (),
    narrowing: Narrowing | None = None,
) -> list[Space]:
    """With no `shapes`, the kernel's defaults for the device."""
    shapes = shapes or [kernel.shape(given, precision) for given in kernel.default_shapes(device)]
    return [Space(kernel, shape, device, narrowing) for shape in shapes]


def every_family(device: Device, precision: str | None) -> tuple[list[Space], list[str]]:
    """The default spaces of each built-in family, and the reason for each that is left out."""
    if precision is not None and precision.lower() not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    spaces, left_out = [], []
    for kernel in builtin_kernels():
        try:
            own = spaces_of(kernel, device, precision)
            for space in own:
                check_feasible(space)
            spaces += own
        except InputError as error:
            left_out.append(str(error))
    if not spaces:
        raise InputError(left_out[0])
    return spaces, left_out


def check_covers(trials: int | None, count: int, things: str) -> None:
    if trials is not None and trials < count:
        raise InputError(f"{trials} trials cannot cover {count} {things}; give {count} or more")


def shares(total: Effort, count: int) -> Iterator[Effort]:
    """Each is worked out when it is asked for, so time that one leaves over goes to the rest."""
    check_covers(total.trials, count, "shapes")
    started = time.monotonic()

    def share(index: int) -> Effort:
        trials = total.trials and total.trials // count + (index < total.trials % count)
        left = total.seconds and max(LEAST_SECONDS, started + total.seconds - time.monotonic())
        return replace(total, seconds=left and left / (count - index), trials=trials)

    return map(share, range(count))
