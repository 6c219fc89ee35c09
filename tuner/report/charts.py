"""Where the marks of a chart go, in the units of its SVG view box."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.store.measurements import Check

# The edges of the plot area.
_LEFT = 50
_RIGHT = 312
_TOP = 10
_BOTTOM = 158
_MOST_DOTS = 500
_MARGIN = 1.05  # the factor by which an axis reaches beyond its values
_STRIP_HEIGHT = 44
_STRIP_STEP = 9  # from one check to the next


@dataclass(frozen=True)
class Axis:
    """Logarithmic. A value beyond an end is drawn at that end."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        inside = min(self.high, max(self.low, value))
        part = math.log(inside / self.low) / math.log(self.high / self.low)
        return round(self.start + part * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, float]]:
        """Up to five round values, each with its position."""
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        values: list[float] = []
        for leads in ((1,), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
            candidates = (lead * 10.0**decade for decade in decades for lead in leads)
            values = [value for value in candidates if self.low <= value <= self.high]
            if len(values) >= 3:
                break
        else:  # so narrow a range is nearly linear
            least = (self.high - self.low) / 5
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(n * unit for n in (1, 2, 5, 10) if n * unit >= least)
            multiples = range(math.ceil(self.low / step), int(self.high / step) + 1)
            values = [n * step for n in multiples]
        return [(value, self(value)) for value in values[:: math.ceil(len(values) / 5) or 1]]


@dataclass(frozen=True)
class Curve:
    best_path: str
    dots_path: str
    failures_path: str
    default_y: float | None
    time_ticks: list[tuple[float, float]]
    trial_ticks: list[tuple[int, float]]
    every: int
    """One trial in so many is drawn as a dot. The line always follows all."""
    off_chart: int


@dataclass(frozen=True)
class TradeOff:
    dots_path: str
    front_path: str
    """Through the trials that no other beats in both respects."""
    time_ticks: list[tuple[float, float]]
    value_ticks: list[tuple[float, float]]


@dataclass(frozen=True)
class Mark:
    check: Check
    x: float
    y: float
    low_y: float
    high_y: float


@dataclass(frozen=True)
class Strip:
    marks: list[Mark]
    band_top: float
    band_bottom: float


def best_so_far(times: Sequence[float | None], default_ms: float | None) -> Curve:
    """`times` is in order of trial, with None for a failure. At least one must have passed."""
    passed = [time_ms for time_ms in times if time_ms]
    lowest = min(*passed, default_ms or math.inf)
    # Hopeless trials must not flatten the line, so the slower half may be off the chart.
    highest = max(statistics.median_high(passed), passed[0], default_ms or 0)
    margin = max(1.02, (highest / lowest) ** 0.1)
    y = Axis(lowest / margin, highest * margin, _BOTTOM, _TOP)

    def x(number: int) -> float:
        return round(_LEFT + (number - 0.5) / len(times) * (_RIGHT - _LEFT), 1)

    best, steps = math.inf, {}
    for number, time_ms in enumerate(times, 1):
        if time_ms and time_ms < best:
            best = steps[x(number)] = time_ms
    (first_x, first_ms), *later = steps.items()
    line = f"M{first_x} {y(first_ms)}" + "".join(f"H{at}V{y(time_ms)}" for at, time_ms in later)
    every = math.ceil(len(times) / _MOST_DOTS)
    drawn = list(enumerate(times, 1))[::every]
    dots = [(number, time_ms) for number, time_ms in drawn if time_ms and time_ms <= y.high]
    return Curve(
        f"{line}H{_RIGHT}",
        "".join(f"M{x(number)} {y(time_ms)}h0" for number, time_ms in dots),
        "".join(f"M{x(number)} {_BOTTOM}v-6" for number, time_ms in drawn if not time_ms),
        y(default_ms) if default_ms else None,
        y.ticks(),
        [(number, x(number)) for number in sorted({1, (len(times) + 1) // 2, len(times)})],
        every,
        sum(time_ms > y.high for time_ms in passed),
    )


def trade_off(points: Sequence[tuple[float, float]]) -> TradeOff | None:
    """Time against a second cost, or None if that cost never varies. 0 is drawn at the bottom."""
    if len({value for _, value in points}) < 2:
        return None
    points, values = sorted(points), [value for _, value in points if value > 0]
    x = Axis(points[0][0] / _MARGIN, points[-1][0] * _MARGIN, _LEFT, _RIGHT)
    low = min(values) / (_MARGIN if len(values) == len(points) else 2)
    y = Axis(low, max(values) * _MARGIN, _BOTTOM, _TOP)
    front = points[:1]
    for point in points:
        if point[1] < front[-1][1]:
            front.append(point)
    drawn = dict.fromkeys((*front, *points[:: math.ceil(len(points) / _MOST_DOTS)]))
    steps = "".join(f"H{x(time_ms)}V{y(value)}" for time_ms, value in front[1:])
    return TradeOff(
        "".join(f"M{x(time_ms)} {y(value)}h0" for time_ms, value in drawn),
        f"M{x(front[0][0])} {y(front[0][1])}{steps}H{_RIGHT}",
        x.ticks(),
        y.ticks(),
    )


def check_strip(checks: Sequence[Check]) -> Strip:
    """Each check's ratio and interval, oldest first, over the band of the latest threshold."""
    allowed = 1 + checks[-1].threshold
    ratios = [max(check.ratio, 1 / check.ratio) for check in checks if check.ratio]
    reach = min(4.0, max([allowed**2, *ratios])) * 1.02
    y = Axis(1 / reach, reach, _STRIP_HEIGHT - 4, 4)
    marks = []
    for position, check in enumerate(checks):
        ratio = check.ratio or 1
        heights = y(ratio), y(check.ratio_low or ratio), y(check.ratio_high or ratio)
        marks.append(Mark(check, (position + 0.7) * _STRIP_STEP, *heights))
    return Strip(marks, y(allowed), y(1 / allowed))
