"""Spaces with no kernel behind them, and a loop that searches one."""

import math

from tuner.definition import Algorithm, Device, Kernel, Parameter
from tuner.definition.space import Space

DEVICE = Device("vendor", "name", "", "test", 1)


def space_of(*algorithms, narrowing=None):
    kernel = Kernel("toy", algorithms, lambda s: {})
    return Space(kernel, kernel.shape({}), DEVICE, narrowing)


def run(searcher, time_of, limit=10_000, batch=3):
    asked = []
    while len(asked) < limit and (some := [p for _ in range(batch) if (p := searcher.ask())]):
        for params in some:
            searcher.tell(params, time_of(params))
        asked += some
    return asked


def bowl():
    return space_of(Algorithm([Parameter(name, range(8)) for name in "ABCD"], None))


def depth(params):
    return 1 + math.dist(params.values(), (5, 2, 6, 3))
