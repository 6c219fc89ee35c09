"""A five-point stencil that leaves its border unwritten: tune examples/python/stencil.py"""

import numpy as np
from pyopencl.cltypes import make_int2

from tuner.definition import from_source

SOURCE = """
__kernel void smooth(const int2 size, __global const float *in, __global float *out) {
  const int x = 1 + get_global_id(0), top = 1 + get_global_id(1) * ROWS;
  if (x >= size.x - 1) return;
  for (int y = top; y < min(top + ROWS, size.y - 1); y++) {
    const int i = y * size.x + x;
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - size.x] + in[i + size.x]);
  }
}
"""


def arguments(s):
    field = np.random.default_rng(0).random((s.height, s.width), np.float32)
    return [make_int2(s.width, s.height), field, np.zeros_like(field)]


def expected(s, args):
    a = args[1].astype(np.float64)
    out = np.ma.masked_all(a.shape)  # what stays masked, the kernel must not touch
    out[1:-1, 1:-1] = (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]) / 5
    return {2: out}


SETUP = {
    "params": {"GROUP": [16, 64, 256], "ROWS": [1, 2, 4, 8]},
    "shapes": [
        {"width": 37, "height": 19},
        {"width": 256, "height": 256},
        {"width": 1000, "height": 601},
    ],
    "args": arguments,
    "expected": expected,
    "grid": lambda p, s: ((s.width - 2, -(-(s.height - 2) // p["ROWS"])), (p["GROUP"], 1)),
}
KERNEL = from_source(SOURCE, "smooth", **SETUP)
