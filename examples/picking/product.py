"""A tiled product, defined so that its winners can serve other sizes and devices."""

import math
from pathlib import Path

import numpy as np

from tuner.definition import Work, from_source

DEPTH = 128


def args(s):
    rng = np.random.default_rng(0)
    a, b = (rng.random(size, np.float32) - 0.5 for size in ((s.m, DEPTH), (DEPTH, s.n)))
    return [np.int32(s.m), np.int32(s.n), a, b, np.zeros((s.m, s.n), np.float32)]


KERNEL = from_source(
    Path(__file__).with_suffix(".cl"),
    "product",
    params={"ROWS": [1, 2, 4, 8], "WIDTH": [2, 4, 8, 16], "WG_X": [8, 1, 32], "WG_Y": [4, 1, 8]},
    defines={"DEPTH": DEPTH},
    shapes=[{"m": 256, "n": 256}],
    args=args,
    expected=lambda s, a: {4: a[2].astype(float) @ a[3]},
    grid=lambda p, s: ((math.ceil(s.n / p.WIDTH), math.ceil(s.m / p.ROWS)), (p.WG_X, p.WG_Y)),
    work=lambda s: Work(flops=2 * s.m * s.n * DEPTH),
    run_time_sizes=["m", "n"],
    any_shape=True,
    any_device=True,
)
