"""y = 2 x on a matrix, with the fault that `CAUSE` names."""

import numpy as np

from tuner.definition import from_source

ROWS, COLUMNS = 1029, 4096
BODIES = {
    "none": "y[i] = 2 * x[i];",
    "spills": """float kept[400], sum = 0;
      volatile global const float* v = x;
      _Pragma("unroll") for (int k = 0; k < 400; k++) kept[k] = v[i % COLUMNS + k];
      _Pragma("unroll") for (int k = 0; k < 400; k++) sum += kept[399 - k] * v[k];
      y[i] = 2 * x[i] + (sum < 0);""",
    "strided": "const int at = i % ROWS * COLUMNS + i / ROWS; y[at] = 2 * x[at];",
    "few_groups": "for (int at = i; at < N; at += 64) y[at] = 2 * x[at];",
    "edge": "if (i / COLUMNS < ROWS / 8 * 8) y[i] = 2 * x[i];",
    "tolerance": "y[i] = 2.0005f * x[i];",
    "typo": "y[i] = one;\ny[i] = other;",
}
X = np.random.default_rng(0).random((ROWS, COLUMNS), np.float32) + 1

KERNEL = from_source(
    lambda p: (
        f"""
    kernel void planted(global const float* x, global float* y) {{
      const int i = get_global_id(0);
      {BODIES[p.CAUSE]}
    }}"""
    ),
    "planted",
    params={"CAUSE": list(BODIES)},
    defines={"ROWS": ROWS, "COLUMNS": COLUMNS, "N": X.size},
    args=[X, np.zeros_like(X)],
    expected={1: 2 * X},
    grid=lambda p: (64 if p.CAUSE == "few_groups" else X.size, 64),
)
