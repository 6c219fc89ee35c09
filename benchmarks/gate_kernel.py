"""A kernel whose time follows GATE_STEPS, while its answer does not: a slowdown can be planted."""

import os

import numpy as np

from tuner.definition import Algorithm, Array, Buffer, Field, Kernel, Parameter, Plan, Step, defines

STEPS = 4000
# Each step halves the distance to 2x, so long before the last one the answer is exact.
_SOURCE = """
__kernel __attribute__((vec_type_hint(float16)))
void settle(__global const float16 *x, __global float16 *y) {
  const float16 start = x[get_global_id(0)];
  float16 value = start;
  #pragma unroll 4
  for (int step = 0; step < STEPS; step++) value = 0.5f * value + start;
  y[get_global_id(0)] = value;
}"""


def _step(items: int, group: int, planted: bool) -> Step:
    steps = int(os.environ.get("GATE_STEPS", STEPS)) if planted else STEPS
    args = [Buffer("x"), Buffer("y")]
    return Step(_SOURCE, "settle", args, (items,), (group,), defines({"STEPS": steps}))


KERNEL = Kernel(
    name="settle",
    algorithms=[
        Algorithm(
            [Parameter("GROUP", [64])], lambda c, s, d: Plan([_step(s.n, c.GROUP, s.planted)])
        )
    ],
    fields=[Field("n"), Field("planted", 0, choices=(0, 1))],
    arrays=lambda s: {"x": Array([s.n, 16], "f4"), "y": Array([s.n, 16], "f4", "output")},
    reference=lambda s, inputs: {"y": 2 * inputs["x"].astype(np.float64)},
)
