"""A sum, checked by adding up its partial sums: tune examples/python/reduction.py"""

import numpy as np
import pyopencl as cl

from tuner.definition import from_source

SOURCE = """
__kernel void sum(const int n, __global const float *x, __global float *partials,
                  __local float *sums) {
  const int lane = get_local_id(0);
  float total = 0;
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) total += x[i];
  sums[lane] = total;
  for (int step = GROUP / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) sums[lane] += sums[lane + step];
  }
  if (lane == 0) partials[get_group_id(0)] = sums[0];
}
"""


def groups(p, s):
    return -(-s.n // (p["GROUP"] * p["PER_ITEM"]))


def arguments(s):
    return [
        np.int32(s.n),
        np.random.default_rng(0).random(s.n, np.float32),
        lambda p: np.zeros(groups(p, s), np.float32),
        lambda p: cl.LocalMemory(4 * p["GROUP"]),
    ]


SETUP = {
    # The source never reads PER_ITEM, so its values share one build.
    "params": {"GROUP": [32, 64, 128], "PER_ITEM": [1, 4, 16]},
    "shapes": [{"n": 100_003}],
    "args": arguments,
    "expected": lambda s, args: {2: args[1].sum(dtype=np.float64)},
    "compare": lambda partials, total: abs(partials.sum(dtype=np.float64) / total - 1),
    "grid": lambda p, s: (groups(p, s) * p["GROUP"], p["GROUP"]),
}
KERNEL = from_source(SOURCE, "sum", **SETUP)
