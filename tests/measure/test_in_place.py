"""Kernels that change what they read must meet the given data in every timed run."""

import numpy as np
import pytest
from support import planted

import tuner
from tuner.definition import Buffer, Plan, Step, from_source
from tuner.definition.buffers import buffers_read

# A run on its own output does not merely take another time: it writes out of bounds.
ONCE_ONLY = """
__kernel void append(__global const int *x, __global int *count, __global int *list) {
  list[atomic_inc(count)] = x[get_global_id(0)] + 0 * P;
}"""
SEVENS = np.full(64, 7, np.int32)
APPEND = {
    "params": {"P": [1, 2]},
    "args": [SEVENS, np.zeros(1, np.int32), 0 * SEVENS],
    "expected": {2: SEVENS},
    "grid": lambda p: (64, None),
}


@pytest.mark.device
@pytest.mark.parametrize("worker", [None, ["ZeroClock"]])
def test_a_counter_is_reset_before_every_run(worker):
    best = planted.tune_kernel(from_source(ONCE_ONLY, "append", **APPEND), worker=worker)
    assert planted.statuses(best) == {1: "ok", 2: "ok"}


@pytest.mark.device
@pytest.mark.real_clock
def test_work_that_is_skipped_once_it_is_done_is_timed_in_full():
    source = """__kernel void f(__global int *done, __global uint *y) {
      const int i = get_global_id(0);
      if (P == 2 && done[i] == 1) return;
      uint v = i;
      for (int n = 0; n < (P == 2 ? 60000 : 3000); n++) v = (v ^ (v >> 7)) * 2654435761u + n;
      y[i] = 7 + (v == 1 && i < 0); done[i] = v ? 1 : done[i];
    }"""
    best = tuner.tune_source(
        source, "f", **APPEND | {"args": [0 * SEVENS, 0 * SEVENS], "expected": {1: SEVENS}}
    )
    assert best.params == {"P": 1}


@pytest.mark.device
def test_an_overrun_that_only_repeated_runs_show_is_caught_after_the_race():
    fault = "if (i == 0 && as_int(y[0]) != -1) y[256] = 1;"  # not while y holds the poison
    best = planted.tune_kernel(planted.kernel(planted.source(fault)))
    assert planted.statuses(best) == {1: "ok", 2: "wrong", 3: "ok"}
    assert "outside the bounds of y" in planted.trial_of(best, 2).message


@pytest.mark.parametrize(
    ("body", "is_read"),
    [
        ("y[i] = x[i];", False),
        ("if (x[i] > 0) y [ x[i] + 1 ].s0 = 1; else *y = 2;", False),
        ("vstore4((float4)(x[i], 0, 1, 2), i, y + 4);", False),
        ("y += i * 2; __global float *row = y + 8; row[1] = 0;", False),
        ("*(__global int *)(y + mad24(i, 2, 1)) = 3; ((__global int *)y)[i] = 1;", False),
        ("write_imagef(y, (int2)(i, 0), x[i]);", False),
        ("y[i] += 1;", True),
        ("*y += 1;", True),
        ("y[i] = y[i + 1];", True),
        ("if (y[i] == 1) x[i] = 1;", True),
        ("if (*y) *x = 1;", True),
        ("x[y[i]] = 1;", True),
        ("y[y[0]] = 1;", True),
        ("vstore4(y[i], i, x);", True),
        ("vstore4(1, *y, x);", True),
        ("x[i] = vload4(i, y).x;", True),
        ("__global float *row = &y[8]; x[0] = row[1];", True),
        ("vstore4(sqrt(vload4(i, y)), i, y);", True),
        ("vstore_half(step(i, y), min(i, 2), y);", True),
        ("*(__global int *)y += 1;", True),
        ("y[i] = FROM[i];", True),
        ("atomic_inc(y);", True),
        ("y[i] = 1; helper(y);", True),
        ("y[i] = PEEK;\n#define PEEK y[0]\n", True),
    ],
)
def test_only_a_buffer_that_the_source_never_reads_keeps_back_to_back_timing(body, is_read):
    source = f"__kernel void f(__global float *x, __global float *restrict y) {{ {body} }}"
    source += "__kernel void other(__global float *y) { y[0]++; }"
    options = ["-DFROM=y" if "FROM" in body else "-DFROM=x"]
    plan = Plan([Step(source, "f", [Buffer("x"), Buffer("y")], [1], None, options)])
    assert ("y" in buffers_read(plan)) == is_read
