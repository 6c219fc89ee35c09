"""What a tuning command asks for, once read, and the work that this means for a device."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.cli.progress import note

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.definition.shape import Shape
    from tuner.definition.space import Space
    from tuner.devices.device import Device
    from tuner.measure.opencl import Limits
    from tuner.tuning.job import Effort


@dataclass(frozen=True)
class Order:
    kernel: "Kernel | None"
    """None for `tune all`."""
    shapes: "dict[Shape, float]"
    """With their weights; empty for the device's default shapes."""
    precision: str | None
    narrowing: dict[str, list[str]]
    shared: bool
    effort: "Effort"
    trials: int | None
    """As given with --trials, where `effort` may hold a preset's."""
    limits: "Limits"
    database: Path
    as_json: bool

    def work_for(self, device: "Device") -> tuple[list["Space"], Iterator["Effort"]]:
        """The spaces, and an effort for each, to be drawn just before it is tuned."""
        from tuner.tuning.workload import every_family, shares, spaces_of

        if self.kernel is not None:
            shapes = list(self.shapes)
            spaces = spaces_of(self.kernel, device, self.precision, shapes, self.narrowing)
            return spaces, itertools.repeat(self.effort)
        spaces, left_out = every_family(device, self.precision)
        for reason in left_out:
            note(f"left out: {reason}")
        # A preset is a depth of search, so each shape has it whole.
        each = None if self.trials else self.effort.trials
        efforts = shares(replace(self.effort, trials=self.trials), len(spaces))
        return spaces, (replace(share, trials=share.trials or each) for share in efforts)
